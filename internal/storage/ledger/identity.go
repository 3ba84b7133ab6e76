package ledger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"handoff/internal/fault"
	"handoff/internal/storage"
)

// Format is the version of the store format that this release reads and writes.
const Format = 1

const (
	formatName = "format.json"
	originName = "origin.json"
)

type formatRecord struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
}

// originRecord says where the store with its ID lies. Found anywhere else, it marks a copy.
type originRecord struct {
	Place string `json:"place"`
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

// QueueID returns the name of the store's queue. That is the store's ID, but in a copy, which
// must not take the original's jobs. It is empty until the store exists.
func (l *Ledger) QueueID(ctx context.Context) (string, error) {
	var origin originRecord
	err := l.getJSON(ctx, originName, &origin)
	if l.id == "" || isAnswer(err) {
		return l.id, nil
	}
	place, placeErr := fetch(ctx, l, l.store.Place, formatName)
	if err = cmp.Or(err, placeErr); err != nil || place == origin.Place {
		return l.id, err
	}
	return storage.BlobOf([]byte(l.id + " " + place)).Digest[:len(l.id)], nil
}

// Init prepares for writing: it checks that writes work as they must, and creates the store unless it exists.
func (l *Ledger) Init(ctx context.Context) error {
	if l.id == "" {
		if err := l.ensureJSON(ctx, formatName, formatRecord{Format: Format, ID: randomHex(8)}); err != nil {
			return fmt.Errorf("creating the store %s: %w", l.Location(), err)
		}
		if err := l.readFormat(ctx); err != nil {
			return err
		}
	}
	_, err := fetch(ctx, l, l.store.Stat, originName)
	if !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, l.checkWritesOnce(ctx))
	}
	place, err := fetch(ctx, l, l.store.Place, formatName)
	if err != nil {
		return err
	}
	return l.ensureJSON(ctx, originName, originRecord{place})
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

// CheckReads makes sure that the store answers, and is still the same: a mount that has gone looks empty.
func (l *Ledger) CheckReads(ctx context.Context) error {
	return l.request(ctx, func() error {
		data, err := l.store.Get(ctx, formatName)
		if isAnswer(err) || err == nil && !bytes.Contains(data, []byte(l.id)) {
			return fmt.Errorf("the store is no longer at %s: it has been unmounted or deleted", l.Location())
		}
		return err
	})
}

// CheckWrites tests, under a scratch name, the create-if-absent on which all coordination rests.
func (l *Ledger) CheckWrites(ctx context.Context) error {
	err := l.request(ctx, func() error { return l.store.CheckWrites(ctx) })
	if err == nil {
		l.writesChecked.Store(true)
	}
	return err
}

// checkWritesOnce is for every process that writes, as each may reach the store by another proxy or mount.
func (l *Ledger) checkWritesOnce(ctx context.Context) error {
	if l.writesChecked.Load() {
		return nil
	}
	return l.CheckWrites(ctx)
}

// Warning says what the writes so far have shown to be wrong with the store's settings, if anything.
func (l *Ledger) Warning(ctx context.Context) string { return l.store.Warning(ctx) }
