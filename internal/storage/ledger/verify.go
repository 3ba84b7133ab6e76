package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"handoff/internal/storage"
)

// Audit is what a check of the whole store found.
type Audit struct {
	Sweeps      int       `json:"sweeps"`
	Results     int       `json:"results"`
	Blobs       int       `json:"blobs"`
	Checkpoints int       `json:"checkpoints"`
	Bytes       int64     `json:"bytes"`
	Problems    []Problem `json:"problems"`
	// Reopened lists the ended sweeps that a repair reopened, so that they recompute what it withdrew.
	Reopened []string `json:"reopened,omitempty"`
}

// Problem is one damaged, missing or stale thing.
type Problem struct {
	Key      string `json:"key,omitempty"` // empty for a sweep's own records
	Label    string `json:"label,omitempty"`
	Error    string `json:"error"`
	Repaired bool   `json:"repaired"`
}

type auditor struct {
	*Ledger
	repair bool

	mu        sync.Mutex
	audit     Audit
	labels    map[string]string
	owed      map[string]string // a job's key -> a sweep that ended with all its jobs done
	manifests map[string]*Manifest
	withdrawn map[string]bool
}

// Verify reads everything that a sweep or a result names. With repair it withdraws damaged and
// stale results and deletes damaged blobs and checkpoints; without, it changes nothing.
func (l *Ledger) Verify(ctx context.Context, repair bool) (Audit, error) {
	if err := l.MustExist(); err != nil {
		return Audit{}, err
	}
	a := &auditor{
		Ledger: l, repair: repair, audit: Audit{Problems: []Problem{}},
		labels: map[string]string{}, owed: map[string]string{}, manifests: map[string]*Manifest{}, withdrawn: map[string]bool{},
	}
	controls, err := l.Controls(ctx)
	if err != nil {
		return Audit{}, err
	}
	keys := make([][]string, len(controls))
	for i, control := range controls {
		if keys[i], err = a.checkSweep(ctx, control); err != nil {
			return Audit{}, err
		}
	}
	for _, check := range []func(context.Context) error{a.checkManifests, a.checkBlobs, a.checkLineage, a.checkCheckpoints} {
		if err := check(ctx); err != nil {
			return Audit{}, err
		}
	}
	for i, control := range controls {
		if control.Ended && slices.ContainsFunc(keys[i], func(key string) bool { return a.withdrawn[key] }) {
			if err := l.Reopen(ctx, control); err != nil {
				return Audit{}, err
			}
			a.audit.Reopened = append(a.audit.Reopened, control.ID)
		}
	}
	slices.SortFunc(a.audit.Problems, func(p, q Problem) int {
		return cmp.Or(cmp.Compare(p.Key, q.Key), cmp.Compare(p.Error, q.Error))
	})
	return a.audit, nil
}

func (a *auditor) report(key string, problem error, repaired bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.audit.Problems = append(a.audit.Problems, Problem{Key: key, Label: a.labels[key], Error: problem.Error(), Repaired: repaired})
}

// reject reports a result, and withdraws it if asked to repair.
func (a *auditor) reject(ctx context.Context, m *Manifest, problem error) error {
	a.report(m.Key, problem, a.repair)
	if !a.repair {
		return nil
	}
	a.mu.Lock()
	a.withdrawn[m.Key] = true
	a.mu.Unlock()
	return a.Withdraw(ctx, m)
}

func (a *auditor) checkSweep(ctx context.Context, control Control) (keys []string, err error) {
	a.audit.Sweeps++
	_, recordErr := a.Sweep(ctx, control.ID)
	_, readyErr := a.Cached(ctx, control.ID)
	g, graphErr := a.Graph(ctx, control.ID)
	for _, err := range []error{recordErr, readyErr, graphErr} {
		if err != nil && !isAnswer(err) {
			return nil, err
		}
		if err != nil {
			a.report("", fmt.Errorf("%w; remove sweep %s and submit it again", err, control.ID), false)
		}
	}
	complete, err := a.isComplete(ctx, control)
	if err != nil {
		return nil, err
	}
	for _, upload := range g.Uploads {
		a.labels[upload.Key] = upload.Label
	}
	for _, node := range g.Nodes {
		a.labels[node.Key] = node.Label
		if complete {
			a.owed[node.Key] = control.ID
		}
		if node.Job.Key() != node.Key {
			a.report(node.Key, fmt.Errorf("its settings in sweep %s are damaged; remove the sweep and submit it again", control.ID), false)
		}
	}
	return Keys(g), nil
}

// isComplete reports whether a sweep has ended with all its jobs done.
func (a *auditor) isComplete(ctx context.Context, control Control) (bool, error) {
	if !control.Ended {
		return false, nil
	}
	summary, err := a.Summary(ctx, control)
	if isAnswer(err) { // its status is then derived from the results that there are
		return false, nil
	}
	return summary.Jobs.Done == summary.Jobs.Total, err
}

func (a *auditor) checkManifests(ctx context.Context) error {
	objects, err := fetch(ctx, a.Ledger, a.store.List, "results")
	if err != nil {
		return err
	}
	var keys []string
	for _, object := range objects {
		if key, _, ok := parseManifestName(object.Name); ok && object.Size > 0 {
			keys = append(keys, key)
			delete(a.owed, key)
		}
	}
	for key, sweep := range a.owed { // it was withdrawn since, or left out of a copy of the store
		a.report(key, fmt.Errorf("sweep %s is done, but this result is missing", sweep), a.repair)
		a.withdrawn[key] = a.repair
	}
	keys = slices.Compact(keys)
	a.audit.Results = len(keys)
	return Each(ctx, keys, func(ctx context.Context, _ int, key string) error {
		switch m, err := a.readManifest(ctx, key); {
		case errors.Is(err, fs.ErrNotExist):
		case errors.Is(err, storage.ErrDamaged):
			return a.reject(ctx, m, err)
		case err != nil:
			return err
		default:
			a.mu.Lock()
			defer a.mu.Unlock()
			a.manifests[key] = m
		}
		return nil
	})
}

func (a *auditor) checkBlobs(ctx context.Context) error {
	type file struct {
		result *Manifest
		name   string
	}
	users := map[storage.Blob][]file{}
	for _, m := range a.manifests {
		for name, blob := range m.Files {
			if users[blob] == nil {
				a.audit.Blobs++
				a.audit.Bytes += blob.Size
			}
			users[blob] = append(users[blob], file{m, name})
		}
	}
	return Each(ctx, slices.Collect(maps.Keys(users)), func(ctx context.Context, _ int, blob storage.Blob) error {
		damage := a.readBlob(ctx, blob, func(blob storage.Blob) error { return a.store.CopyBlob(ctx, io.Discard, blob) })
		if !errors.Is(damage, storage.ErrDamaged) {
			return damage
		}
		for _, user := range users[blob] {
			if err := a.reject(ctx, user.result, fmt.Errorf("%s: %w", user.name, damage)); err != nil {
				return err
			}
		}
		if a.repair && isKey(blob.Digest) {
			return a.remove(ctx, blob.Name())
		}
		return nil
	})
}

// checkLineage finds results whose inputs have since been recomputed with other content.
func (a *auditor) checkLineage(ctx context.Context) error {
	digests := make(map[string]string, len(a.manifests))
	for key, m := range a.manifests {
		digests[key] = m.Digest()
	}
	for _, m := range a.manifests {
		for input, consumed := range m.Consumed {
			if current, ok := digests[input]; ok && current != consumed {
				if err := a.reject(ctx, m, fmt.Errorf("it is stale: input %.12s has changed since", input)); err != nil {
					return err
				}
				break
			}
		}
	}
	return nil
}

func (a *auditor) checkCheckpoints(ctx context.Context) error {
	objects, err := a.listAttempts(ctx, "attempts")
	if err != nil {
		return err
	}
	for _, object := range objects { // one at a time, as each is read into memory
		checkpoint, ok := object.asCheckpoint()
		if !ok {
			continue
		}
		a.audit.Checkpoints++
		a.audit.Bytes += object.Size
		_, err := a.readCheckpoint(ctx, checkpoint)
		if errors.Is(err, storage.ErrDamaged) {
			a.report(object.key, err, a.repair)
			if a.repair {
				err = a.remove(ctx, object.Name)
			}
		}
		if err != nil && !isAnswer(err) {
			return err
		}
	}
	return nil
}
