package dashboard

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"handoff/internal/cluster"
	"handoff/internal/cluster/coordinator"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/report"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

// How long a reading is good for.
const (
	lifeChanging = time.Second
	lifeSettled  = 5 * time.Minute
	lifeFixed    = 24 * time.Hour
)

// source reads a cluster. What it remembers of a sweep is filed under the sweep's control, so an
// end, a cancellation or a retry shows at once.
type source struct {
	cluster *cluster.Cluster
	ledger  *ledger.Ledger

	listing   memo[struct{}, []ledger.Control]
	statuses  memo[ledger.Control, coordinator.Status]
	jobLists  memo[ledger.Control, []coordinator.Job]
	plans     memo[string, *plan]
	reports   memo[string, string] // each sweep's report job, which outlives its large plan
	results   memo[string, *ledger.Manifest]
	summaries memo[storage.Blob, *report.Summary]
}

func newSource(c *cluster.Cluster) *source { return &source{cluster: c, ledger: c.Ledger().ReadOnly()} }

// shared loads through a memo. Others may be waiting for the load, so it outlives its request.
func shared[K comparable, V any](ctx context.Context, m *memo[K, V], key K, life time.Duration, load func(context.Context) (V, error)) (V, error) {
	return m.get(key, life, func() (V, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pageTimeout)
		defer cancel()
		return load(ctx)
	})
}

// sweepView is a sweep's status, and the control that it was read under.
type sweepView struct {
	coordinator.Status
	control ledger.Control
	// withdrawn is the key of the report job, if the sweep ended with a report that is no longer there.
	withdrawn string
}

// Withdrawn reports whether the sweep ended with a report that is no longer there.
func (s sweepView) Withdrawn() bool { return s.withdrawn != "" }

// Shown returns the state that pages give.
func (s sweepView) Shown() string {
	if s.Withdrawn() {
		return withdrawn
	}
	return string(s.State)
}

// Path returns where the sweep's pages are.
func (s sweepView) Path() string { return "/sweeps/" + s.ID }

// JobPath returns where one of its jobs is.
func (s sweepView) JobPath(key string) string { return s.Path() + "/jobs/" + key }

// Unstarted counts the jobs that may yet run.
func (s sweepView) Unstarted() int {
	return s.Jobs.Total - s.Jobs.Done - s.Jobs.Running - s.Jobs.Failed - s.Jobs.Blocked
}

func lifeOf(control ledger.Control) time.Duration {
	switch {
	case control.Ended:
		return lifeSettled
	case control.Cancelled: // its jobs take a moment to stop
		return refreshSettled
	}
	return lifeChanging
}

// controls lists the sweeps, oldest first. The caller must not change the list.
func (s *source) controls(ctx context.Context) ([]ledger.Control, error) {
	return shared(ctx, &s.listing, struct{}{}, lifeChanging, s.ledger.Controls)
}

func (s *source) sweep(ctx context.Context, idOrName string) (sweepView, error) {
	record, err := s.ledger.FindSweep(ctx, idOrName)
	if err != nil {
		return sweepView{}, err
	}
	control, err := s.ledger.Control(ctx, record.ID)
	if err != nil {
		return sweepView{}, err
	}
	return s.view(ctx, control)
}

func (s *source) view(ctx context.Context, control ledger.Control) (sweepView, error) {
	status, err := shared(ctx, &s.statuses, control, lifeOf(control), func(ctx context.Context) (coordinator.Status, error) {
		return s.cluster.Status(ctx, control.ID)
	})
	view := sweepView{Status: status, control: control}
	if err != nil || status.State != coordinator.Done {
		return view, err
	}
	key, err := shared(ctx, &s.reports, control.ID, lifeFixed, func(ctx context.Context) (string, error) {
		g, err := s.ledger.Graph(ctx, control.ID)
		return newPlan(g).report, err
	})
	if err != nil || key == "" {
		return view, err
	}
	if m, err := s.result(ctx, key); m == nil && (err == nil || errors.Is(err, storage.ErrDamaged)) {
		view.withdrawn = key
		view.Jobs.Done--
		view.Jobs.Cached = min(view.Jobs.Cached, view.Jobs.Done)
	}
	return view, nil
}

// views leaves out the sweeps that have just been removed, and shows a damaged one as failed.
func (s *source) views(ctx context.Context, controls []ledger.Control) ([]sweepView, error) {
	views := make([]sweepView, len(controls))
	err := ledger.Each(ctx, controls, func(ctx context.Context, i int, control ledger.Control) error {
		view, err := s.view(ctx, control)
		switch {
		case err == nil:
			views[i] = view
		case errors.Is(err, storage.ErrDamaged):
			views[i].Status = coordinator.Status{ID: control.ID, Name: control.ID, State: coordinator.Failed, Waiting: err.Error()}
		case !isMissing(err):
			return err
		}
		return nil
	})
	return slices.DeleteFunc(views, func(v sweepView) bool { return v.ID == "" }), err
}

// jobs lists a sweep's jobs. The caller must not change the list.
func (s *source) jobs(ctx context.Context, sweep sweepView) ([]coordinator.Job, error) {
	return shared(ctx, &s.jobLists, sweep.control, lifeOf(sweep.control), func(ctx context.Context) ([]coordinator.Job, error) {
		_, jobs, err := s.cluster.Jobs(ctx, sweep.ID)
		return jobs, err
	})
}

// result returns a job's manifest, or nil if the job has not finished.
func (s *source) result(ctx context.Context, key string) (*ledger.Manifest, error) {
	m, err := shared(ctx, &s.results, key, lifeChanging, func(ctx context.Context) (*ledger.Manifest, error) {
		return s.ledger.Result(ctx, key)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return m, err
}

// plan is a sweep's graph, which never changes.
type plan struct {
	job.Graph
	positions map[string]int // of the nodes, by key
	report    string         // the report job's key, if there is one
}

func (s *source) plan(ctx context.Context, id string) (*plan, error) {
	return shared(ctx, &s.plans, id, lifeSettled, func(ctx context.Context) (*plan, error) {
		g, err := s.ledger.Graph(ctx, id)
		return newPlan(g), err
	})
}

func newPlan(g job.Graph) *plan {
	p := &plan{Graph: g, positions: make(map[string]int, len(g.Nodes))}
	for i, node := range g.Nodes {
		p.positions[node.Key] = i
	}
	// A newer release's layout must not hide the jobs and their logs.
	if l, err := layout.Decode(g.Layout); err == nil {
		if _, planned := p.positions[l.Report]; planned {
			p.report = l.Report
		}
	}
	return p
}

func (p *plan) node(key string) (job.Node, error) {
	i, ok := p.positions[key]
	if !ok {
		return job.Node{}, notFound("the sweep has no such job")
	}
	return p.Nodes[i], nil
}
