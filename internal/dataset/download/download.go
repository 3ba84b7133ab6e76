// Package download fetches a file whose size and checksum are known.
package download

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
)

// stallTime is how long a server may stay silent.
const stallTime = 30 * time.Second

var errStalled = fmt.Errorf("the server sent nothing for %v", stallTime)

// File is a file on the web.
type File struct {
	URL    string
	Size   int64
	SHA256 string
}

// Name returns the last element of the URL.
func (f File) Name() string { return path.Base(f.URL) }

// Fetch puts the file into dir under its name, whole and verified or not at all.
func (f File) Fetch(ctx context.Context, dir string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallTime, func() { cancel(errStalled) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, f.URL, nil)
	if err != nil {
		return err
	}
	// Some servers label a .gz file as compressed in transit, which the client would then undo.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", f.URL, response.Status)
	}
	return f.save(watched{io.LimitReader(response.Body, f.Size+1), watchdog}, dir)
}

func (f File) save(body io.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	partial, err := renameio.NewPendingFile(filepath.Join(dir, f.Name()), renameio.WithTempDir(dir), renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer func() { _ = partial.Cleanup() }() // the first error says more
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(partial, hash), body)
	if err != nil {
		return fmt.Errorf("fetching %s: %w", f.URL, err)
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); sum != f.SHA256 {
		return fmt.Errorf("%s fails its checksum: got %d bytes with SHA-256 %s, and expected %d with %s", f.URL, size, sum, f.Size, f.SHA256)
	}
	return partial.CloseAtomicallyReplace()
}

// watched holds off a watchdog for as long as bytes arrive.
type watched struct {
	io.Reader
	watchdog *time.Timer
}

func (w watched) Read(p []byte) (int, error) {
	w.watchdog.Reset(stallTime)
	return w.Reader.Read(p)
}
