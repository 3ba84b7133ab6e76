package imaging

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Entry is a file or folder, with any symbolic link followed.
type Entry struct {
	Name  string // in composed form, whichever form the file system uses
	Path  string
	IsDir bool
}

// ReadDir lists a folder in the order of the names, without what operating systems leave in it.
func ReadDir(dir string) ([]Entry, error) {
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	litter := []string{"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
	var entries []Entry
	for _, f := range found {
		if strings.HasPrefix(f.Name(), ".") || slices.Contains(litter, strings.ToLower(f.Name())) {
			continue
		}
		e := Entry{Name: norm.NFC.String(f.Name()), Path: filepath.Join(dir, f.Name()), IsDir: f.IsDir()}
		if f.Type()&os.ModeSymlink != 0 {
			target, err := os.Stat(e.Path)
			e.IsDir = err == nil && target.IsDir()
		}
		entries = append(entries, e)
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}

// List returns the image files in a folder and then those below it, as torchvision orders them,
// and the other files. It does not follow a link that leads back to a folder above.
func List(dir string) (images, others []string, err error) {
	var l lister
	if err := l.walk(dir, nil); err != nil {
		return nil, nil, fmt.Errorf("listing images: %w", err)
	}
	return l.images, l.others, nil
}

type lister struct{ images, others []string }

// walk takes the real paths of the folders that led to dir.
func (l *lister) walk(dir string, above []string) error {
	target, err := filepath.Abs(dir)
	if err == nil {
		target, err = filepath.EvalSymlinks(target)
	}
	if err != nil {
		return err
	}
	for _, visited := range above {
		if way, err := filepath.Rel(target, visited); err == nil && filepath.IsLocal(way) {
			return nil
		}
	}
	entries, err := ReadDir(dir)
	if err != nil {
		return err
	}
	var below []string
	for _, e := range entries {
		switch {
		case e.IsDir:
			below = append(below, e.Path)
		case HasImageExtension(e.Name):
			l.images = append(l.images, e.Path)
		default:
			l.others = append(l.others, e.Path)
		}
	}
	for _, sub := range below {
		if err := l.walk(sub, append(above, target)); err != nil {
			return err
		}
	}
	return nil
}
