// Package ledger is the record of all work, kept in a store: sweeps, results, attempts,
// checkpoints and logs. docs/store-format.md specifies it.
package ledger

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sync/errgroup"

	"handoff/internal/fault"
	"handoff/internal/storage"
	"handoff/internal/storage/outage"
)

// Format is the version of the store format that this release reads and writes.
const Format = 1

const (
	formatName = "format.json"
	// parallelRequests is how many requests one operation keeps in flight.
	parallelRequests = 16
)

type formatRecord struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
}

// Ledger reads and writes the records of one store. But for Init, its methods may be called concurrently.
type Ledger struct {
	store    *storage.Store
	id       string
	monitor  *outage.Monitor // nil: errors are returned at once
	cache    Cache
	readOnly bool
}

// Open opens the ledger at a store's location. It creates nothing: a store that does not exist
// yet reads as empty, and has no ID.
func Open(ctx context.Context, location string) (*Ledger, error) {
	store, err := storage.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	l := &Ledger{store: store}
	if err := l.readFormat(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return l, nil
}

func (l *Ledger) readFormat(ctx context.Context) error {
	var record formatRecord
	switch err := l.getJSON(ctx, formatName, &record); {
	case err != nil:
		return fmt.Errorf("opening the store %s: %w", l.Location(), err)
	case record.Format > Format:
		return fmt.Errorf("the store %s has format %d, and this release of Handoff reads up to format %d; upgrade Handoff",
			l.Location(), record.Format, Format)
	case record.Format < 1 || !isHex(record.ID, 16):
		return fmt.Errorf("%s is not a Handoff store: its %s is something else's", l.Location(), formatName)
	}
	l.id = record.ID
	return nil
}

// Init creates the store unless it exists.
func (l *Ledger) Init(ctx context.Context) error {
	if l.id != "" {
		return nil
	}
	// All coordination rests on create-if-absent, and some servers ignore the condition.
	probe := "tmp/" + rand.Text()
	if err := l.store.Create(ctx, probe, []byte("1")); err != nil {
		return fmt.Errorf("creating the store %s: %w", l.Location(), err)
	}
	second := l.store.Create(ctx, probe, []byte("2"))
	_ = l.store.Delete(ctx, probe) // gc clears up otherwise
	if second == nil {
		return fmt.Errorf("the server of %s ignores conditional writes (If-None-Match), which Handoff needs", l.Location())
	}
	if err := l.ensureJSON(ctx, formatName, formatRecord{Format: Format, ID: randomHex(8)}); err != nil {
		return fmt.Errorf("creating the store %s: %w", l.Location(), err)
	}
	return l.readFormat(ctx)
}

// ID returns the store's random identity, which is empty until the store exists.
func (l *Ledger) ID() string { return l.id }

// MustExist returns an error for the user if the store has not been created.
func (l *Ledger) MustExist() error {
	if l.id == "" {
		return fault.Inputf("there is no store at %s; name one with --store", l.Location())
	}
	return nil
}

// Location returns the store's location, in a form that holds in any working directory.
func (l *Ledger) Location() string { return l.store.Location() }

// Patient returns a view of the ledger that waits out the store's outages.
func (l *Ledger) Patient(monitor *outage.Monitor) *Ledger {
	view := *l
	view.monitor = monitor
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
	if l.monitor == nil {
		return request()
	}
	return l.monitor.Retry(ctx, isAnswer, request)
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
	return l.request(ctx, func() error { return l.store.Create(ctx, name, append(data, '\n')) })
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
