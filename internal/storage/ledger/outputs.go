package ledger

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"sync"
	"time"

	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/storage"
)

// Outputs is the [job.Outputs] that stores files as blobs.
type Outputs struct {
	put func(context.Context, []byte) (storage.Blob, error)

	mu    sync.Mutex
	files map[string]storage.Blob
}

// Outputs returns an empty set of files.
func (l *Ledger) Outputs() *Outputs {
	return &Outputs{put: l.PutBlob, files: map[string]storage.Blob{}}
}

// Write implements [job.Outputs].
func (o *Outputs) Write(ctx context.Context, name string, data []byte) error {
	if !fs.ValidPath(name) || name == "." {
		return fault.Final(fmt.Errorf("%q cannot name a file of a result", name))
	}
	blob, err := o.put(ctx, data)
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
	out.put = func(ctx context.Context, data []byte) (storage.Blob, error) {
		blob := storage.BlobOf(data)
		if object, err := l.store.Stat(ctx, blob.Name()); err == nil && object.Size == blob.Size {
			return blob, nil
		}
		return blob, l.put(ctx, blob.Name(), data)
	}
	if err := upload.Pack(ctx, out); err != nil {
		return fmt.Errorf("uploading %s: %w", upload.Label, err)
	}
	return l.Commit(ctx, Manifest{
		Key: upload.Key, Files: out.Files(), Release: release, Started: started, Finished: time.Now().UTC(),
	})
}
