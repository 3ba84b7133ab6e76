// Package storage reads what jobs have left in a store, which is a directory or a prefix of an S3
// bucket. It is for single files, such as one model's weights; package pipeline pulls a sweep's
// results whole. Nothing here writes to a store.
//
// It is the front of internal/storage.
package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"handoff/internal/cluster"
	objects "handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

// ErrDamaged is wrapped by the error for something in a store that does not match its digest, or
// that a record names and the store lacks. 'handoff verify --repair' has it computed again.
var ErrDamaged = objects.ErrDamaged

// Store is an open store. It needs no closing, and its methods may be called concurrently.
//
// A job's result is some named files, and is found by the job's key, which package pipeline gives.
// For a job that has not finished, or a file that it did not write, the error wraps [fs.ErrNotExist].
type Store struct{ ledger *ledger.Ledger }

// Open opens the store at a directory (.handoff if location is empty) or at s3://bucket/prefix. It
// must exist. For S3, the usual AWS_ variables or the shared credentials file give access.
func Open(ctx context.Context, location string) (*Store, error) {
	l, err := ledger.Open(ctx, cmp.Or(location, cluster.DefaultStore))
	if err != nil {
		return nil, err
	}
	if l.ID() == "" {
		return nil, fmt.Errorf("there is no store at %s: %w", l.Location(), fs.ErrNotExist)
	}
	return &Store{l.ReadOnly()}, nil
}

// Files lists the files of a job's result, sorted.
func (s *Store) Files(ctx context.Context, key string) ([]string, error) {
	result, err := s.result(ctx, key)
	if err != nil {
		return nil, err
	}
	return result.Names(), nil
}

// ReadFile returns one file of a job's result, checked against its digest.
func (s *Store) ReadFile(ctx context.Context, key, name string) ([]byte, error) {
	result, err := s.result(ctx, key)
	if err != nil {
		return nil, err
	}
	return s.ledger.ReadFile(ctx, result, name)
}

func (s *Store) result(ctx context.Context, key string) (*ledger.Manifest, error) {
	result, err := s.ledger.Result(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no job with the whole key %q has finished: %w", key, fs.ErrNotExist)
	}
	return result, err
}
