package pull

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"handoff/internal/results/report"
	"handoff/internal/results/typeset"
)

// usage is the time that some jobs took on one kind of device.
type usage struct {
	what, device string
	jobs         int
	total        time.Duration
}

// addCompute adds the table of compute used. Only the manifests know the times, so no report job can make it.
func (p *puller) addCompute(summary *report.Summary) error {
	const others = "other jobs"
	models := map[string]string{} // by the key of a train job
	for _, point := range p.layout.Points {
		for _, run := range point.Runs {
			for _, m := range run.Models {
				models[m.Train] = cmp.Or(p.layout.Settings.Labels[m.Name], m.Name)
			}
		}
	}
	var trained, rest []*usage
	for _, n := range p.graph.Nodes {
		m, list := p.manifests[n.Key], &trained
		if m == nil || m.Started.IsZero() {
			continue
		}
		what := cmp.Or(models[n.Key], others)
		if models[n.Key] == "" {
			list = &rest
		}
		at := slices.IndexFunc(*list, func(u *usage) bool { return u.what == what && u.device == m.Device })
		if at < 0 {
			at, *list = len(*list), append(*list, &usage{what: what, device: m.Device})
		}
		(*list)[at].jobs++
		(*list)[at].total += max(m.Finished.Sub(m.Started), 0)
	}
	if trained == nil {
		return nil
	}
	table := report.Table{File: "compute", Table: typeset.Table{
		Caption: "Compute used: the time of each job's last attempt, whichever sweep first ran it",
		Header:  []string{"training of", "device", "jobs", "each", "in all"},
		Labels:  2,
	}}
	for _, u := range append(trained, rest...) {
		table.Rows = append(table.Rows, []typeset.Cell{
			{Text: u.what}, {Text: u.device}, {Text: strconv.Itoa(u.jobs)}, {Text: span(u.total / time.Duration(u.jobs))}, {Text: span(u.total)},
		})
	}
	summary.Across.Tables = append(summary.Across.Tables, table)
	for name, content := range table.Files(p.layout.Settings.Width) {
		data, err := content()
		if err == nil {
			err = p.out.Write(name, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func span(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%.1f min", d.Minutes())
	}
	return fmt.Sprintf("%.1f h", d.Hours())
}
