// Package runner runs jobs in a child process of a worker. [ServeIfChild] is the child's side and
// [Process] the worker's.
//
// They exchange JSON lines over file descriptors 3 and 4, which leaves the child's standard output
// and error to its log. The child opens with a Hello, and exits when the worker's end closes.
package runner

import (
	"encoding/json"
	"io"
	"sync"
	"time"

	"handoff/internal/jobs/job"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

const (
	// protocol rises when a worker and a runner of different releases could misunderstand each other.
	protocol = 1
	// childVariable tells a runner that a worker started it.
	childVariable = "HANDOFF_RUNNER"
)

// Hello is what a runner says of itself.
type Hello struct {
	Protocol   int            `json:"protocol"`
	Kinds      map[string]int `json:"kinds"`
	Device     job.Device     `json:"device"`
	DeviceName string         `json:"device_name"`
	Release    string         `json:"release"`
}

// Assignment is one attempt at a job.
type Assignment struct {
	Store              string         `json:"store"`
	Cache              ledger.Cache   `json:"cache"`
	Key                string         `json:"key"`
	Attempt            int            `json:"attempt"`
	Job                job.Job        `json:"job"`
	CheckpointInterval time.Duration  `json:"checkpoint_interval"`
	Generations        map[string]int `json:"generations,omitempty"` // of the inputs that the coordinator saw, by key
	Workplace          *job.Workplace `json:"workplace,omitempty"`   // for a command alone
}

// Pulse says that a job has done something since the last one, or is waiting through no fault of its own.
type Pulse struct {
	Progress job.Progress `json:"progress"`
	Waiting  string       `json:"waiting,omitempty"`
	Stuck    string       `json:"stuck,omitempty"` // the store's error, once that has outlasted its timeout
}

// Reservation asks for device memory.
type Reservation struct {
	Bytes int64 `json:"bytes"`
	Total int64 `json:"total"` // what the device has
}

// Result is how an assignment ended. The worker commits it.
type Result struct {
	End         ledger.End              `json:"end"`
	Files       map[string]storage.Blob `json:"files,omitempty"`
	Consumed    map[string]string       `json:"consumed,omitempty"`
	Checkpoints bool                    `json:"checkpoints,omitempty"` // whether the job keeps any
}

// order is a message from the worker. One field is set.
type order struct {
	Run     *Assignment `json:"run,omitempty"`
	Threads int         `json:"threads,omitempty"`
	Stop    bool        `json:"stop,omitempty"`
	Granted *bool       `json:"granted,omitempty"`
}

// Report is a message from the runner. One field is set.
type Report struct {
	Hello   *Hello       `json:"hello,omitempty"`
	Pulse   *Pulse       `json:"pulse,omitempty"`
	Log     string       `json:"log,omitempty"`
	Reserve *Reservation `json:"reserve,omitempty"`
	Result  *Result      `json:"result,omitempty"`
}

// sender writes messages from any goroutine.
type sender[T any] struct {
	mu sync.Mutex
	to io.Writer
}

// send drops errors: a broken pipe means that the other side is gone, which reading from it shows.
func (s *sender[T]) send(message T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = json.NewEncoder(s.to).Encode(message)
}
