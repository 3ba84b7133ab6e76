package pull

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"time"

	"handoff/internal/jobs/command"
	"handoff/internal/jobs/job"
	"handoff/internal/results/report"
	"handoff/internal/storage/ledger"
	"handoff/internal/version"
)

const configHeader = "# The resolved config of a sweep. 'handoff run' on this file repeats it.\n"

func (p *puller) writeConfig(summary *report.Summary) error {
	if len(p.sweeps) > 1 {
		for i, sweep := range p.sweeps {
			if err := p.out.Write("config."+sweep.ID+".yaml", []byte(configHeader+p.configs[i])); err != nil {
				return err
			}
		}
		return nil
	}
	if p.configName != configFile {
		summary.Notes = append(summary.Notes, "the folder has a config.yaml of its own, so the resolved config is in "+p.configName)
	}
	return p.out.Write(p.configName, []byte(configHeader+p.configs[0]))
}

// provenance is the content of provenance.json.
type provenance struct {
	Version  int            `json:"version"`
	Sweep    ledger.Sweep   `json:"sweep"`
	Others   []ledger.Sweep `json:"other_sweeps,omitempty"` // of a report on several
	Pulled   pulledBy       `json:"pulled"`
	Complete bool           `json:"complete"`
	Missing  []string       `json:"missing"`
	Uploads  []origin       `json:"uploads"`
	Jobs     []origin       `json:"jobs"`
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

	Environment *command.Environment `json:"environment,omitzero"` // that a command ran in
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

func (p *puller) writeProvenance(ctx context.Context, missing []string) error {
	record := provenance{
		Version: 1, Sweep: p.sweeps[0], Others: p.sweeps[1:], Complete: len(missing) == 0, Missing: missing, Uploads: []origin{},
		Pulled: pulledBy{Time: time.Now().UTC(), Release: version.String(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH},
	}
	for _, u := range p.graph.Uploads {
		record.Uploads = append(record.Uploads, p.origin(u.Key, u.Label, job.Job{}))
	}
	for _, n := range p.graph.Nodes {
		o := p.origin(n.Key, n.Label, n.Job)
		if _, isCommand := n.Job.Device.CommandGPUs(); isCommand && o.Done {
			text, err := p.ledger.ReadFile(ctx, p.manifests[n.Key], command.EnvironmentFile)
			if err = cmp.Or(err, json.Unmarshal(text, &o.Environment)); err != nil {
				return fmt.Errorf("reading the environment of %s: %w", n.Label, err)
			}
		}
		record.Jobs = append(record.Jobs, o)
	}
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	return p.out.Write(provenanceFile, append(data, '\n'))
}
