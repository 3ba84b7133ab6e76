package pull

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"

	"handoff/internal/fault"
)

// folder is the folder of results. No name and no link leads out of it.
type folder struct{ root *os.Root }

func openFolder(dir string) (*folder, error) {
	if dir == "" {
		return nil, fault.Inputf("no folder is named for the results")
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fault.Inputf("making the folder for the results: %w", err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fault.Inputf("opening the folder for the results: %w", err)
	}
	return &folder{root}, nil
}

func (f *folder) close() { _ = f.root.Close() } // it holds no data

func temporaryName(dir string) string { return path.Join(dir, ".pull-"+rand.Text()) }

// write replaces a file whole, so that an interrupted pull leaves none cut short.
func (f *folder) write(name string, data []byte) error {
	temporary := temporaryName(path.Dir(name))
	err := f.root.MkdirAll(path.Dir(name), 0o777)
	if err == nil {
		err = f.root.WriteFile(temporary, data, 0o666)
	}
	if err == nil {
		err = f.root.Rename(temporary, name)
	}
	if err != nil {
		_ = f.root.Remove(temporary) // it may not be there
		return fmt.Errorf("writing %s in %s: %w", name, f.root.Name(), err)
	}
	return nil
}

// CheckFolder makes the folder for results, and checks that it can be written. A command calls it
// before it starts on hours of work.
func CheckFolder(dir string) error {
	f, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer f.close()
	probe := temporaryName(".")
	if err := f.root.WriteFile(probe, nil, 0o666); err != nil {
		return fault.Inputf("the folder for the results, %s, cannot be written: %w", dir, errors.Unwrap(err))
	}
	return f.root.Remove(probe)
}
