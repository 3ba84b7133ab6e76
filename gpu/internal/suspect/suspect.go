// Package suspect remembers what has faulted on this host, so that it is not tried again. A fault
// spoils the process's use of the GPU, or ends the process, so the record is kept on disk.
package suspect

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"handoff/gpu/internal/diskcache"
)

// Records is the record of one setup, which all of a user's processes share.
type Records struct {
	Cache diskcache.Dir
	Setup string // the card and the software: what faults on one setup may work on another
	Log   *slog.Logger
}

// trial is a suspect, such as one of cuDNN's engines, and what it was run on.
type trial struct{ Setup, Suspect, Occasion string }

func (t trial) barKey() string   { return fmt.Sprintln("barred", t.Setup, t.Suspect) }
func (t trial) deathKey() string { return fmt.Sprintln("died", t.Setup, t.Suspect, t.Occasion) }

func (r Records) folder() string { return filepath.Join(string(r.Cache), "on-trial") }

// Barred reports whether a suspect has faulted before.
func (r Records) Barred(suspect string) bool {
	_, barred := r.Cache.Get(trial{Setup: r.Setup, Suspect: suspect}.barKey())
	return barred
}

// Try calls run, and bars the suspect if that fails and leaves the device unsound. Meanwhile a note
// on disk names the suspect, for Review to find should the process die.
func (r Records) Try(suspect, occasion string, run func() error, sound func() bool) error {
	t := trial{r.Setup, suspect, occasion}
	var err error
	if failure := r.note(t, func() { err = run() }); failure != nil {
		r.Log.Debug("cannot note what is on trial", "error", failure)
	}
	r.Cache.Delete(t.deathKey())
	if err == nil || sound() {
		return err
	}
	if failure := r.bar(t); failure != nil {
		return fmt.Errorf("%s faulted, and that cannot be recorded (%w): %w", suspect, failure, err)
	}
	return fmt.Errorf("%s faulted, and the next attempt will do without it: %w", suspect, err)
}

func (r Records) bar(t trial) error {
	if r.Cache == "" {
		return errors.New("there is no cache; set HANDOFF_CUDA_CACHE")
	}
	return r.Cache.Put(t.barKey(), []byte(t.Occasion))
}

// note calls run with the trial written to a file, which is locked for as long as this process
// lives. It calls run even if it fails.
func (r Records) note(t trial, run func()) error {
	if r.Cache == "" {
		run()
		return nil
	}
	lock := flock.New(filepath.Join(r.folder(), rand.Text()))
	defer lock.Close()
	text, _ := json.Marshal(t) // strings always encode
	err := errors.Join(os.MkdirAll(r.folder(), 0o700), lock.Lock())
	if err == nil {
		err = os.WriteFile(lock.Path(), text, 0o600)
	}
	run()
	return errors.Join(err, os.Remove(lock.Path()))
}

// Review reads the notes of processes that have died. A process may be killed at any moment through
// no fault of what it was trying, so it takes two deaths in a row on one occasion to bar a suspect.
func (r Records) Review() {
	if r.Cache == "" {
		return
	}
	files, _ := os.ReadDir(r.folder()) // without the folder there are no notes
	deaths := map[trial]bool{}         // jobs that were killed together count once
	for _, file := range files {
		if t, ok := takeNote(filepath.Join(r.folder(), file.Name())); ok {
			deaths[t] = true
		}
	}
	for t := range deaths {
		var err error
		if _, again := r.Cache.Get(t.deathKey()); again {
			r.Log.Warn("two processes died while trying this, so it will not be used", "suspect", t.Suspect, "on", t.Occasion)
			err = r.bar(t)
		} else {
			err = r.Cache.Put(t.deathKey(), nil)
		}
		if err != nil {
			r.Log.Warn("cannot record what a process died of", "suspect", t.Suspect, "error", err)
		}
	}
}

// takeNote reads and removes a note, if its process has died.
func takeNote(path string) (t trial, ok bool) {
	lock := flock.New(path, flock.SetFlag(os.O_RDWR))
	defer lock.Close()
	if dead, _ := lock.TryLock(); !dead { // without a lock, nothing can be told
		return t, false
	}
	text, err := os.ReadFile(path)
	return t, err == nil && json.Unmarshal(text, &t) == nil && os.Remove(path) == nil
}
