package coordinator

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"handoff/internal/cluster/queue"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
)

// mostFailuresShown keeps the status of a sweep that fails everywhere small.
const mostFailuresShown = 100

// State is where a sweep stands.
type State string

// The states of a sweep. The last three are final until a retry.
const (
	Uploading State = "uploading"
	Waiting   State = "waiting"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Final reports whether nothing more will run.
func (s State) Final() bool { return s == Done || s == Failed || s == Cancelled }

// Status is a sweep at one moment.
type Status struct {
	ID       string        `json:"id"`
	Name     string        `json:"name"`
	State    State         `json:"state"`
	Round    int           `json:"round"` // how often it has been retried
	Created  time.Time     `json:"created"`
	Finished time.Time     `json:"finished,omitzero"`
	Devices  []job.Device  `json:"devices,omitempty"` // the classes that its base models need
	Jobs     ledger.Counts `json:"jobs"`
	// Waiting says why jobs that could run do not.
	Waiting    string             `json:"waiting,omitempty"`
	ETASeconds float64            `json:"eta_seconds,omitempty"` // 0 if unknown
	Running    []queue.RunningJob `json:"running,omitempty"`
	Failures   []ledger.Failure   `json:"failures,omitempty"` // the first hundred
	// Demand counts the jobs that run or could, by "light", "cpu" and "cuda": the slots that the
	// sweep has use for. The queues' lengths do not tell, as they hold only a few tasks of each sweep.
	Demand map[string]int `json:"demand,omitempty"`
	// Warnings names the workers that could run its jobs, but are unwell.
	Warnings []string `json:"warnings,omitempty"`
}

// Job is one job of a sweep at one moment.
type Job struct {
	Key    string     `json:"key"`
	Label  string     `json:"label"`
	Kind   string     `json:"kind"`
	Device job.Device `json:"device,omitempty"`
	State  string     `json:"state"` // waiting (for an input), ready, running, done, failed or blocked
	Cached bool       `json:"cached,omitempty"`
	Error  string     `json:"error,omitempty"`
}

func newJob(n job.Node, state string) Job {
	return Job{Key: n.Key, Label: n.Label, Kind: n.Job.Kind, Device: n.Job.Device, State: state}
}

func newStatus(sweep ledger.Sweep, control ledger.Control) Status {
	return Status{ID: sweep.ID, Name: sweep.Name, Round: control.Round, Created: sweep.Created, Devices: sweep.Devices}
}

// Concluded returns the status of a sweep that has ended.
func Concluded(sweep ledger.Sweep, control ledger.Control, summary ledger.Summary) Status {
	s := newStatus(sweep, control)
	s.State, s.Jobs, s.Failures, s.Finished = Done, summary.Jobs, summary.Failures, summary.Finished
	if s.Jobs.Done < s.Jobs.Total {
		s.State = Failed
	}
	return s
}

// Derive works a sweep's status and jobs out from the store, with no coordinator, and changes nothing.
func Derive(ctx context.Context, l *ledger.Ledger, control ledger.Control, workers []queue.Worker) (Status, []Job, error) {
	t, err := load(ctx, l, control, false)
	if err != nil {
		return Status{}, nil, err
	}
	t.fleet = newFleet(workers, control.ID)
	t.adopt()
	status, blocked := t.status(), t.blocked()
	jobs := make([]Job, t.jobs)
	names := [...]string{waiting: "waiting", ready: "ready", queued: "ready", running: "running", done: "done", failed: "failed"}
	for i, n := range t.nodes[:t.jobs] {
		jobs[i] = newJob(n.Node, names[n.state])
		jobs[i].Cached, jobs[i].Error = n.cached && n.state == done, t.failures[i].Error
		if blocked[i] {
			jobs[i].State = "blocked"
		}
	}
	return status, jobs, nil
}

// DoneJobs returns the jobs of a sweep that has ended with all of them done. Like its status, they
// are as they were then: no result is looked up.
func DoneJobs(ctx context.Context, l *ledger.Ledger, id string) ([]Job, error) {
	g, err := l.Graph(ctx, id)
	if err != nil {
		return nil, err
	}
	cached, err := l.Cached(ctx, id)
	jobs := make([]Job, len(g.Nodes))
	for i, n := range g.Nodes {
		jobs[i] = newJob(n, "done")
		jobs[i].Cached = cached[i]
	}
	return jobs, err
}

// blocked returns the nodes that wait for a failed one.
func (t *tracker) blocked() map[int]bool {
	blocked := map[int]bool{}
	for frontier := slices.Collect(maps.Keys(t.failures)); len(frontier) > 0; frontier = frontier[1:] {
		for _, c := range t.nodes[frontier[0]].children {
			if !blocked[c] && t.nodes[c].state == waiting {
				blocked[c] = true
				frontier = append(frontier, c)
			}
		}
	}
	return blocked
}

func (t *tracker) status() Status {
	s, f := newStatus(t.sweep, t.control), t.fleet
	blocked := t.blocked()
	s.Jobs, s.Demand = ledger.Counts{Total: t.jobs, Blocked: len(blocked)}, map[string]int{}
	unstarted := map[workload]int{}
	for i := range t.jobs {
		switch n := &t.nodes[i]; n.state {
		case done:
			s.Jobs.Done++
			if n.cached {
				s.Jobs.Cached++
			}
		case failed:
			s.Jobs.Failed++
		case waiting:
			if !blocked[i] {
				unstarted[t.workload(i)]++
			}
		case running:
			s.Running = append(s.Running, t.runningJob(i))
			s.Demand[string(cmp.Or(n.Job.Device, "light"))]++
		case ready, queued:
			unstarted[t.workload(i)]++
			s.Demand[string(cmp.Or(n.Job.Device, "light"))]++
			if s.Waiting == "" {
				s.Waiting = f.lack(classOf(n.Job))
			}
		}
	}
	s.Jobs.Running = len(s.Running)
	for _, i := range slices.Sorted(maps.Keys(t.failures))[:min(len(t.failures), mostFailuresShown)] {
		s.Failures = append(s.Failures, t.failures[i])
	}
	s.State = t.state(s.Jobs)
	if s.State == Waiting && s.Waiting == "" && len(f.running) > 0 {
		s.Waiting = "the workers are busy with other sweeps"
	}
	if s.State.Final() {
		s.Waiting, s.Demand = "", nil
	} else {
		s.ETASeconds, s.Warnings = t.estimate(unstarted, s.Running), f.warnings
	}
	return s
}

func (t *tracker) state(jobs ledger.Counts) State {
	switch {
	case t.control.Cancelled:
		return Cancelled
	case !t.control.Ready:
		return Uploading
	case jobs.Done == jobs.Total:
		return Done
	case t.idle():
		return Failed
	case jobs.Running > 0:
		return Running
	}
	return Waiting
}

func (t *tracker) runningJob(i int) queue.RunningJob {
	running := t.fleet.running[t.attemptID(i)] // zero until its worker's next heartbeat
	running.AttemptID, running.Label, running.Kind = t.attemptID(i), t.nodes[i].Label, t.nodes[i].Job.Kind
	return running
}
