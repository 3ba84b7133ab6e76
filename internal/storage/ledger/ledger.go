// Package ledger is the record of all work, kept in a store: sweeps, results, attempts,
// checkpoints and logs. docs/store-format.md specifies it.
package ledger

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"handoff/internal/storage"
	"handoff/internal/storage/outage"
)

// parallelRequests is how many requests one operation keeps in flight.
const parallelRequests = 16

// Ledger reads and writes the records of one store. But for Init, its methods may be called concurrently.
type Ledger struct {
	store    *storage.Store
	id       string
	monitor  *outage.Monitor
	patient  bool // it repeats a request whatever its failure, and without end
	cache    Cache
	readOnly bool

	writesChecked *atomic.Bool // shared by all views
}

// Open opens the ledger at a store's location. It creates nothing: a store that does not exist
// yet reads as empty, and has no ID. A request that fails in a way that usually passes is repeated
// for [storage.Patience].
func Open(ctx context.Context, location string) (*Ledger, error) {
	store, err := storage.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	l := &Ledger{store: store, monitor: outage.NewMonitor("the store", nil), writesChecked: new(atomic.Bool)}
	if err := l.readFormat(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return l, nil
}

// Location returns the store's location, in a form that holds in any working directory.
func (l *Ledger) Location() string { return l.store.Location() }

// Patient returns a view of the ledger that waits out the store's outages.
func (l *Ledger) Patient(monitor *outage.Monitor) *Ledger {
	view := *l
	view.monitor, view.patient = monitor, true
	return &view
}

// Logged returns a view of the ledger that says in a log when it has to wait for the store.
func (l *Ledger) Logged(log *slog.Logger) *Ledger {
	view := *l
	view.monitor = outage.NewMonitor("the store", log)
	return &view
}

// WithCache returns a view of the ledger that keeps its local copies of blobs in cache.
func (l *Ledger) WithCache(cache Cache) *Ledger {
	view := *l
	view.cache = cache
	return &view
}

// ReadOnly returns a view of the ledger whose reads report damage, but withdraw and delete nothing.
func (l *Ledger) ReadOnly() *Ledger {
	view := *l
	view.readOnly = true
	return &view
}

// request makes one request of the store, as often as the ledger's patience asks.
func (l *Ledger) request(ctx context.Context, request func() error) error {
	if l.patient {
		return l.monitor.Retry(ctx, outage.Forever, isAnswer, request)
	}
	return l.monitor.Retry(ctx, storage.Patience(), func(err error) bool { return !errors.Is(err, storage.ErrUnavailable) }, request)
}

// isAnswer tells the store's answers from its failures to answer.
func isAnswer(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) ||
		errors.Is(err, fs.ErrInvalid) || errors.Is(err, storage.ErrDamaged)
}

// twice repeats a read that finds damage, as the first may have been spoilt on its way. Nothing
// is withdrawn or deleted on the word of one read.
func twice(read func() error) error {
	if err := read(); !errors.Is(err, storage.ErrDamaged) {
		return err
	}
	return read()
}

// fetch is request for a call that returns a value.
func fetch[A, T any](ctx context.Context, l *Ledger, call func(context.Context, A) (T, error), arg A) (value T, err error) {
	err = l.request(ctx, func() error {
		value, err = call(ctx, arg)
		return err
	})
	return value, err
}

func (l *Ledger) put(ctx context.Context, name string, data []byte) error {
	return l.request(ctx, func() error { return l.store.Put(ctx, name, data) })
}

func (l *Ledger) remove(ctx context.Context, name string) error {
	return l.request(ctx, func() error { return l.store.Delete(ctx, name) })
}

func (l *Ledger) removeAll(ctx context.Context, objects []storage.Object) error {
	return Each(ctx, objects, func(ctx context.Context, _ int, o storage.Object) error { return l.remove(ctx, o.Name) })
}

func (l *Ledger) getJSON(ctx context.Context, name string, into any) error {
	data, err := fetch(ctx, l, l.store.Get, name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is %w: %w", name, storage.ErrDamaged, err)
	}
	return nil
}

func (l *Ledger) createJSON(ctx context.Context, name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encoding %s: %w", name, err)
	}
	if err := l.checkWritesOnce(ctx); err != nil {
		return err
	}
	return l.request(ctx, func() error { return l.store.Create(ctx, name, append(data, '\n')) })
}

// createOwn is createJSON for a writer that must know whether the record is its own. A write whose
// answer was lost, and which was then repeated, meets itself.
func (l *Ledger) createOwn(ctx context.Context, name string, value any) error {
	err := l.createJSON(ctx, name, value)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	own, _ := json.Marshal(value) // it has just encoded
	first, readErr := fetch(ctx, l, l.store.Get, name)
	if readErr != nil && !isAnswer(readErr) || bytes.Equal(bytes.TrimSpace(first), own) {
		return readErr
	}
	return err
}

// ensureJSON creates a record, and is content if another writer was first.
func (l *Ledger) ensureJSON(ctx context.Context, name string, value any) error {
	if err := l.createJSON(ctx, name, value); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Each visits the items, as many at once as a store serves well, until one visit fails.
func Each[T any](ctx context.Context, items []T, visit func(context.Context, int, T) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for i, item := range items {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error { return visit(groupCtx, i, item) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func randomHex(bytes int) string {
	b := make([]byte, bytes)
	_, _ = rand.Read(b) // never fails
	return hex.EncodeToString(b)
}

func isHex(s string, digits int) bool {
	return len(s) == digits && strings.Trim(s, "0123456789abcdef") == ""
}

// isKey reports whether s has the form of a job's key or a blob's digest.
func isKey(s string) bool { return isHex(s, 64) }
