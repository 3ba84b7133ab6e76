package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"handoff/internal/storage"
	"handoff/internal/storage/outage"
)

const (
	marksFolder = "gc"
	// A collector rewrites its mark every markRefresh. One older than markLife is a dead collector's.
	markRefresh = 5 * time.Second
	markLife    = time.Minute
	// leftoverAge is the age at which a half-written file or sweep counts as abandoned.
	leftoverAge = time.Hour
	// openAttemptAge is how long the blobs of an attempt that never ends are kept for it.
	openAttemptAge = 7 * 24 * time.Hour
)

// Garbage counts what no sweep needs.
type Garbage struct {
	Results int   `json:"results"`
	Blobs   int   `json:"blobs"`
	Other   int   `json:"other"` // attempts, logs, checkpoints and leftovers
	Bytes   int64 `json:"bytes"`
	// Spared counts blobs that no result names, but that a job or an upload under way may yet.
	Spared int `json:"spared"`
}

// doomed is the objects that a collection will delete, in this order.
type doomed struct {
	manifests, other, blobs []storage.Object
	spared                  int
}

func (d *doomed) count() Garbage {
	g := Garbage{Results: len(d.manifests), Blobs: len(d.blobs), Other: len(d.other), Spared: d.spared}
	for _, object := range slices.Concat(d.manifests, d.other, d.blobs) {
		g.Bytes += object.Size
	}
	return g
}

// FindGarbage counts what Collect would delete.
func (l *Ledger) FindGarbage(ctx context.Context) (Garbage, error) {
	d, err := l.findDoomed(ctx, time.Now())
	if err != nil {
		return Garbage{}, err
	}
	return d.count(), nil
}

// Collect deletes what no sweep needs. It is safe while sweeps run and are submitted: it puts up
// a mark and waits before it reads the sweeps, and a new sweep looks for marks after it has been
// recorded. So either the collector sees the sweep, or the sweep waits for the collector.
func (l *Ledger) Collect(ctx context.Context, wait time.Duration) (Garbage, error) {
	marked, unmark, err := l.mark(ctx)
	if err != nil {
		return Garbage{}, err
	}
	defer unmark()
	if err := outage.Sleep(ctx, wait); err != nil {
		return Garbage{}, err
	}
	d, err := l.findDoomed(ctx, marked)
	if err != nil {
		return Garbage{}, err
	}
	// Manifests go first, so that an interruption never leaves a result without its files.
	if err := l.removeAll(ctx, d.manifests); err != nil {
		return Garbage{}, err
	}
	if err := l.removeAll(ctx, d.other); err != nil {
		return Garbage{}, err
	}
	return d.count(), Each(ctx, d.blobs, func(ctx context.Context, _ int, listed storage.Object) error {
		// A job may have written the same content since the listing. S3 gives this time in whole seconds.
		switch object, err := fetch(ctx, l, l.store.Stat, listed.Name); {
		case errors.Is(err, fs.ErrNotExist) || err == nil && object.Modified.After(listed.Modified):
			return nil
		case err != nil:
			return err
		}
		return l.remove(ctx, listed.Name)
	})
}

// mark announces a collection until unmark is called, and returns the time on the store's clock.
func (l *Ledger) mark(ctx context.Context) (marked time.Time, unmark func(), err error) {
	name := path.Join(marksFolder, randomHex(8))
	if err := l.put(ctx, name, nil); err != nil {
		return time.Time{}, nil, err
	}
	refreshing, stop := context.WithCancel(ctx)
	var refresher sync.WaitGroup
	refresher.Go(func() {
		for outage.Sleep(refreshing, markRefresh) == nil {
			_ = l.put(ctx, name, nil) // it has many more chances within markLife
		}
	})
	unmark = func() {
		stop()
		refresher.Wait()
		_ = l.store.Delete(context.WithoutCancel(ctx), name) // it expires otherwise
	}
	marks, err := fetch(ctx, l, l.store.List, marksFolder) // a listing has finer times than a lookup
	at := slices.IndexFunc(marks, func(o storage.Object) bool { return o.Name == name })
	if at < 0 {
		unmark()
		return time.Time{}, nil, errors.Join(errors.New("the store does not list what was just written to it"), err)
	}
	return marks[at].Modified, unmark, nil
}

// awaitCollectors returns once no collection is under way. It reads the store's clock from an
// object that has just been written.
func (l *Ledger) awaitCollectors(ctx context.Context, written string) error {
	clock, err := fetch(ctx, l, l.store.Stat, written)
	if err != nil {
		return err
	}
	read := time.Now()
	alive := func(mark storage.Object) bool { return clock.Modified.Sub(mark.Modified)+time.Since(read) < markLife }
	for {
		marks, err := fetch(ctx, l, l.store.List, marksFolder)
		if err != nil || !slices.ContainsFunc(marks, alive) {
			return err
		}
		if err := outage.Sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}

// roots is what the recorded sweeps need.
type roots struct {
	sweeps    map[string]bool
	keys      map[string]bool
	finished  map[string]bool
	blobs     map[string]bool // by object name
	uploading bool
}

func (l *Ledger) readSweepRoots(ctx context.Context) (*roots, []string, error) {
	controls, err := l.Controls(ctx)
	if err != nil {
		return nil, nil, err
	}
	r := &roots{sweeps: map[string]bool{}, keys: map[string]bool{}, finished: map[string]bool{}, blobs: map[string]bool{}}
	var uploads []string
	for _, control := range controls {
		g, err := l.Graph(ctx, control.ID)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot tell what sweep %s needs, so nothing was deleted: %w", control.ID, err)
		}
		r.sweeps[control.ID] = true
		for _, key := range Keys(g) {
			r.keys[key] = true
		}
		if !control.Ready && !control.Cancelled {
			uploads = append(uploads, Keys(g)[len(g.Nodes):]...)
		}
	}
	return r, uploads, nil
}

// findDoomed spares what was written after start. It reads attempts before manifests, so that a
// job that commits meanwhile is seen either as open or as finished.
func (l *Ledger) findDoomed(ctx context.Context, start time.Time) (*doomed, error) {
	r, uploads, err := l.readSweepRoots(ctx)
	if err != nil {
		return nil, err
	}
	attempts, err := l.listAttempts(ctx, "attempts")
	if err != nil {
		return nil, err
	}
	d := &doomed{}
	if d.manifests, err = l.sortManifests(ctx, r); err != nil {
		return nil, err
	}
	r.uploading = slices.ContainsFunc(uploads, func(key string) bool { return !r.finished[key] })
	horizon := d.sortAttempts(attempts, r, start)
	blobs, err := fetch(ctx, l, l.store.List, "blobs")
	if err != nil {
		return nil, err
	}
	for _, blob := range blobs {
		switch {
		case r.blobs[blob.Name] || !isBlobName(blob.Name):
		case r.uploading || !blob.Modified.Before(horizon): // an upload adopts blobs of any age
			d.spared++
		default:
			d.blobs = append(d.blobs, blob)
		}
	}
	leftovers, err := l.findLeftovers(ctx, r, start)
	d.other = append(d.other, leftovers...)
	return d, err
}

// isBlobName tells our blobs from those of another program, or store, that shares the folder.
func isBlobName(name string) bool {
	digest := path.Base(name)
	return isKey(digest) && name == storage.Blob{Digest: digest}.Name()
}

// sortManifests returns the manifests that no sweep needs, and adds the others' blobs to the roots.
func (l *Ledger) sortManifests(ctx context.Context, r *roots) ([]storage.Object, error) {
	objects, err := fetch(ctx, l, l.store.List, "results")
	if err != nil {
		return nil, err
	}
	var unneeded []storage.Object
	var needed []string
	for _, object := range objects {
		switch key, _, ok := parseManifestName(object.Name); {
		case ok && !r.keys[key]:
			unneeded = append(unneeded, object)
		case ok && object.Size > 0:
			needed = append(needed, key)
		}
	}
	var mu sync.Mutex
	return unneeded, Each(ctx, needed, func(ctx context.Context, _ int, key string) error {
		m, err := l.readManifest(ctx, key)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("cannot tell what result %.12s needs, so nothing was deleted; try 'handoff verify': %w", key, err)
		}
		mu.Lock()
		defer mu.Unlock()
		r.finished[key] = true
		for _, blob := range m.Files {
			r.blobs[blob.Name()] = true
		}
		return nil
	})
}

// sortAttempts dooms the attempts of unneeded jobs and the checkpoints of finished ones. It
// returns the time since which a blob may belong to a result that is yet to be committed.
func (d *doomed) sortAttempts(attempts []attemptObject, r *roots, start time.Time) (horizon time.Time) {
	names := make(map[string]bool, len(attempts))
	for _, object := range attempts {
		names[object.Name] = true
	}
	horizon = start
	for _, object := range attempts {
		_, isCheckpoint := object.asCheckpoint()
		open := object.suffix == startSuffix && !names[attemptName(object.key, object.number, endSuffix)]
		switch {
		case !r.keys[object.key] || isCheckpoint && r.finished[object.key]:
			d.other = append(d.other, object.Object)
		case open && !r.finished[object.key] && object.Modified.Before(horizon) && start.Sub(object.Modified) < openAttemptAge:
			horizon = object.Modified
		}
	}
	return horizon
}

// findLeftovers returns what interrupted commands left behind.
func (l *Ledger) findLeftovers(ctx context.Context, r *roots, start time.Time) ([]storage.Object, error) {
	// A random name, that of an object between a dot and a random number, or a spooled file's.
	temporary := regexp.MustCompile(`^tmp/([A-Z2-7]{26}|\.[^/]+\d{10}|` + partialPrefix + `\d+)$`)
	ofNoSweep := func(name string) bool {
		id := strings.Split(name, "/")[1]
		return sweepID.MatchString(id) && !r.sweeps[id]
	}
	var leftovers []storage.Object
	for folder, isOurs := range map[string]func(string) bool{
		sweepsFolder: ofNoSweep,
		"failures":   ofNoSweep,
		marksFolder:  func(name string) bool { return isHex(strings.TrimPrefix(name, marksFolder+"/"), 16) },
		"tmp":        temporary.MatchString,
	} {
		objects, err := fetch(ctx, l, l.store.List, folder)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if isOurs(object.Name) && start.Sub(object.Modified) > leftoverAge {
				leftovers = append(leftovers, object)
			}
		}
	}
	return leftovers, nil
}
