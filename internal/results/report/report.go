// Package report turns the evaluations of a sweep into what a paper needs: CSVs, a verdict, tables,
// figures and one page that holds them all.
package report

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/figure"
)

// maxIllustrated is how many points get figures and tables of their own, and how many figures span
// points. The CSVs and the verdicts cover all points.
const maxIllustrated = 60

// sweep holds what has finished of all points.
type sweep struct {
	keys   []string
	points []*point
	look   *look
}

// Options is what a report takes that a report job has no use for.
type Options struct {
	Font *figure.Font
	// Strict lists the keys of the settings that are refused if the results cannot follow them.
	Strict []string
}

// Build writes the CSVs, tables, figures and SummaryFile of a sweep. Each input is named by its
// key. Inputs without files have not finished, and the summary lists what is missing without them.
func Build(ctx context.Context, spec layout.ReportSpec, in job.Inputs, out job.Outputs, progress func(job.Progress)) error {
	return Options{}.Build(ctx, spec, in, out, progress)
}

// Build is the function Build with options.
func (o Options) Build(ctx context.Context, spec layout.ReportSpec, in job.Inputs, out job.Outputs, progress func(job.Progress)) error {
	s, err := load(ctx, spec, in, progress)
	if err != nil {
		return err
	}
	s.look.font = o.Font
	notes, err := s.checkSettings(o.Strict)
	if err != nil {
		return err
	}
	summary := s.summary()
	summary.Notes = slices.Concat(summary.Notes, notes, s.lookNotes(summary))

	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	files := s.files(summary)
	var mu sync.Mutex // guards done and the calls of progress
	done := job.Progress{Step: len(files), Steps: 2 * len(files)}
	group.Go(func() error {
		for name, sheet := range s.sheets() {
			if err := out.Write(groupCtx, name, sheet.Bytes()); err != nil {
				return err
			}
		}
		return nil
	})
	for name, content := range files {
		group.Go(func() error {
			if err := groupCtx.Err(); err != nil {
				return err
			}
			data, err := content()
			if err != nil {
				return fmt.Errorf("making %s: %w", name, err)
			}
			mu.Lock()
			done.Step++
			progress(done)
			mu.Unlock()
			return out.Write(groupCtx, name, data)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return job.WriteJSON(ctx, out, SummaryFile, summary)
}

// files returns a way to make each table and figure.
func (s *sweep) files(summary *Summary) map[string]func() ([]byte, error) {
	files := map[string]func() ([]byte, error){}
	for _, section := range summary.sections() {
		for _, t := range section.Tables {
			maps.Copy(files, t.Files(s.look.Width))
		}
		for _, f := range section.Figures {
			files[f.path("csv")] = func() ([]byte, error) { return f.plot.CSV(), nil }
			for _, format := range figure.Formats() {
				files[f.path(format)] = func() ([]byte, error) { return f.plot.Render(format) }
			}
		}
	}
	return files
}

func (f Figure) path(format string) string { return "figures/" + f.File + "." + format }

func (s *sweep) summary() *Summary {
	summary := &Summary{Version: summaryVersion, Missing: []string{}, Tally: s.tally(), Corrections: s.corrections()}
	planned := make([]layout.Point, len(s.points))
	for i, p := range s.points {
		planned[i] = p.Point
	}
	var panels []placed
	for i, name := range layout.PointNames(planned) {
		p := s.points[i]
		findings := Findings{
			Point: name, Label: p.Label, Values: map[string]string{}, Verdicts: p.compared, Advice: p.advise(), Summary: p.metrics,
			OperatingPoints: p.operatingPoints(), Notes: append(p.notes, p.unmetTargets()...),
		}
		for k, key := range s.keys {
			findings.Values[key] = p.Values[k]
		}
		point := PointSummary{Findings: findings, Title: p.title}
		if i < maxIllustrated {
			figures := p.figures()
			point.Section, panels = Section{Tables: p.tables(), Figures: p.named(figures)}, append(panels, figures...)
		} else if s.look.Panels != "" && i < maxIllustrated*mostPanels {
			panels = append(panels, p.figures()...)
		}
		summary.Points = append(summary.Points, point)
		summary.Missing = append(summary.Missing, p.missing...)
	}
	swept := s.figures()
	across, forests := append(s.inPanels(append(panels, swept...)), s.named(swept)...), s.forests()
	summary.Across = Section{Tables: s.tables(), Figures: across[:min(len(across), maxIllustrated)]}
	summary.Forests = Section{Figures: forests[:min(len(forests), maxIllustrated)]}
	if max(len(s.points), len(across), len(forests)) > maxIllustrated {
		summary.Notes = append(summary.Notes, fmt.Sprintf(
			"figures stop after the first %d points, and the first %[1]d that span points; the CSVs hold everything", maxIllustrated))
	}
	for _, section := range summary.sections() {
		for i := range section.Tables {
			s.look.dressTable(&section.Tables[i])
		}
		for i := range section.Figures {
			s.look.dressFigure(&section.Figures[i])
		}
	}
	summary.nameFiles()
	return summary
}

// nameFiles makes the files of all tables, and of all figures, safe and distinct.
func (s *Summary) nameFiles() {
	var tables, figures []*string
	for _, section := range s.sections() {
		for i := range section.Tables {
			tables = append(tables, &section.Tables[i].File)
		}
		for i := range section.Figures {
			figures = append(figures, &section.Figures[i].File)
		}
	}
	for _, files := range [][]*string{tables, figures} {
		texts := make([]string, len(files))
		for i, file := range files {
			texts[i] = *file
		}
		for i, name := range layout.SafeNames(texts) {
			*files[i] = name
		}
	}
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
