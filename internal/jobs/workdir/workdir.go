// Package workdir keeps the folder in which a user's program runs, and the processes that the program
// starts. A worker and its runner both know the folder, so whichever outlives the other clears it.
package workdir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Dir is the absolute path of a working folder.
type Dir string

// Create makes a folder under parent. Until release is called it is safe from other calls of Create,
// which remove the folders that a crash of this machine has left.
func Create(parent string) (d Dir, release func(), err error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", nil, err
	}
	if parent, err = filepath.Abs(parent); err == nil {
		parent, err = filepath.EvalSymlinks(parent) // the system names open files by their real paths
	}
	if err != nil {
		return "", nil, err
	}
	host, _ := os.Hostname() // machines may share the parent, and need not see one another's locks
	prefix := "job@" + host + "@"
	removeAbandoned(parent, prefix)
	path, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return "", nil, err
	}
	held, _ := lock(path) // where locks do not work, no folder counts as abandoned
	return Dir(path), func() {
		Dir(path).Clear()
		_ = held.Close()
	}, nil
}

func lock(path string) (*os.File, error) {
	f, err := os.Open(path)
	if err == nil {
		err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	}
	return f, err
}

func removeAbandoned(parent, prefix string) {
	entries, _ := os.ReadDir(parent) // what cannot be listed stays
	for _, entry := range entries {
		// A new folder may not have been locked yet.
		if info, err := entry.Info(); err != nil || !strings.HasPrefix(entry.Name(), prefix) || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		held, err := lock(path)
		if err == nil {
			remove(path)
		}
		_ = held.Close()
	}
}

// Clear kills the program's processes, and removes the folder. The empty Dir has neither.
func (d Dir) Clear() {
	if d != "" {
		d.Kill()
		remove(string(d))
	}
}

// remove also deletes the folders that a program has made read-only. What stays is removed by a later Create.
func remove(path string) {
	if os.RemoveAll(path) == nil {
		return
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(path)
}

// Path returns the path of something in the folder.
func (d Dir) Path(names ...string) string { return filepath.Join(string(d), filepath.Join(names...)) }

// Write writes a file in the folder, and the folders on the way to it.
func (d Dir) Write(name string, data []byte) error {
	return d.Stream(name, 0o600, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Stream is Write for content that is not in memory in one piece.
func (d Dir) Stream(name string, mode fs.FileMode, write func(io.Writer) error) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%q lies outside the job's folder", name)
	}
	if err := os.MkdirAll(filepath.Dir(d.Path(name)), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(d.Path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}
