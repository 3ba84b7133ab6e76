package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	"handoff/internal/storage"
)

// smallestCached is the size below which a remote file is not worth a local copy.
const smallestCached = 1 << 20

// Inputs is the [job.Inputs] over finished results.
type Inputs struct {
	ledger    *Ledger
	keys      map[string]string    // by input name
	manifests map[string]*Manifest // by key

	mu       sync.Mutex
	verified map[string]bool // digests whose local file has been checked
	unusable map[string]error
}

// Inputs reads the manifests of the named keys. If any is unfinished or damaged it returns an
// error, and beside it a value whose Unusable names them.
func (l *Ledger) Inputs(ctx context.Context, keys map[string]string) (*Inputs, error) {
	in := &Inputs{
		ledger: l, keys: keys,
		manifests: map[string]*Manifest{}, verified: map[string]bool{}, unusable: map[string]error{},
	}
	distinct := slices.Compact(slices.Sorted(maps.Values(keys)))
	err := Each(ctx, distinct, func(ctx context.Context, _ int, key string) error {
		m, err := l.Result(ctx, key)
		in.mu.Lock()
		defer in.mu.Unlock()
		if err != nil && isAnswer(err) {
			in.unusable[key] = fmt.Errorf("input %.12s: %w", key, err)
			return nil
		}
		in.manifests[key] = m
		return err
	})
	if err == nil {
		_, err = in.Unusable()
	}
	return in, err
}

// Unusable returns the keys of the inputs that proved missing or damaged, and the first one's error.
func (in *Inputs) Unusable() ([]string, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	keys := slices.Sorted(maps.Keys(in.unusable))
	if len(keys) == 0 {
		return nil, nil
	}
	return keys, in.unusable[keys[0]]
}

// Consumed returns the digest of each input's result, by key.
func (in *Inputs) Consumed() map[string]string {
	digests := make(map[string]string, len(in.manifests))
	for key, m := range in.manifests {
		digests[key] = m.Digest()
	}
	return digests
}

// Files implements [job.Inputs].
func (in *Inputs) Files(input string) []string {
	if m := in.manifests[in.keys[input]]; m != nil {
		return m.Names()
	}
	return nil
}

// Read implements [job.Inputs].
func (in *Inputs) Read(ctx context.Context, input, name string) (data []byte, err error) {
	err = in.use(ctx, input, name, func(blob storage.Blob) error {
		if in.ledger.isRemote() && blob.Size >= smallestCached {
			data, err = in.readCached(ctx, blob)
			if _, local := errors.AsType[*fs.PathError](err); !local { // a full cache disk need not stop a read
				return err
			}
		}
		data, err = in.ledger.store.GetBlob(ctx, blob)
		return err
	})
	return data, err
}

func (in *Inputs) readCached(ctx context.Context, blob storage.Blob) ([]byte, error) {
	f, err := in.open(ctx, blob)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, blob.Size)
	_, err = io.ReadFull(f, data)
	return data, err
}

// Open implements [job.Inputs].
func (in *Inputs) Open(ctx context.Context, input, name string) (f *os.File, err error) {
	err = in.use(ctx, input, name, func(blob storage.Blob) error {
		f, err = in.open(ctx, blob)
		return err
	})
	return f, err
}

func (in *Inputs) use(ctx context.Context, input, name string, read func(storage.Blob) error) error {
	m := in.manifests[in.keys[input]]
	if m == nil {
		return fmt.Errorf("the job has no input %s: %w", input, fs.ErrNotExist)
	}
	if in.ledger.patient {
		read = awaitFiles(m, read)
	}
	err := in.ledger.useFile(ctx, m, name, read)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("input %s: %w", input, err)
	if errors.Is(err, storage.ErrDamaged) {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.unusable[m.Key] = err
	}
	return err
}

// open returns a local file with the blob's content. It hashes each file once, not once an epoch.
func (in *Inputs) open(ctx context.Context, blob storage.Blob) (*os.File, error) {
	in.mu.Lock()
	verified := in.verified[blob.Digest]
	in.mu.Unlock()
	f, err := in.ledger.openBlob(ctx, blob, verified)
	if err == nil {
		in.mu.Lock()
		in.verified[blob.Digest] = true
		in.mu.Unlock()
	}
	return f, err
}

// WithdrawIfStale withdraws a result that was computed from other content than one of its inputs
// now has, and reports whether the result still stands.
func (l *Ledger) WithdrawIfStale(ctx context.Context, key string) (stands bool, err error) {
	m, err := l.Result(ctx, key)
	if err != nil {
		return false, err
	}
	in, err := l.Inputs(ctx, m.Job.Inputs)
	if err != nil && !isAnswer(err) {
		return false, err
	}
	for input, digest := range in.Consumed() { // an input that is gone says nothing until it is back
		if digest != m.Consumed[input] && m.CopyOf == "" {
			return false, l.Withdraw(ctx, m)
		}
	}
	return true, nil
}
