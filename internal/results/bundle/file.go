package bundle

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handoff/internal/fault"
	"handoff/internal/results/destination"
)

const (
	manifestFile = "bundle.json"
	// nameInFolder is the file that a bundle has when its path is a folder.
	nameInFolder = "bundle.zip"
	// maxExpansion bounds the bytes that are unpacked, as a multiple of the file's size.
	maxExpansion = 64
)

// Bundle is a manifest and the weights that it names.
type Bundle struct {
	Manifest
	files map[string][]byte

	networks map[string]*network // by model
}

// locate returns the file that a bundle's path stands for.
func locate(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() || strings.HasSuffix(path, "/") {
		return filepath.Join(path, nameInFolder)
	}
	return path
}

// Open reads and checks the bundle in a file. Its errors are input errors.
func Open(path string) (*Bundle, error) {
	path = locate(path)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fault.Inputf("reading the bundle: %w", err)
	}
	b, err := decode(data)
	if err != nil {
		return nil, fault.Inputf("%s %v", path, err)
	}
	return b, nil
}

var errNotBundle = errors.New("is not a bundle, or is cut short; 'handoff export' writes one")

// decode never writes a file, so the names in the archive are only keys.
func decode(data []byte) (*Bundle, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil || !holdsManifest(archive) {
		return nil, errNotBundle
	}
	b := &Bundle{files: map[string][]byte{}}
	bytesLeft := uint64(len(data)) * maxExpansion
	for _, f := range archive.File {
		if f.UncompressedSize64 > bytesLeft {
			return nil, fmt.Errorf("is damaged: it would unpack to over %d times its size", maxExpansion)
		}
		bytesLeft -= f.UncompressedSize64
		if b.files[f.Name], err = unpack(f); err != nil {
			return nil, fmt.Errorf("is damaged: reading %q: %w", f.Name, err)
		}
	}
	if err := b.decodeManifest(b.files[manifestFile]); err != nil {
		return nil, err
	}
	delete(b.files, manifestFile)
	if err := b.load(); err != nil {
		return nil, fmt.Errorf("is damaged: %w", err)
	}
	return b, nil
}

func holdsManifest(archive *zip.Reader) bool {
	return slices.ContainsFunc(archive.File, func(f *zip.File) bool { return f.Name == manifestFile })
}

// unpack relies on package zip to check the file's length and its sum.
func unpack(f *zip.File) ([]byte, error) {
	r, err := f.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func (b *Bundle) decodeManifest(text []byte) error {
	var head struct {
		Format  string
		Version int
	}
	if json.Unmarshal(text, &head) != nil || head.Format != formatName {
		return errNotBundle
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields() // to ignore a field might be to decide otherwise than was certified
	var err error
	switch head.Version {
	case 1:
		var old manifest1
		err = d.Decode(&old)
		b.Manifest = old.migrate()
	case formatVersion:
		err = d.Decode(&b.Manifest)
	default:
		return fmt.Errorf("is a bundle of version %d, and this release reads versions 1 to %d", head.Version, formatVersion)
	}
	if err != nil {
		return fmt.Errorf("is damaged, or from a later release: %w", err)
	}
	return nil
}

// encode gives equal bytes for equal bundles.
func (b *Bundle) encode(out io.Writer) error {
	manifest, err := json.MarshalIndent(b.Manifest, "", "  ")
	if err != nil {
		return err
	}
	archive := zip.NewWriter(out)
	add := func(name string, data []byte) error {
		earliest := time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)
		w, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store, Modified: earliest})
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	}
	err = add(manifestFile, append(manifest, '\n'))
	for _, name := range slices.Sorted(maps.Keys(b.files)) {
		err = errors.Join(err, add(name, b.files[name]))
	}
	return errors.Join(err, archive.Close())
}

// Save writes the bundle whole or not at all, and returns its file. It replaces an earlier bundle,
// but no other file.
func (b *Bundle) Save(path string) (string, error) {
	file := destination.File{Path: locate(path), Kind: "a bundle", Replaces: isBundle}
	return file.Path, file.Write(b.encode)
}

// isBundle also takes an empty file, such as mktemp makes.
func isBundle(path string) bool {
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return true
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		return false
	}
	defer archive.Close()
	return holdsManifest(&archive.Reader)
}
