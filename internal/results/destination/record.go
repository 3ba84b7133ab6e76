package destination

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"os"

	"github.com/google/renameio/v2"
)

// record lists the files that Handoff wrote into a folder.
type record struct {
	Version int     `json:"version"`
	Of      string  `json:"of"` // what they were made from
	Files   []entry `json:"files"`
}

const recordVersion = 1

type entry struct {
	Name   string `json:"name"`
	Digest string `json:"sha256"`
}

// readRecord gives an empty record for one that is absent or damaged, so that no file counts as Handoff's.
func readRecord(root *os.Root, name string) record {
	var r record
	if data, err := root.ReadFile(name); err != nil || json.Unmarshal(data, &r) != nil || r.Version != recordVersion {
		return record{}
	}
	return r
}

func (r record) write(root *os.Root, name string) error {
	r.Version = recordVersion
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(name, append(data, '\n'), 0o666, renameio.WithRoot(root))
}

// digestOf returns the digest of a regular file, and the empty string for a link, a folder or a device.
func digestOf(root *os.Root, name string) (string, error) {
	info, err := root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return "", err
	}
	f, err := root.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return hex.EncodeToString(hash.Sum(nil)), err
}
