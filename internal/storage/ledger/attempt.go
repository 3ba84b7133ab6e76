package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"handoff/internal/storage"
)

// Outcome is how an attempt ended.
type Outcome string

// The outcomes. Only Failed and Crashed are held against a job.
const (
	Done     Outcome = "done"
	Returned Outcome = "returned" // handed back: the worker drained or could not use the store, or the sweep was cancelled
	Lost     Outcome = "lost"     // the worker's claim vanished
	BadInput Outcome = "bad-input"
	Crashed  Outcome = "crashed" // an error, a hang or a dead runner; another attempt may do better
	Failed   Outcome = "failed"  // an error that every attempt would repeat
)

// Attempt is one try at a job, paid for by one round of one sweep.
type Attempt struct {
	Key     string    `json:"key"`
	Number  int       `json:"number"` // counted from 1, over all sweeps
	Sweep   string    `json:"sweep"`
	Round   int       `json:"round"`
	Worker  string    `json:"worker,omitempty"` // empty if a coordinator voided the number
	Token   string    `json:"token"`
	Started time.Time `json:"started"`

	End *End `json:"-"` // nil while the attempt is open
}

// End closes an attempt.
type End struct {
	Outcome  Outcome   `json:"outcome"`
	Error    string    `json:"error,omitempty"`
	Inputs   []string  `json:"inputs,omitempty"`     // the keys that were, or may be, missing or damaged
	Saved    int       `json:"checkpoint,omitempty"` // for Lost: the step of the job's newest checkpoint
	Finished time.Time `json:"finished"`
}

// TakenBack is the end of an attempt whose worker could not use the store, for the reason why. It
// names the inputs, by their keys, to be looked up again: the worker may wait for one that is really gone.
func TakenBack(worker, why string, generations map[string]int) End {
	return End{
		Outcome: Returned, Error: fmt.Sprintf("worker %s cannot use the store: %s", worker, why),
		Inputs: slices.Sorted(maps.Keys(generations)),
	}
}

// The kinds of object that belong to an attempt.
const (
	startSuffix      = "start.json"
	endSuffix        = "end.json"
	logSuffix        = "log"
	checkpointSuffix = "checkpoint." // and the step
)

func attemptFolder(key string) string { return "attempts/" + key }

func attemptName(key string, number int, suffix string) string {
	return fmt.Sprintf("%s/%d.%s", attemptFolder(key), number, suffix)
}

// attemptObject is an object under attempts/, with its name taken apart.
type attemptObject struct {
	storage.Object
	key    string
	number int
	suffix string
}

func (l *Ledger) listAttempts(ctx context.Context, folder string) ([]attemptObject, error) {
	objects, err := fetch(ctx, l, l.store.List, folder)
	var parsed []attemptObject
	for _, object := range objects {
		key, file, _ := strings.Cut(strings.TrimPrefix(object.Name, "attempts/"), "/")
		digits, suffix, _ := strings.Cut(file, ".")
		if number, err := strconv.Atoi(digits); err == nil && isKey(key) {
			parsed = append(parsed, attemptObject{object, key, number, suffix})
		}
	}
	return parsed, err
}

// Begin records an attempt, and reports whether its number was still free. Only the caller that
// was told so may run it.
func (l *Ledger) Begin(ctx context.Context, a Attempt) (bool, error) {
	a.Token, a.Started = randomHex(8), time.Now().UTC()
	err := l.createOwn(ctx, attemptName(a.Key, a.Number, startSuffix), a)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	return err == nil, err
}

// Finish closes an attempt, unless it has been closed.
func (l *Ledger) Finish(ctx context.Context, key string, number int, end End) error {
	end.Finished = time.Now().UTC()
	return l.ensureJSON(ctx, attemptName(key, number, endSuffix), end)
}

// IsFinished reports whether an attempt has been closed.
func (l *Ledger) IsFinished(ctx context.Context, key string, number int) (bool, error) {
	_, err := fetch(ctx, l, l.store.Stat, attemptName(key, number, endSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Attempts returns a job's attempts, oldest first. A damaged record reads as a lost attempt of no sweep.
func (l *Ledger) Attempts(ctx context.Context, key string) ([]Attempt, error) {
	objects, err := l.listAttempts(ctx, attemptFolder(key))
	if err != nil {
		return nil, err
	}
	// An end takes its number even without a start, which gc may have deleted under a running job.
	ended := map[int]bool{}
	for _, object := range objects {
		if object.suffix == startSuffix || object.suffix == endSuffix {
			ended[object.number] = ended[object.number] || object.suffix == endSuffix
		}
	}
	var attempts []Attempt
	for _, number := range slices.Sorted(maps.Keys(ended)) {
		attempts = append(attempts, Attempt{Key: key, Number: number})
	}
	return attempts, Each(ctx, attempts, func(ctx context.Context, i int, named Attempt) error {
		a := &attempts[i]
		err := l.getJSON(ctx, attemptName(key, named.Number, startSuffix), a)
		a.Key, a.Number = key, named.Number
		if ended[a.Number] && (err == nil || isAnswer(err)) {
			a.End = &End{Outcome: Lost}
			err = l.getJSON(ctx, attemptName(key, a.Number, endSuffix), a.End)
		}
		if isAnswer(err) {
			return nil
		}
		return err
	})
}

// PutLog replaces an attempt's log with a longer one.
func (l *Ledger) PutLog(ctx context.Context, key string, number int, text []byte) error {
	return l.put(ctx, attemptName(key, number, logSuffix), text)
}

// Log returns an attempt's log, which is empty if it wrote none.
func (l *Ledger) Log(ctx context.Context, key string, number int) ([]byte, error) {
	text, err := fetch(ctx, l, l.store.Get, attemptName(key, number, logSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}
