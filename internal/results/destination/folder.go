package destination

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"handoff/internal/fault"
)

const (
	stagingPrefix = ".handoff-partial-"
	lockInterval  = 50 * time.Millisecond
)

// Folder is a folder that holds one set of files from Handoff, beside any of the user's. A hidden
// record has the digest of each. New files wait in a hidden folder until Commit exchanges the sets.
// No name and no link leads out of the folder. Only Write and Read may be called concurrently.
type Folder struct {
	root       *os.Root
	lock       *flock.Flock
	recordName string
	staging    string

	held    record
	digests map[string]bool // of the files that are held

	mu     sync.Mutex
	staged map[string]string // digests, by name
}

// OpenFolder makes the folder if need be, and waits until no other command has it open. Sets of
// different kinds, such as "results", have a record each and so leave one another alone.
func OpenFolder(ctx context.Context, dir, kind string) (*Folder, error) {
	if dir == "" {
		return nil, fault.Inputf("no folder is named for the %s", kind)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fault.Inputf("making the folder for the %s: %w", kind, err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fault.Inputf("opening the folder for the %s: %w", kind, err)
	}
	f := &Folder{
		root: root, lock: flock.New(dir, flock.SetFlag(os.O_RDONLY)),
		recordName: ".handoff-" + kind + ".json", staging: stagingPrefix + rand.Text(),
		digests: map[string]bool{}, staged: map[string]string{},
	}
	// Some network file systems have no locks, and results must still be written there.
	locked, _ := f.lock.TryLockContext(ctx, lockInterval)
	if err := ctx.Err(); err != nil {
		f.Close()
		return nil, err
	}
	if locked {
		abandoned, _ := fs.Glob(root.FS(), stagingPrefix+"*") // the pattern is sound
		for _, name := range abandoned {
			_ = root.RemoveAll(name) // it only takes up space
		}
	}
	if err := root.Mkdir(f.staging, 0o777); err != nil {
		f.Close()
		return nil, fault.Inputf("the folder for the %s, %s, cannot be written: %w", kind, dir, errors.Unwrap(err))
	}
	f.held = readRecord(root, f.recordName)
	for _, e := range f.held.Files {
		f.digests[e.Digest] = true
	}
	return f, nil
}

// Close drops what has not been committed, and lets the next command in.
func (f *Folder) Close() {
	_ = f.root.RemoveAll(f.staging) // the next command clears it otherwise
	_ = f.root.Close()
	_ = f.lock.Close()
}

// FS returns the folder as it is before Commit.
func (f *Folder) FS() fs.FS { return f.root.FS() }

// Held returns what the present set was made from, as given to Commit, and the names of its files.
func (f *Folder) Held() (of string, names []string) {
	for _, e := range f.held.Files {
		names = append(names, e.Name)
	}
	return f.held.Of, names
}

// Adopt adds files to the present set. The caller has other proof than the record that Handoff wrote them.
func (f *Folder) Adopt(of string, names []string) {
	f.held.Of = of
	for _, name := range names {
		if digest, err := digestOf(f.root, name); err == nil && digest != "" {
			f.held.Files, f.digests[digest] = append(f.held.Files, entry{name, digest}), true
		}
	}
}

// Disown takes a file out of the present set, and so leaves it to the user.
func (f *Folder) Disown(name string) {
	f.held.Files = slices.DeleteFunc(f.held.Files, func(e entry) bool { return e.Name == name })
}

// Owns reports whether a file is there as Handoff wrote it.
func (f *Folder) Owns(name string) bool {
	digest, err := digestOf(f.root, name)
	return err == nil && f.digests[digest]
}

// Free reports whether a file may be written: it is not there, or it is as Handoff wrote it.
func (f *Folder) Free(name string) bool {
	_, err := f.root.Lstat(name)
	return errors.Is(err, fs.ErrNotExist) || f.Owns(name)
}

// Check refuses now what Commit would refuse, if the new set has these names and keeps nothing.
// A name that ends in a slash is a folder that files will go into.
func (f *Folder) Check(names ...string) error {
	_, held := f.Held()
	return f.check(slices.Concat(names, held))
}

func (f *Folder) check(names []string) error {
	_, held := f.Held()
	var problems []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		shown := filepath.Join(f.root.Name(), name)
		switch isFolder := strings.HasSuffix(name, "/"); {
		case isFolder && !f.Free(name+f.staging): // a name that is not taken tests the way to it
			problems = append(problems, shown+" is not a folder within "+f.root.Name())
		case isFolder || f.Free(name):
		case slices.Contains(held, name):
			problems = append(problems, shown+" has been changed since Handoff wrote it")
		default:
			problems = append(problems, shown+" is in the way, and Handoff did not write it")
		}
	}
	const shown = 5
	if len(problems) > shown {
		problems = append(problems[:shown], fmt.Sprint("and ", len(problems)-shown, " more"))
	}
	if len(problems) > 0 {
		return fault.Inputf("%s\nNothing was replaced. Move such files away, or choose another folder with --out", strings.Join(problems, "\n"))
	}
	return nil
}

// Write adds a file to the new set.
func (f *Folder) Write(name string, data []byte) error {
	if !fs.ValidPath(name) {
		return fmt.Errorf("%q is no name for a file in %s", name, f.root.Name())
	}
	staged := path.Join(f.staging, name)
	err := f.root.MkdirAll(path.Dir(staged), 0o777)
	if err == nil {
		err = f.root.WriteFile(staged, data, 0o666)
	}
	if err != nil {
		return fmt.Errorf("writing %s in %s: %w", name, f.root.Name(), err)
	}
	digest := sha256.Sum256(data)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.staged[name] = hex.EncodeToString(digest[:])
	return nil
}

// Read returns a file of the new set.
func (f *Folder) Read(name string) ([]byte, error) {
	if !fs.ValidPath(name) {
		return nil, fmt.Errorf("%q is no name for a file in %s", name, f.root.Name())
	}
	return f.root.ReadFile(path.Join(f.staging, name))
}

// Discard empties the new set.
func (f *Folder) Discard() { clear(f.staged) }

// Commit puts the new set, which was made from of, in the place of the present one. Of the latter,
// the files that keep accepts stay unless they are written anew; keep may be nil. If a file of the
// user's would be lost, it changes nothing.
func (f *Folder) Commit(of string, keep func(name string) bool) error {
	fresh := slices.Sorted(maps.Keys(f.staged))
	next, stale := record{Of: of}, []string(nil)
	for _, name := range fresh {
		next.Files = append(next.Files, entry{name, f.staged[name]})
	}
	for _, e := range f.held.Files {
		switch _, written := f.staged[e.Name]; {
		case written:
		case keep != nil && keep(e.Name):
			next.Files = append(next.Files, e)
		default:
			stale = append(stale, e.Name)
		}
	}
	if err := f.check(slices.Concat(fresh, stale)); err != nil {
		return err
	}
	if err := f.exchange(stale, fresh, next); err != nil {
		return fmt.Errorf("writing into %s: %w", f.root.Name(), err)
	}
	return nil
}

func (f *Folder) exchange(stale, fresh []string, next record) error {
	// Both sets are on record meanwhile, so that the next command can tidy up after a crash.
	if err := (record{Files: slices.Concat(f.held.Files, next.Files)}).write(f.root, f.recordName); err != nil {
		return err
	}
	for _, name := range stale {
		if err := f.root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		f.removeEmpty(path.Dir(name))
	}
	for _, name := range fresh {
		if err := f.root.MkdirAll(path.Dir(name), 0o777); err != nil {
			return err
		}
		if err := f.root.Rename(path.Join(f.staging, name), name); err != nil {
			return err
		}
	}
	return next.write(f.root, f.recordName)
}

// removeEmpty removes a folder and those above it, as far as they are empty. It leaves a link to one.
func (f *Folder) removeEmpty(dir string) {
	for ; dir != "."; dir = path.Dir(dir) {
		if info, err := f.root.Lstat(dir); err != nil || !info.IsDir() || f.root.Remove(dir) != nil {
			return
		}
	}
}
