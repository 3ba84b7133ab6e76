package pull

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"runtime"
	"time"

	"handoff/internal/jobs/job"
	"handoff/internal/results/report"
	"handoff/internal/storage/ledger"
	"handoff/internal/version"
)

// configHeader tells a config that a pull wrote from the user's own.
const configHeader = "# The resolved config of a sweep. 'handoff run' on this file repeats it.\n"

// writeConfig never replaces the user's own config.yaml, which `--out .` would otherwise do.
func (p *puller) writeConfig(summary *report.Summary) error {
	name := "config.yaml"
	old, err := p.out.root.ReadFile(name)
	if !errors.Is(err, fs.ErrNotExist) && !bytes.HasPrefix(old, []byte(configHeader)) {
		name = "config.resolved.yaml"
		summary.Notes = append(summary.Notes, "the folder has a config.yaml of its own, so the resolved config is in "+name)
	}
	return p.out.write(name, []byte(configHeader+p.graph.Config))
}

// provenance is the content of provenance.json.
type provenance struct {
	Version  int          `json:"version"`
	Sweep    ledger.Sweep `json:"sweep"`
	Pulled   pulledBy     `json:"pulled"`
	Complete bool         `json:"complete"`
	Missing  []string     `json:"missing"`
	Uploads  []origin     `json:"uploads"`
	Jobs     []origin     `json:"jobs"`
}

type pulledBy struct {
	Time     time.Time `json:"time"`
	Release  string    `json:"release"`
	Go       string    `json:"go"`
	Platform string    `json:"platform"`
}

// origin says how one result came about.
type origin struct {
	Key   string  `json:"key"`
	Label string  `json:"label"`
	Job   job.Job `json:"job,omitzero"`
	Done  bool    `json:"done"`

	Digest   string    `json:"digest,omitzero"` // of the names and contents of its files
	Device   string    `json:"device,omitzero"`
	Release  string    `json:"release,omitzero"`
	Worker   string    `json:"worker,omitzero"`
	Attempt  int       `json:"attempt,omitzero"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	Seconds  float64   `json:"seconds,omitzero"` // of the attempt that finished
}

func (p *puller) origin(key, label string, j job.Job) origin {
	m := p.manifests[key]
	if m == nil {
		return origin{Key: key, Label: label, Job: j}
	}
	return origin{
		Key: key, Label: label, Job: j, Done: true,
		Digest: m.Digest(), Device: m.Device, Release: m.Release, Worker: m.Worker, Attempt: m.Attempt,
		Started: m.Started, Finished: m.Finished, Seconds: m.Finished.Sub(m.Started).Round(time.Millisecond).Seconds(),
	}
}

func (p *puller) writeProvenance(missing []string) error {
	record := provenance{
		Version: 1, Sweep: p.sweep, Complete: len(missing) == 0, Missing: missing, Uploads: []origin{},
		Pulled: pulledBy{Time: time.Now().UTC(), Release: version.String(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH},
	}
	for _, u := range p.graph.Uploads {
		record.Uploads = append(record.Uploads, p.origin(u.Key, u.Label, job.Job{}))
	}
	for _, n := range p.graph.Nodes {
		record.Jobs = append(record.Jobs, p.origin(n.Key, n.Label, n.Job))
	}
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	return p.out.write("provenance.json", append(data, '\n'))
}
