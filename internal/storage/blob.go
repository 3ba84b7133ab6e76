package storage

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// ErrDamaged is wrapped by the error for a blob that is missing or does not match its digest.
var ErrDamaged = errors.New("damaged")

// ErrMissing is the ErrDamaged of a blob that is not there.
var ErrMissing = fmt.Errorf("%w: it is missing", ErrDamaged)

// Blob identifies content.
type Blob struct {
	Digest string `json:"sha256"` // in hexadecimal
	Size   int64  `json:"size"`
}

// BlobOf returns the blob that holds data.
func BlobOf(data []byte) Blob {
	sum := sha256.Sum256(data)
	return Blob{Digest: hex.EncodeToString(sum[:]), Size: int64(len(data))}
}

// Name returns the name of the blob's object.
func (b Blob) Name() string { return fmt.Sprintf("blobs/%.2s/%s", b.Digest, b.Digest) }

// Verify reads r to its end and checks that it is the blob's content.
func (b Blob) Verify(r io.Reader) error {
	hash := sha256.New()
	size, err := io.Copy(hash, r)
	switch {
	case err != nil:
		return fmt.Errorf("reading blob %.12s: %w", b.Digest, err)
	case size != b.Size:
		return fmt.Errorf("blob %.12s is %w: it has %d bytes, not %d", b.Digest, ErrDamaged, size, b.Size)
	case hex.EncodeToString(hash.Sum(nil)) != b.Digest:
		return fmt.Errorf("blob %.12s is %w: its content does not match its digest", b.Digest, ErrDamaged)
	}
	return nil
}

// PutBlob stores data under its digest. It writes even if the blob is there, which mends a damaged copy.
func (s *Store) PutBlob(ctx context.Context, data []byte) (Blob, error) {
	b := BlobOf(data)
	return b, s.Put(ctx, b.Name(), data)
}

// CopyBlob writes a blob to w and verifies it. After an error, w's content is not to be used.
func (s *Store) CopyBlob(ctx context.Context, w io.Writer, b Blob) error {
	r, err := s.Reader(ctx, b.Name())
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrInvalid) {
		return fmt.Errorf("blob %.12s is %w", b.Digest, ErrMissing)
	}
	if err != nil {
		return err
	}
	defer r.Close()
	return b.Verify(io.TeeReader(r, w))
}

// GetBlob returns a blob's verified content.
func (s *Store) GetBlob(ctx context.Context, b Blob) ([]byte, error) {
	// The size comes from a manifest, which may itself be damaged.
	const trustedSize = 1 << 30
	content := bytes.NewBuffer(make([]byte, 0, min(max(b.Size, 0), trustedSize)))
	if err := s.CopyBlob(ctx, content, b); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}
