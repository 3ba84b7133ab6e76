package ledger

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"sync"
	"time"

	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/storage"
)

// Outputs is the [job.Outputs] that stores files as blobs.
type Outputs struct {
	ledger     *Ledger
	skipStored bool // a blob that is there is not written again, and so not mended either

	mu    sync.Mutex
	files map[string]storage.Blob
}

// Outputs returns an empty set of files.
func (l *Ledger) Outputs() *Outputs { return &Outputs{ledger: l, files: map[string]storage.Blob{}} }

// Write implements [job.Outputs].
func (o *Outputs) Write(ctx context.Context, name string, data []byte) error {
	return o.add(ctx, name, storage.BlobOf(data), bytes.NewReader(data))
}

// Stream implements [job.Outputs]. The content goes through a local file, because a blob is named
// after its digest, and an upload may have to be repeated.
func (o *Outputs) Stream(ctx context.Context, name string, write func(io.Writer) error) error {
	var spool *os.File
	err := o.ledger.request(ctx, func() (err error) {
		spool, err = o.ledger.spool()
		return err
	})
	if err != nil {
		return fmt.Errorf("storing %s: %w", name, err)
	}
	defer spool.Close()
	hash := sha256.New()
	buffered := bufio.NewWriterSize(io.MultiWriter(patientWriter{ctx, o.ledger, spool}, hash), 256<<10)
	if err := write(buffered); err != nil {
		return err
	}
	err = buffered.Flush()
	size, seekErr := spool.Seek(0, io.SeekCurrent)
	if err = cmp.Or(err, seekErr); err != nil {
		return fmt.Errorf("storing %s: %w", name, err)
	}
	return o.add(ctx, name, storage.Blob{Digest: hex.EncodeToString(hash.Sum(nil)), Size: size}, spool)
}

// patientWriter treats a local disk that is full as an outage of the store. The job is not at
// fault, and so waits, or moves to another worker, at no cost to its budget.
type patientWriter struct {
	ctx    context.Context
	ledger *Ledger
	file   io.Writer
}

func (w patientWriter) Write(p []byte) (written int, err error) {
	err = w.ledger.request(w.ctx, func() error {
		n, err := w.file.Write(p[written:])
		written += n
		return err
	})
	return written, err
}

func (o *Outputs) add(ctx context.Context, name string, blob storage.Blob, content io.ReaderAt) error {
	if !fs.ValidPath(name) || name == "." {
		return fault.Final(fmt.Errorf("%q cannot name a file of a result", name))
	}
	store := o.ledger.store
	err := o.ledger.request(ctx, func() error {
		if o.skipStored {
			if object, err := store.Stat(ctx, blob.Name()); err == nil && object.Size == blob.Size {
				return nil
			}
		}
		return store.PutFrom(ctx, blob.Name(), content, blob.Size)
	})
	if err != nil {
		return fmt.Errorf("storing %s: %w", name, err)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.files[name] = blob
	return nil
}

// Files returns the files written so far.
func (o *Outputs) Files() map[string]storage.Blob {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.files)
}

// Upload packs the user's files and commits them under the upload's key. It skips the blobs that
// an interrupted upload has left.
func (l *Ledger) Upload(ctx context.Context, upload job.Upload, release string) error {
	if upload.Pack == nil {
		return fmt.Errorf("the store lacks %s, and its files are not here", upload.Label)
	}
	started := time.Now().UTC()
	out := l.Outputs()
	out.skipStored = true
	if err := upload.Pack(ctx, out); err != nil {
		return fmt.Errorf("uploading %s: %w", upload.Label, err)
	}
	return l.Commit(ctx, Manifest{
		Key: upload.Key, Files: out.Files(), Release: release, Started: started, Finished: time.Now().UTC(),
	})
}
