package pipeline

import (
	"context"
	"encoding/json"

	"handoff/internal/results/pull"
	"handoff/internal/results/report"
)

// PullOptions says where a sweep's results go, and which of the large ones are wanted.
type PullOptions struct {
	// Out is the folder for the results. It must be named, and is made if it is not there. Results
	// that an earlier pull left in it are replaced. If any other file is in the way, the pull is refused.
	Out string
	// Weights adds models/POINT/seed-N/NAME.safetensors.
	Weights bool
	// Predictions adds predictions/POINT/seed-N/NAME.test.npy, and the labels beside them.
	Predictions bool
}

// Results is what a pull found. Its JSON form is the "results" of 'handoff pull --json'.
type Results struct {
	out    string
	pulled *pull.Pulled
}

// Pull writes a sweep's CSVs, figures, tables and report into a folder. It needs only the store. Of
// a sweep that is unfinished or has failed jobs, it writes what there is. A result that proves damaged
// is withdrawn and counts as missing, so submitting the config again computes it anew.
func (c *Client) Pull(ctx context.Context, sweep string, options PullOptions) (*Results, error) {
	pulled, err := pull.Pull(ctx, c.cluster.Ledger(), sweep, pull.Options(options))
	if err != nil {
		return nil, err
	}
	return &Results{out: options.Out, pulled: pulled}, nil
}

// ReportOptions says where a report goes, and how it differs from the sweeps' own `report:` sections.
type ReportOptions struct {
	// Out is the folder, as in PullOptions.
	Out string
	// Overrides are of the form report.key=value.
	Overrides []string
}

// Report draws the results of one sweep again, or of several side by side, and writes what Pull does. It
// needs only the store, and trains nothing.
func (c *Client) Report(ctx context.Context, sweeps []string, options ReportOptions) (*Results, error) {
	pulled, err := pull.Redraw(ctx, c.cluster.Ledger(), sweeps, options.Overrides, options.Out)
	if err != nil {
		return nil, err
	}
	return &Results{out: options.Out, pulled: pulled}, nil
}

// Missing describes the results that the sweep lacks. It is empty if the pull was complete.
func (r *Results) Missing() []string { return r.pulled.Missing }

// String returns the tables and the verdict of each sweep point, and what is missing, for a terminal.
func (r *Results) String() string { return r.pulled.Text() }

// MarshalJSON implements json.Marshaler.
func (r *Results) MarshalJSON() ([]byte, error) {
	points := make([]report.Findings, len(r.pulled.Points))
	for i, p := range r.pulled.Points {
		points[i] = p.Findings
	}
	return json.Marshal(struct {
		Out      string            `json:"out"`
		Complete bool              `json:"complete"`
		Missing  []string          `json:"missing"`
		Notes    []string          `json:"notes,omitempty"`
		Points   []report.Findings `json:"points"`
	}{r.out, len(r.Missing()) == 0, r.Missing(), r.pulled.Notes, points})
}
