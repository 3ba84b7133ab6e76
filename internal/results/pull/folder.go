package pull

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/destination"
	"handoff/internal/results/report"
)

// The files and folders that a pull adds to those of the report.
const (
	pageFile          = "report.html"
	provenanceFile    = "provenance.json"
	configFile        = "config.yaml"
	otherConfigFile   = "config.resolved.yaml"
	modelsFolder      = "models"
	predictionsFolder = "predictions"
)

// openFolder opens the folder of results, and returns the name that the resolved config gets in it.
// People edit config.yaml, and keep their own where `--out .` writes, so that one is never in the way.
func openFolder(ctx context.Context, dir string) (out *destination.Folder, configName string, err error) {
	if out, err = destination.OpenFolder(ctx, dir, "results"); err != nil {
		return nil, "", err
	}
	if !out.Owns(provenanceFile) {
		if of, names := recognize(out.FS()); names != nil {
			out.Adopt(of, names)
		}
	}
	if out.Free(configFile) {
		return out, configFile, nil
	}
	out.Disown(configFile)
	return out, otherConfigFile, nil
}

// CheckFolder makes the folder for results, and checks that it can be written and that none of the
// user's files is known to be in the way. A command calls it before it starts on hours of work.
func CheckFolder(ctx context.Context, options Options) error {
	out, configName, err := openFolder(ctx, options.Out)
	if err != nil {
		return err
	}
	defer out.Close()
	// What the report of no results holds, every report holds.
	always := &nameList{names: []string{pageFile, provenanceFile, configName, "figures/", "tables/"}}
	if err := report.Build(ctx, layout.ReportSpec{}, nil, always, func(job.Progress) {}); err != nil {
		return err
	}
	if options.Weights {
		always.names = append(always.names, modelsFolder+"/")
	}
	if options.Predictions {
		always.names = append(always.names, predictionsFolder+"/")
	}
	return out.Check(always.names...)
}

// nameList is the job.Outputs that only notes the names of a report's files.
type nameList struct {
	mu    sync.Mutex
	names []string
}

// Write implements job.Outputs.
func (l *nameList) Write(_ context.Context, name string, _ []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if name != report.SummaryFile {
		l.names = append(l.names, name)
	}
	return nil
}

// Stream implements job.Outputs.
func (l *nameList) Stream(ctx context.Context, name string, _ func(io.Writer) error) error {
	return l.Write(ctx, name, nil)
}

// keeper returns which files of an earlier pull stay: the weights and predictions of this same sweep,
// which need not be asked for each time, and those that this sweep has for its input.
func (p *puller) keeper(summary *report.Summary) func(name string) bool {
	of, held := p.out.Held()
	dir, _ := filepath.Abs(p.options.Out) // at worst it is empty, and more is kept
	target, _ := filepath.EvalSymlinks(dir)
	var kept []string
	for _, folder := range []string{modelsFolder + "/", predictionsFolder + "/"} {
		switch {
		case !slices.ContainsFunc(held, func(name string) bool { return strings.HasPrefix(name, folder) }):
		case of == p.layout.Report:
			kept = append(kept, folder)
		case strings.Contains(p.graph.Config, dir+"/"+folder), strings.Contains(p.graph.Config, target+"/"+folder):
			kept = append(kept, folder)
			summary.Notes = append(summary.Notes, "an earlier sweep's files stay in "+folder+", because this sweep reads from there")
		default:
			summary.Notes = append(summary.Notes, "an earlier sweep's files were removed from "+folder+"; pulling that sweep fetches them again")
		}
	}
	return func(name string) bool {
		return slices.ContainsFunc(kept, func(folder string) bool { return strings.HasPrefix(name, folder) })
	}
}
