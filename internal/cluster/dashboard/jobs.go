package dashboard

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/queue"
	"handoff/internal/deferral/stage"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
)

const (
	jobsPerPage = 100
	// What a job's page shows at most. A report has thousands of inputs and files, and a long spec.
	mostListed    = 50
	mostTextBytes = 32 << 10
)

// withdrawn is the state of a job, or of a sweep's report, whose result proved damaged after the sweep had ended.
const withdrawn = "withdrawn"

type jobRow struct {
	coordinator.Job
	Running *queue.RunningJob
	Why     string // of a job that does not run, and has no error
}

func (s sweepView) row(j coordinator.Job) jobRow {
	row := jobRow{Job: j}
	// The list of jobs may be older than the status.
	if i := slices.IndexFunc(s.Running, func(r queue.RunningJob) bool { return r.Key == j.Key }); i >= 0 && j.State != "done" {
		row.State, row.Running = "running", &s.Running[i]
	}
	if j.Key == s.withdrawn {
		row.State, row.Cached = withdrawn, false
	}
	row.Why = s.why(row.Job)
	return row
}

func (s sweepView) why(j coordinator.Job) string {
	unstarted := j.State == "ready" || j.State == "waiting"
	_, isCommand := j.Device.CommandGPUs()
	switch {
	case j.State == withdrawn:
		return "its result was damaged or has gone; 'handoff retry " + s.ID + "' computes it anew"
	case j.Cached:
		return "cached: it had finished before this sweep began"
	case j.State == "blocked":
		return "needs an input that failed"
	case unstarted && s.State == coordinator.Cancelled:
		return "will not run, as the sweep was cancelled"
	case unstarted && s.State == coordinator.Uploading:
		return "needs the sweep's data to be uploaded"
	case j.State == "waiting":
		return "needs an input that has not finished"
	case j.State == "ready" && isCommand:
		return "needs a worker with --allow-commands and room for it"
	case j.State == "ready" && j.Device == job.CUDA:
		return "needs a worker with a free GPU slot"
	case j.State == "ready":
		return "needs a worker with a free CPU slot"
	}
	return ""
}

type stateCount struct {
	State string
	Count int
}

type jobsData struct {
	Sweep        sweepView
	Query, State string
	Kind         string
	Kinds        []string     // of all the sweep's jobs
	Matches      int          // of Query and Kind, in any state
	States       []stateCount // of those
	Rows         []jobRow
	Pager        pager
}

func (d *dashboard) jobsPage(r *http.Request, sweep sweepView) (any, error) {
	jobs, err := d.jobs(r.Context(), sweep)
	if err != nil {
		return nil, err
	}
	data := jobsData{Sweep: sweep, Query: r.FormValue("q"), State: r.FormValue("state"), Kind: r.FormValue("kind")}
	for _, j := range jobs {
		if !slices.Contains(data.Kinds, j.Kind) {
			data.Kinds = append(data.Kinds, j.Kind)
		}
	}
	counts := map[string]int{}
	var rows []jobRow
	for _, j := range search(jobs, data.Query) {
		if data.Kind != "" && data.Kind != j.Kind {
			continue
		}
		row := sweep.row(j)
		data.Matches++
		counts[row.State]++
		if data.State == "" || data.State == row.State {
			rows = append(rows, row)
		}
	}
	for _, state := range []string{"running", "ready", "waiting", "done", "failed", "blocked"} {
		data.States = append(data.States, stateCount{state, counts[state]})
	}
	if counts[withdrawn] > 0 {
		data.States = append(data.States, stateCount{withdrawn, counts[withdrawn]})
	}
	data.Rows, data.Pager = paginate(r, rows, jobsPerPage)
	return data, nil
}

// link is an entry of a list. Without a path it is plain text.
type link struct{ Text, Path, Note string }

// linkList is the start of a list.
type linkList struct {
	Links []link
	More  int
}

func listOf(names []string, describe func(string) link) linkList {
	list := linkList{More: max(len(names)-mostListed, 0)}
	for _, name := range names[:len(names)-list.More] {
		list.Links = append(list.Links, describe(name))
	}
	return list
}

type jobData struct {
	jobRow
	Path          string
	Result        *ledger.Manifest
	Chart         *chart
	Attempts      []attemptView // newest first
	Spec          string
	Inputs, Files linkList
}

func (d *dashboard) jobPage(r *http.Request, sweep sweepView) (any, error) {
	ctx, key := r.Context(), r.PathValue("key")
	p, err := d.plan(ctx, sweep.ID)
	if err != nil {
		return nil, err
	}
	node, err := p.node(key)
	if err != nil {
		return nil, err
	}
	jobs, err := d.jobs(ctx, sweep)
	if err != nil {
		return nil, err
	}
	data := jobData{jobRow: sweep.row(jobs[p.positions[key]]), Path: sweep.JobPath(key), Spec: indent(node.Job.Spec)}
	data.Inputs = listOf(slices.Sorted(maps.Keys(node.Job.Inputs)), func(name string) link {
		input, err := p.node(node.Job.Inputs[name])
		if err != nil {
			return link{Text: "uploaded data", Note: name}
		}
		return link{Text: input.Label, Path: sweep.JobPath(input.Key), Note: strings.TrimSuffix(name, input.Key)}
	})
	if data.Result, err = d.result(ctx, key); err != nil {
		return nil, err
	}
	if data.Result != nil {
		data.State, data.Running, data.Error = "done", nil, ""
		data.Files = filesOf(data.Result, data.Path, data.Result.Names())
	} else if data.State == "done" {
		data.State, data.Cached = withdrawn, false
	}
	data.Why = sweep.why(data.Job)
	if data.Attempts, err = d.attempts(ctx, sweep, data); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(data.Attempts, func(a attemptView) bool { return a.Sweep == sweep.ID && a.Outcome == ledger.Done }) {
		data.Cached, data.Why = false, sweep.why(coordinator.Job{State: data.State}) // it was withdrawn, and a retry computed it anew
	}
	data.Chart, err = d.losses(ctx, key, data.Result)
	return data, err
}

// losses prefers a finished job's history, which is kept for good and spans all its attempts.
func (d *dashboard) losses(ctx context.Context, key string, result *ledger.Manifest) (*chart, error) {
	if result == nil {
		points, err := d.cluster.Curve(ctx, key)
		return newChart("step", points), err
	}
	if _, ok := result.Files[stage.HistoryFile]; !ok {
		return nil, nil
	}
	data, err := d.ledger.ReadFile(ctx, result, stage.HistoryFile)
	if err != nil {
		return nil, err
	}
	var history stage.History
	if err := json.Unmarshal(data, &history); err != nil {
		return nil, fmt.Errorf("reading the job's %s: %w", stage.HistoryFile, err)
	}
	points := make([]queue.Point, len(history.Epochs))
	for i, epoch := range history.Epochs {
		points[i] = queue.Point{Step: i + 1, Loss: epoch.Loss}
	}
	return newChart("epoch", points), nil
}

func indent(spec json.RawMessage) string {
	var text bytes.Buffer
	_ = json.Indent(&text, spec, "", "  ") // it was decoded as JSON
	if text.Len() > mostTextBytes {
		text.Truncate(mostTextBytes)
		text.WriteString("\n…")
	}
	return strings.ToValidUTF8(text.String(), "")
}
