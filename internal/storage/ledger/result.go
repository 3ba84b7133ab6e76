package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"handoff/internal/jobs/job"
	"handoff/internal/storage"
)

// Manifest commits the result of a job, or an upload.
type Manifest struct {
	Key      string                  `json:"key"`
	Job      job.Job                 `json:"job,omitzero"` // zero for an upload
	Files    map[string]storage.Blob `json:"files"`
	Consumed map[string]string       `json:"consumed,omitempty"` // input's key -> Digest of the result that was read
	Attempt  int                     `json:"attempt,omitempty"`
	Device   string                  `json:"device,omitempty"` // the hardware's name
	Release  string                  `json:"release,omitempty"`
	Worker   string                  `json:"worker,omitempty"`
	Started  time.Time               `json:"started"` // of the attempt that finished
	Finished time.Time               `json:"finished"`
	CopyOf   string                  `json:"copy_of,omitempty"` // the twin that computed the result, if this job did not

	Generation int `json:"-"` // how many earlier results of this key were withdrawn
}

// Names lists the result's files, sorted.
func (m *Manifest) Names() []string { return slices.Sorted(maps.Keys(m.Files)) }

// Digest identifies the result's content: the names and digests of its files.
func (m *Manifest) Digest() string {
	var lines []byte
	for _, name := range m.Names() {
		lines = fmt.Appendf(lines, "%s %s\x00", m.Files[name].Digest, name)
	}
	return storage.BlobOf(lines).Digest
}

// Standing says whether a key has a result.
type Standing struct {
	Done       bool
	Generation int // of the result, or the one that the next result will take
}

func manifestName(key string, generation int) string {
	return fmt.Sprintf("results/%.2s/%s.%d.json", key, key, generation)
}

func parseManifestName(name string) (key string, generation int, ok bool) {
	key, rest, _ := strings.Cut(path.Base(name), ".")
	generation, err := strconv.Atoi(strings.TrimSuffix(rest, ".json"))
	return key, generation, err == nil && isKey(key) && name == manifestName(key, generation)
}

// Standing looks one key up. A withdrawn manifest is an empty object, and the one that counts is
// the first that is not.
func (l *Ledger) Standing(ctx context.Context, key string) (Standing, error) {
	for generation := 0; ; generation++ {
		object, err := fetch(ctx, l, l.store.Stat, manifestName(key, generation))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return Standing{Generation: generation}, nil
		case err != nil:
			return Standing{}, err
		case object.Size > 0:
			return Standing{Done: true, Generation: generation}, nil
		}
	}
}

// Survey looks many keys up, by one listing if that is likely to be cheaper.
func (l *Ledger) Survey(ctx context.Context, keys []string) ([]Standing, error) {
	const mostLookups = 500
	standings := make([]Standing, len(keys))
	if len(keys) <= mostLookups {
		return standings, Each(ctx, keys, func(ctx context.Context, i int, key string) (err error) {
			standings[i], err = l.Standing(ctx, key)
			return err
		})
	}
	objects, err := fetch(ctx, l, l.store.List, "results")
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int64, len(objects))
	for _, object := range objects {
		sizes[object.Name] = object.Size
	}
	for i, key := range keys {
		for generation := 0; ; generation++ {
			if size, found := sizes[manifestName(key, generation)]; !found || size > 0 {
				standings[i] = Standing{Done: found, Generation: generation}
				break
			}
		}
	}
	return standings, nil
}

// Result returns a key's manifest, or [fs.ErrNotExist] if the job has not finished. It withdraws
// a manifest that is damaged, and returns [storage.ErrDamaged].
func (l *Ledger) Result(ctx context.Context, key string) (*Manifest, error) {
	m, err := l.readManifest(ctx, key)
	if errors.Is(err, storage.ErrDamaged) {
		return nil, l.condemn(ctx, m, err)
	}
	return m, err
}

// readManifest changes nothing. Beside an ErrDamaged it returns the key and generation at fault.
func (l *Ledger) readManifest(ctx context.Context, key string) (m *Manifest, err error) {
	err = twice(func() error {
		m, err = l.readManifestOnce(ctx, key)
		return err
	})
	return m, err
}

func (l *Ledger) readManifestOnce(ctx context.Context, key string) (*Manifest, error) {
	for generation := 0; ; generation++ {
		data, err := fetch(ctx, l, l.store.Get, manifestName(key, generation))
		if err != nil {
			return nil, err
		}
		if len(data) == 0 {
			continue
		}
		m := &Manifest{Generation: generation}
		if json.Unmarshal(data, m) != nil || m.Key != key || m.Files == nil || m.Job.Kind != "" && m.Job.Key() != key {
			return &Manifest{Key: key, Generation: generation}, fmt.Errorf("its manifest is %w", storage.ErrDamaged)
		}
		return m, nil
	}
}

// Commit makes m its key's result, unless there is one already: then that one stands.
func (l *Ledger) Commit(ctx context.Context, m Manifest) error {
	if m.Files == nil {
		m.Files = map[string]storage.Blob{}
	}
	for generation := 0; ; {
		err := l.createJSON(ctx, manifestName(m.Key, generation), m)
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		// A name that is taken but out of sight is another attempt's new result.
		next, err := l.Standing(ctx, m.Key)
		if err != nil || next.Done || next.Generation == generation {
			return err
		}
		generation = next.Generation
	}
}

// Withdraw takes a result back, so that its job runs again. A later generation is not affected.
func (l *Ledger) Withdraw(ctx context.Context, m *Manifest) error {
	return l.put(ctx, manifestName(m.Key, m.Generation), nil)
}

// condemn withdraws a damaged result, and returns the error to report.
func (l *Ledger) condemn(ctx context.Context, m *Manifest, damage error) error {
	if l.readOnly {
		return fmt.Errorf("result %.12s: %w; see 'handoff verify'", m.Key, damage)
	}
	if err := l.Withdraw(ctx, m); err != nil {
		return fmt.Errorf("result %.12s: %w; withdrawing it failed: %w", m.Key, damage, err)
	}
	return fmt.Errorf("result %.12s: %w; it was withdrawn, and running the sweep again computes it anew", m.Key, damage)
}

// PutBlob stores one file of a result that is yet to be committed.
func (l *Ledger) PutBlob(ctx context.Context, data []byte) (storage.Blob, error) {
	return fetch(ctx, l, l.store.PutBlob, data)
}

// ReadFile returns one verified file of a result. If the file is damaged, it withdraws the result
// and returns [storage.ErrDamaged].
func (l *Ledger) ReadFile(ctx context.Context, m *Manifest, name string) (data []byte, err error) {
	err = l.useFile(ctx, m, name, func(blob storage.Blob) error {
		data, err = l.store.GetBlob(ctx, blob)
		return err
	})
	return data, err
}

func (l *Ledger) useFile(ctx context.Context, m *Manifest, name string, read func(storage.Blob) error) error {
	blob, ok := m.Files[name]
	if !ok {
		return fmt.Errorf("result %.12s has no file %s: %w", m.Key, name, fs.ErrNotExist)
	}
	err := l.readBlob(ctx, blob, read)
	if !errors.Is(err, storage.ErrDamaged) {
		return err
	}
	// An upload skips the blobs that are there, so a bad one must go. If it stays, the next read finds it again.
	if !l.readOnly {
		_ = l.remove(ctx, blob.Name())
	}
	return l.condemn(ctx, m, fmt.Errorf("%s: %w", name, err))
}

func (l *Ledger) readBlob(ctx context.Context, blob storage.Blob, read func(storage.Blob) error) error {
	return twice(func() error { return l.request(ctx, func() error { return read(blob) }) })
}
