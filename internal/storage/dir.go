package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"handoff/internal/fault"
)

// dir is a store in a directory. Writes go to a file under tmp/, which is synced and then given its name.
type dir struct{ root string }

func openDir(location string) (*Store, error) {
	if location == "" {
		return nil, fault.Inputf("the store's location is empty")
	}
	root, err := filepath.Abs(location)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(root); err == nil && !info.IsDir() {
		return nil, fault.Inputf("the store %s is a file, not a directory", root)
	}
	return &Store{backend: dir{root}, location: root}, nil
}

func (d dir) path(name string) string { return filepath.Join(d.root, filepath.FromSlash(name)) }

func (d dir) open(_ context.Context, name string) (io.ReadCloser, error) {
	f, err := lookAfresh(d, name, os.Open)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// lookAfresh looks a second time before it calls a name missing. An NFS client remembers for up to
// a minute that a name did not exist, but asks the server again once the folder has been opened.
func lookAfresh[T any](d dir, name string, look func(string) (T, error)) (T, error) {
	found, err := look(d.path(name))
	if errors.Is(err, fs.ErrNotExist) && name != "." {
		if folder, missing := lookAfresh(d, path.Dir(name), os.Open); missing == nil {
			_ = folder.Close()
			found, err = look(d.path(name))
		}
	}
	if errors.Is(err, syscall.ESTALE) { // another client has replaced the file
		err = unavailable{err}
	}
	return found, err
}

func (d dir) write(_ context.Context, name string, content *io.SectionReader, replace bool) error {
	target := d.path(name)
	// It tries several times because remove, perhaps in another process, clears empty folders away.
	err := fs.ErrNotExist
	for try := 0; try < 10 && errors.Is(err, fs.ErrNotExist); try++ {
		err = d.publish(target, io.NewSectionReader(content, 0, content.Size()), replace)
	}
	if err != nil {
		return err
	}
	// Not every file system can sync a folder, and the object is in place either way.
	if folder, err := os.Open(filepath.Dir(target)); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
	return nil
}

func (d dir) publish(target string, content *io.SectionReader, replace bool) error {
	if err := os.MkdirAll(d.path("tmp"), 0o777); err != nil {
		return err
	}
	pending, err := renameio.NewPendingFile(target, renameio.WithTempDir(d.path("tmp")), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }() // gc takes what this leaves
	// Hiding the file's ReadFrom makes the copy use this buffer, and so far fewer system calls.
	buffer := make([]byte, min(content.Size()+1, 1<<20))
	if _, err := io.CopyBuffer(struct{ io.Writer }{pending}, content, buffer); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	if replace {
		return pending.CloseAtomicallyReplace()
	}
	if err := errors.Join(pending.Sync(), pending.Close()); err != nil {
		return err
	}
	return os.Link(pending.Name(), target) // fails if the name is taken
}

func (d dir) stat(_ context.Context, name string) (Object, error) {
	info, err := lookAfresh(d, name, os.Stat)
	if err != nil {
		return Object{}, err
	}
	if info.IsDir() {
		return Object{}, fs.ErrNotExist
	}
	return Object{Name: name, Size: info.Size(), Modified: info.ModTime()}, nil
}

func (d dir) list(ctx context.Context, folder string) ([]Object, error) {
	var objects []Object
	_, _ = lookAfresh(d, folder, os.Stat) // the walk reports what is wrong
	err := fs.WalkDir(os.DirFS(d.root), folder, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name != folder {
			var object Object
			if object, err = d.stat(ctx, name); err == nil {
				objects = append(objects, object)
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // others may delete while we walk
			return err
		}
		return ctx.Err()
	})
	return objects, err
}

func (d dir) remove(_ context.Context, name string) error {
	if err := os.Remove(d.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if folder := path.Dir(name); path.Dir(folder) != "." {
		_ = os.Remove(d.path(folder)) // succeeds only if it is empty
	}
	return nil
}

// place is the inode's number, which the clients of a network file system agree on, and no copy keeps.
func (d dir) place(_ context.Context, name string) (string, error) {
	info, err := os.Stat(d.path(name))
	if err != nil {
		return "", err
	}
	return fmt.Sprint("inode ", info.Sys().(*syscall.Stat_t).Ino), nil
}

func (dir) warning(context.Context) string { return "" }
