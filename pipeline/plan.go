package pipeline

import (
	"cmp"
	"context"
	"log/slog"

	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/planner"
	"handoff/internal/pipeline/yamltree"
)

// PlanOptions says how a config becomes jobs.
type PlanOptions struct {
	// Device is auto, cpu or cuda. If it is empty, the config decides.
	Device string
	// HasGPU, if set, reports whether this machine will lend a GPU. The device auto is cuda if it
	// will, or if a CUDA worker is connected. Package workers has CheckGPUs to find out.
	HasGPU func(context.Context) bool
	// Log, if set, is told of slow work such as a download.
	Log *slog.Logger
}

// Summary describes a planned sweep.
type Summary struct {
	Name       string   `json:"name"`
	Points     int      `json:"points"` // of the grid and the cases
	Seeds      int      `json:"seeds"`
	Device     string   `json:"device"`          // "cpu" or "cuda"
	Precisions []string `json:"precisions"`      // those of the base models
	Notes      []string `json:"notes,omitempty"` // how files of predictions were read
	Warnings   []string `json:"warnings,omitempty"`
}

// Plan is what submitting a config would do. Its JSON form is what 'handoff plan --json' prints.
type Plan struct {
	Summary
	// Provisional says that files are missing, so that the keys will change once they are there.
	Provisional bool         `json:"provisional,omitzero"`
	Jobs        Counts       `json:"jobs"`
	List        []PlannedJob `json:"list"` // each after its inputs
}

// PlannedJob is one job of a Plan.
type PlannedJob struct {
	Key    string `json:"key"`
	Kind   string `json:"kind"`
	Label  string `json:"label"`
	Cached bool   `json:"cached"`
	// Differs says how a job that is not cached differs from the nearest one that is, if any is.
	Differs string `json:"differs,omitzero"`
}

// Submit checks a config against its data, uploads the data and records the sweep, whose ID it
// returns. A coordinator, or Advance, then has workers run it.
func (c *Client) Submit(ctx context.Context, config *Config, options PlanOptions) (string, Summary, error) {
	plan, summary, err := c.plan(ctx, config, options, false)
	if err != nil {
		return "", summary, err
	}
	id, err := c.cluster.Submit(ctx, plan.Graph)
	return id, summary, err
}

// Plan lists the jobs of a config and changes nothing. It works without the data too.
func (c *Client) Plan(ctx context.Context, config *Config, options PlanOptions) (*Plan, error) {
	planned, summary, err := c.plan(ctx, config, options, true)
	if err != nil {
		return nil, err
	}
	cached, err := c.cluster.Cached(ctx, planned.Graph)
	if err != nil {
		return nil, err
	}
	missing := map[string][]job.Node{}
	for _, n := range planned.Graph.Nodes {
		if !cached[n.Key] {
			missing[n.Job.Kind] = append(missing[n.Job.Kind], n)
		}
	}
	differs := map[string]map[string]string{}
	for kind, nodes := range missing {
		finished, err := c.cluster.FinishedJobs(ctx, kind)
		if err != nil {
			return nil, err
		}
		differs[kind] = planner.Explain(nodes, finished)
	}
	first := map[string]string{} // the label of the first job of each essence
	plan := &Plan{Summary: summary, Provisional: planned.Provisional, Jobs: Counts{Total: len(planned.Graph.Nodes)}}
	for _, n := range planned.Graph.Nodes {
		if twin := first[n.Essence]; twin == "" {
			first[n.Essence] = n.Label
		} else if n.Essence != "" && !cached[n.Key] {
			differs[n.Job.Kind][n.Key] = "takes the result of " + twin
		}
		plan.List = append(plan.List, PlannedJob{n.Key, n.Job.Kind, n.Label, cached[n.Key], differs[n.Job.Kind][n.Key]})
		if cached[n.Key] {
			plan.Jobs.Cached++
			plan.Jobs.Done++
		}
	}
	return plan, nil
}

func (c *Client) plan(ctx context.Context, config *Config, options PlanOptions, allowAbsent bool) (*planner.Plan, Summary, error) {
	sweep := config.sweep
	device, err := c.device(ctx, cmp.Or(options.Device, sweep.Device), options.HasGPU)
	if err != nil {
		return nil, Summary{}, err
	}
	plan, err := planner.New(ctx, sweep, planner.Options{Device: device, AllowAbsent: allowAbsent, Log: options.Log})
	if err != nil {
		return nil, Summary{}, err
	}
	return plan, Summary{sweep.Name, len(sweep.Points), len(sweep.Seeds), string(device), plan.Precisions, plan.Notes, plan.Warnings}, nil
}

func (c *Client) device(ctx context.Context, asked string, hasGPU func(context.Context) bool) (job.Device, error) {
	switch device := job.Device(asked); {
	case device == job.CPU || device == job.CUDA:
		return device, nil
	case asked != "auto":
		return "", fault.Inputf("%s", yamltree.Unknown("device", asked, []string{"auto", "cpu", "cuda"}))
	case hasGPU != nil && hasGPU(ctx):
		return job.CUDA, nil
	}
	if connected, err := c.cluster.HasWorker(ctx, job.CUDA); err != nil || connected {
		return job.CUDA, err
	}
	return job.CPU, nil
}
