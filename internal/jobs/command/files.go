package command

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/dataset/fingerprint"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

// The limits on the files of one command. They are for code, and data has ways of its own.
const (
	maxFiles     = 10_000
	maxFileBytes = 256 << 20
)

// In an upload, a file's name follows one of these.
const (
	plainPrefix      = "plain/"
	executablePrefix = "executable/"
)

// Files is the user's files that travel with a command.
type Files struct {
	folder string
	paths  map[string]string // where each lies, by its name in the upload
	bytes  int64
}

// FindFiles lists the files at some paths, which are relative to a folder and must lie within it.
// An error blames the path by its position.
func FindFiles(folder string, paths []string) (*Files, error) {
	resolved, err := filepath.EvalSymlinks(folder)
	if err != nil {
		return nil, fault.Input(err)
	}
	f := &Files{folder: resolved, paths: map[string]string{}}
	for i, name := range paths {
		if filepath.IsAbs(name) {
			name, _ = filepath.Rel(folder, name) // both are absolute
		}
		if !filepath.IsLocal(name) || strings.HasPrefix(name, "~/") {
			err = fmt.Errorf("%s leaves the config's folder, %s; move or copy it there", paths[i], folder)
		} else {
			err = f.add(filepath.Clean(name), nil)
		}
		if err != nil {
			return nil, fault.Under(strconv.Itoa(i), err)
		}
	}
	return f, nil
}

// add adds a file, or the files in a folder, to which the walk came by way of those in above.
func (f *Files) add(name string, above []string) error {
	resolved, err := filepath.EvalSymlinks(filepath.Join(f.folder, name))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no %s in %s", name, f.folder)
	} else if err != nil {
		return err
	}
	if inside, _ := filepath.Rel(f.folder, resolved); !filepath.IsLocal(inside) {
		return fmt.Errorf("%s is a link to %s, which leaves the config's folder; copy it there", name, resolved)
	}
	info, err := os.Stat(resolved)
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return f.addFile(name, resolved, info)
	case !info.IsDir():
		return fmt.Errorf("%s is neither a file nor a folder", name)
	case slices.Contains(above, resolved):
		return fmt.Errorf("%s is a link to a folder that holds it", name)
	}
	entries, err := os.ReadDir(resolved)
	for _, entry := range entries {
		if err == nil && !incidental(entry.Name()) {
			err = f.add(filepath.Join(name, entry.Name()), append(above, resolved))
		}
	}
	return err
}

// incidental knows the files that tools leave in a folder of code, which must not change a job's key.
func incidental(name string) bool {
	return name == "__pycache__" || strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~")
}

func (f *Files) addFile(name, resolved string, info fs.FileInfo) error {
	stored := plainPrefix + filepath.ToSlash(name)
	if info.Mode()&0o100 != 0 {
		stored = executablePrefix + filepath.ToSlash(name)
	}
	if f.paths[stored] == "" {
		f.paths[stored], f.bytes = resolved, f.bytes+info.Size()
	}
	const advice = "list only code, and have the command read large files from a path on the workers"
	switch {
	case !fs.ValidPath(stored):
		return fmt.Errorf("the name %q is not UTF-8", name)
	case f.bytes > maxFileBytes:
		return fmt.Errorf("with %s (%d MiB) the files are too large, as the limit is %d MiB in all; %s", name, info.Size()>>20, maxFileBytes>>20, advice)
	case len(f.paths) > maxFiles:
		return fmt.Errorf("with %s there are more than the limit of %d files; %s", name, maxFiles, advice)
	}
	return nil
}

// Lacks reports whether a command's argument names a file in the folder that is not among these.
func (f *Files) Lacks(arg string) bool {
	if !filepath.IsLocal(arg) {
		return false
	}
	info, err := os.Stat(filepath.Join(f.folder, arg))
	name := filepath.ToSlash(filepath.Clean(arg))
	return err == nil && info.Mode().IsRegular() && f.paths[plainPrefix+name]+f.paths[executablePrefix+name] == ""
}

// Upload reads the files, and returns them as an upload whose key is of their names and contents.
// The key is empty if there are none.
func (f *Files) Upload() (job.Upload, error) {
	if len(f.paths) == 0 {
		return job.Upload{}, nil
	}
	names, digests := slices.Sorted(maps.Keys(f.paths)), map[string]string{}
	for _, name := range names {
		digest, err := f.copy(io.Discard, name)
		if err != nil {
			return job.Upload{}, err
		}
		digests[name] = digest
	}
	pack := func(ctx context.Context, out job.Outputs) error {
		for _, name := range names {
			err := out.Stream(ctx, name, func(w io.Writer) error {
				digest, err := f.copy(w, name)
				if err == nil && digest != digests[name] { // other code must never be stored under this key
					err = fault.Inputf("%s changed while it was being read; try again", f.paths[name])
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
	_, label, _ := strings.Cut(names[0], "/")
	if len(names) > 1 {
		label += fmt.Sprintf(" and %d more", len(names)-1)
	}
	return job.Upload{Key: fingerprint.Of("upload", layoutVersion, "files", digests), Label: label, Pack: pack}, nil
}

func (f *Files) copy(to io.Writer, name string) (digest string, err error) {
	hash := sha256.New()
	err = copyFile(io.MultiWriter(to, hash), f.paths[name])
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// writeFiles puts the uploaded files in the program's working directory.
func (f *folder) writeFiles(ctx context.Context) error {
	for _, stored := range f.in.Files(FilesInput) {
		content, err := f.in.Read(ctx, FilesInput, stored)
		if err != nil {
			return err
		}
		_, name, _ := strings.Cut(stored, "/")
		name = path.Join(FilesFolder, name)
		if err = f.dir.Write(name, content); err == nil && strings.HasPrefix(stored, executablePrefix) {
			err = os.Chmod(f.dir.Path(name), 0o700)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
