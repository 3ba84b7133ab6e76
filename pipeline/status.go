package pipeline

import (
	"time"

	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/queue"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
)

// State is where a sweep stands.
type State string

// The states of a sweep.
const (
	Uploading State = "uploading" // its data is on its way to the store
	Waiting   State = "waiting"   // no job runs just now
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed" // some jobs failed, and nothing else can run
	Cancelled State = "cancelled"
)

// Final reports whether nothing more will run until a retry: the state is Done, Failed or Cancelled.
func (s State) Final() bool { return coordinator.State(s).Final() }

// Status is a sweep at one moment. Its JSON form is what 'handoff wait --json' prints.
type Status struct {
	ID       string    `json:"id"`
	Name     string    `json:"name"`
	State    State     `json:"state"`
	Round    int       `json:"round"` // how often it has been retried
	Created  time.Time `json:"created"`
	Finished time.Time `json:"finished,omitzero"` // zero until it is done or has failed
	Devices  []string  `json:"devices,omitempty"` // "cpu" or "cuda", as its base models need
	Jobs     Counts    `json:"jobs"`
	// Waiting says why jobs that could run do not.
	Waiting    string       `json:"waiting,omitempty"`
	ETASeconds float64      `json:"eta_seconds,omitempty"` // 0 if unknown
	Running    []RunningJob `json:"running,omitempty"`
	Failures   []Failure    `json:"failures,omitempty"` // the first hundred
	// Demand counts the jobs that run or could, by "light", "cpu" and "cuda": the slots that the
	// sweep has use for. A light job trains no base model, and runs on any worker.
	Demand map[string]int `json:"demand,omitempty"`
	// Warnings names the workers that could run its jobs, but are unwell.
	Warnings []string `json:"warnings,omitempty"`
}

// Counts says how many of a sweep's jobs are in each state. Those in none are yet to start.
type Counts struct {
	Total   int `json:"total"`
	Cached  int `json:"cached"` // finished before the sweep began
	Running int `json:"running"`
	Done    int `json:"done"` // the cached ones included
	Failed  int `json:"failed"`
	Blocked int `json:"blocked"` // by a failed job that they depend on
}

// RunningJob is a job under way. The fields from Worker on are zero until its worker has reported them.
type RunningJob struct {
	Key             string    `json:"key"`
	Attempt         int       `json:"attempt"` // counted from 1, over all sweeps
	Label           string    `json:"label"`
	Kind            string    `json:"kind"`
	Worker          string    `json:"worker,omitempty"` // its ID
	Device          string    `json:"device,omitempty"` // such as "cpu" or "cuda:1"
	Started         time.Time `json:"started,omitzero"`
	Step            int       `json:"step"`
	Steps           int       `json:"steps"`
	Epoch           int       `json:"epoch,omitempty"` // counted from 1
	Epochs          int       `json:"epochs,omitempty"`
	Loss            float64   `json:"loss,omitempty"`
	ImagesPerSecond float64   `json:"images_per_second,omitempty"`
	ETASeconds      float64   `json:"eta_seconds,omitempty"`
	Waiting         string    `json:"waiting,omitempty"` // why it is held up, if it is
	Stuck           string    `json:"stuck,omitempty"`   // why its worker offers it to others, if it does
}

// Failure says why a sweep gave a job up.
type Failure struct {
	Key      string `json:"key"`
	Label    string `json:"label"`
	Error    string `json:"error"`
	Attempts int    `json:"attempts"`
	Log      string `json:"log,omitempty"` // the last lines of the last attempt
}

// Job is one job of a sweep at one moment.
type Job struct {
	Key    string `json:"key"`              // names its result, for package storage
	Label  string `json:"label"`            // for people, such as "train large seed=0"
	Kind   string `json:"kind"`             // such as "train" or "evaluate"
	Device string `json:"device,omitempty"` // "cpu" or "cuda"; empty for a light job
	State  string `json:"state"`            // waiting (for an input), ready, running, done, failed or blocked
	Cached bool   `json:"cached,omitempty"` // done before the sweep began
	Error  string `json:"error,omitempty"`
}

// The types above repeat internal ones, which can then change without breaking a user's program.

func newStatus(s coordinator.Status) Status {
	return Status{
		ID: s.ID, Name: s.Name, State: State(s.State), Round: s.Round, Created: s.Created, Finished: s.Finished,
		Jobs: Counts(s.Jobs), Waiting: s.Waiting, ETASeconds: s.ETASeconds, Demand: s.Demand, Warnings: s.Warnings,
		Devices:  convert(s.Devices, func(d job.Device) string { return string(d) }),
		Running:  convert(s.Running, newRunningJob),
		Failures: convert(s.Failures, func(f ledger.Failure) Failure { return Failure(f) }),
	}
}

func newRunningJob(r queue.RunningJob) RunningJob {
	return RunningJob{
		Key: r.Key, Attempt: r.Attempt, Label: r.Label, Kind: r.Kind, Worker: r.Worker, Device: r.Device, Started: r.Started,
		Step: r.Step, Steps: r.Steps, Epoch: r.Epoch, Epochs: r.Epochs, Loss: r.Loss, ImagesPerSecond: r.ImagesPerSecond,
		ETASeconds: r.ETASeconds, Waiting: r.Waiting, Stuck: r.Stuck,
	}
}

func newJob(j coordinator.Job) Job {
	return Job{Key: j.Key, Label: j.Label, Kind: j.Kind, Device: string(j.Device), State: j.State, Cached: j.Cached, Error: j.Error}
}

// convert keeps a nil slice nil, and an empty one empty.
func convert[From, To any](from []From, each func(From) To) []To {
	if from == nil {
		return nil
	}
	to := make([]To, len(from))
	for i, item := range from {
		to[i] = each(item)
	}
	return to
}
