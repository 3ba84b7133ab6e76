package dashboard

import (
	"context"
	"net/http"
	"slices"

	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/queue"
	"handoff/internal/results/report"
	"handoff/internal/storage/ledger"
)

const (
	sweepsPerPage = 50
	pointsPerPage = 100
	// The most running jobs and failures on a sweep's first page. The list of jobs has them all.
	mostCurves   = 24
	mostFailures = 10
)

// fleet sums up the connected workers.
type fleet struct {
	Workers              []queue.Worker
	Slots, GPUs, Running int
	Problem              error // why they cannot be listed
}

func (d *dashboard) fleet(ctx context.Context) fleet {
	var f fleet
	f.Workers, f.Problem = d.cluster.Workers(ctx)
	for _, w := range f.Workers {
		f.Slots += w.Slots
		f.GPUs += w.GPUs
		f.Running += len(w.Running)
	}
	return f
}

func (d *dashboard) workersPage(r *http.Request) (page, error) {
	f := d.fleet(r.Context())
	return page{Title: "Workers", Refresh: refreshLive, Data: f}, f.Problem
}

type homeData struct {
	Sweeps  []sweepView
	Pager   pager
	Active  int
	Fleet   fleet
	Problem error // why some of the above is missing
}

// homePage lists the active sweeps and then the others, each newest first.
func (d *dashboard) homePage(r *http.Request) (page, error) {
	controls, err := d.controls(r.Context())
	if err != nil {
		return page{}, err
	}
	var active, others []ledger.Control
	for _, control := range slices.Backward(controls) {
		if control.Active() {
			active = append(active, control)
		} else {
			others = append(others, control)
		}
	}
	data := homeData{Active: len(active), Fleet: d.fleet(r.Context())}
	controls, data.Pager = paginate(r, slices.Concat(active, others), sweepsPerPage)
	if data.Problem = data.Fleet.Problem; data.Problem != nil {
		// With no queue, the store alone still tells of the sweeps that have ended.
		controls = slices.DeleteFunc(controls, func(c ledger.Control) bool { return !c.Ended || c.Cancelled })
	}
	data.Sweeps, err = d.views(r.Context(), controls)
	return page{Title: "Sweeps", Refresh: refreshLive, Data: data}, err
}

// runningJob is a running job and its losses so far.
type runningJob struct {
	queue.RunningJob
	Chart *chart
}

type sweepData struct {
	Sweep        sweepView
	Running      []runningJob
	MoreRunning  int
	Failures     []ledger.Failure
	MoreFailures int
	Report       *reportView // once the sweep is done
	Points       []report.PointSummary
	Pager        pager
}

func (d *dashboard) sweepPage(r *http.Request, sweep sweepView) (any, error) {
	counts := sweep.Jobs
	running := sweep.Running[:min(len(sweep.Running), mostCurves)]
	data := sweepData{
		Sweep:   sweep,
		Running: make([]runningJob, len(running)), MoreRunning: counts.Running - len(running),
		Failures: sweep.Failures[:min(len(sweep.Failures), mostFailures)],
	}
	data.MoreFailures = counts.Failed - len(data.Failures)
	err := ledger.Each(r.Context(), running, func(ctx context.Context, i int, j queue.RunningJob) error {
		points, err := d.cluster.Curve(ctx, j.Key)
		data.Running[i] = runningJob{j, newChart("step", points)}
		return err
	})
	if err == nil && sweep.State == coordinator.Done {
		data.Report, err = d.report(r.Context(), sweep)
	}
	if err == nil && data.Report != nil {
		data.Points, data.Pager = paginate(r, data.Report.Points, pointsPerPage)
	}
	return data, err
}

func (d *dashboard) configPage(r *http.Request, sweep sweepView) (any, error) {
	p, err := d.plan(r.Context(), sweep.ID)
	if err != nil {
		return nil, err
	}
	return p.Config, nil
}
