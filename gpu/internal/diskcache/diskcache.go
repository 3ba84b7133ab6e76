// Package diskcache keeps results that are slow to compute and safe to lose, for all of a user's
// processes to share.
package diskcache

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Dir is a cache's folder. The empty one keeps nothing.
type Dir string

func (d Dir) file(key string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(string(d), "v1-"+hex.EncodeToString(sum[:]))
}

// Get returns what is stored under key, unless it is absent or damaged.
func (d Dir) Get(key string) ([]byte, bool) {
	if d == "" {
		return nil, false
	}
	stored, err := os.ReadFile(d.file(key))
	if err != nil || len(stored) < sha256.Size {
		return nil, false
	}
	data := stored[sha256.Size:]
	if sum := sha256.Sum256(data); !bytes.Equal(sum[:], stored[:sha256.Size]) {
		return nil, false
	}
	return data, true
}

// Delete forgets key.
func (d Dir) Delete(key string) {
	if d != "" {
		_ = os.Remove(d.file(key)) // it is usually absent
	}
}

// Put stores data under key. Readers see all of it or none.
func (d Dir) Put(key string, data []byte) error {
	if d == "" {
		return nil
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	return renameio.WriteFile(d.file(key), append(sum[:], data...), 0o600, renameio.WithTempDir(string(d)))
}
