package queue

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"handoff/internal/jobs/job"
)

const (
	statusLife = 5 * time.Second
	curveLife  = time.Hour
)

// Worker is what a worker says of itself.
type Worker struct {
	ID       string       `json:"id"`
	Release  string       `json:"release"`
	Started  time.Time    `json:"started"`
	Devices  []string     `json:"devices"`
	Slots    int          `json:"slots"` // for the CPU
	GPUs     int          `json:"gpus"`
	Pools    []Pool       `json:"pools"` // none while it drains
	Running  []RunningJob `json:"running"`
	Counters Counters     `json:"counters"`
	Problem  string       `json:"problem,omitempty"` // why it takes no jobs: it cannot use the store
	// Dropping is the error that kept its latest task from running, if one did.
	Dropping string `json:"dropping,omitempty"`
}

// Warning says what is wrong with the worker, if anything.
func (w Worker) Warning() string {
	switch {
	case w.Problem != "":
		return "worker " + w.ID + " cannot use the store, and takes no jobs: " + w.Problem
	case w.Dropping != "":
		return "worker " + w.ID + " drops the tasks that it is given: " + w.Dropping
	}
	return ""
}

// Takes reports whether the worker has slots for a sweep's jobs on a class of device.
func (w Worker) Takes(sweep string, device job.Device) bool {
	return slices.ContainsFunc(w.Pools, func(p Pool) bool { return p.Device == device && p.Serves(sweep) })
}

// Counters sums up a worker's attempts since it started.
type Counters struct {
	Outcomes    map[string]int `json:"outcomes"`         // attempts that have ended, by ledger.Outcome
	BusySeconds float64        `json:"busy_seconds"`     // the time that those took
	Errors      map[string]int `json:"errors,omitempty"` // tasks that were dropped, by the step that failed: decode, claim or begin
}

// RunningJob is an attempt under way.
type RunningJob struct {
	AttemptID
	Label   string    `json:"label"`
	Kind    string    `json:"kind"`
	Worker  string    `json:"worker,omitempty"`
	Device  string    `json:"device,omitempty"` // such as "cpu" or "cuda:1"
	Started time.Time `json:"started,omitzero"`
	job.Progress
	ETASeconds float64 `json:"eta_seconds,omitempty"`
	Waiting    string  `json:"waiting,omitempty"`
	Stuck      string  `json:"stuck,omitempty"` // why its worker offers to give it up
}

// Point is the training loss at one step.
type Point struct {
	Step int     `json:"step"`
	Loss float64 `json:"loss"`
}

// Register lists a worker for some time.
func (q *Queue) Register(ctx context.Context, w Worker, life time.Duration) error {
	if err := q.setJSON(ctx, q.name("worker", w.ID), w, life); err != nil {
		return err
	}
	return q.redis.SAdd(ctx, q.name("workers"), w.ID).Err()
}

// Deregister takes a worker off the list.
func (q *Queue) Deregister(ctx context.Context, id string) error {
	return q.redis.Del(ctx, q.name("worker", id)).Err()
}

// Workers lists the connected workers, by ID.
func (q *Queue) Workers(ctx context.Context) ([]Worker, error) {
	ids, err := q.redis.SMembers(ctx, q.name("workers")).Result()
	if len(ids) == 0 {
		return nil, err
	}
	slices.Sort(ids)
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = q.name("worker", id)
	}
	records, err := q.redis.MGet(ctx, names...).Result()
	var workers []Worker
	for i, record := range records {
		var w Worker
		if text, ok := record.(string); ok && json.Unmarshal([]byte(text), &w) == nil {
			workers = append(workers, w)
		} else {
			_ = q.redis.SRem(ctx, q.name("workers"), ids[i]) // one that is alive adds itself again
		}
	}
	return workers, err
}

// PutCurve keeps a job's recent losses for an hour.
func (q *Queue) PutCurve(ctx context.Context, key string, points []Point) error {
	return q.setJSON(ctx, q.name("curve", key), points, curveLife)
}

// Curve returns a job's recent losses.
func (q *Queue) Curve(ctx context.Context, key string) (points []Point, err error) {
	_, err = q.getJSON(ctx, q.name("curve", key), &points)
	return points, err
}

// PutStatus keeps a coordinator's view of a sweep for a few seconds.
func (q *Queue) PutStatus(ctx context.Context, sweep string, status any) error {
	return q.setJSON(ctx, q.name("status", sweep), status, statusLife)
}

// Status reads what PutStatus was given, if a coordinator is advancing the sweep.
func (q *Queue) Status(ctx context.Context, sweep string, into any) (found bool, err error) {
	return q.getJSON(ctx, q.name("status", sweep), into)
}

// PutProblem keeps, for a few seconds, why a coordinator cannot do its work.
func (q *Queue) PutProblem(ctx context.Context, problem string) error {
	return q.setJSON(ctx, q.name("problem"), problem, statusLife)
}

// Problem reads what PutProblem was last given, if anything.
func (q *Queue) Problem(ctx context.Context) (problem string, err error) {
	_, err = q.getJSON(ctx, q.name("problem"), &problem)
	return problem, err
}
