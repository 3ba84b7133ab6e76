package dashboard

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/results/report"
	"handoff/internal/storage/ledger"
)

// reportView is the result of a sweep's report job.
type reportView struct {
	*report.Summary
	manifest *ledger.Manifest
	jobPath  string
}

func (v *reportView) section(s report.Section) sectionView { return sectionView{s, v} }

// Forest returns the forest plots of the comparisons.
func (v *reportView) Forest() sectionView { return v.section(v.Forests) }

// report returns nil while a sweep has none.
func (d *dashboard) report(ctx context.Context, sweep sweepView) (*reportView, error) {
	p, err := d.plan(ctx, sweep.ID)
	if err != nil {
		return nil, err
	}
	if p.report == "" || sweep.Withdrawn() {
		return nil, nil
	}
	m, err := d.result(ctx, p.report)
	if m == nil {
		return nil, err
	}
	summary, err := shared(ctx, &d.summaries, m.Files[report.SummaryFile], lifeSettled, func(ctx context.Context) (*report.Summary, error) {
		data, err := d.ledger.ReadFile(ctx, m, report.SummaryFile)
		if err != nil {
			return nil, err
		}
		return report.DecodeSummary(data)
	})
	return &reportView{Summary: summary, manifest: m, jobPath: sweep.JobPath(p.report)}, err
}

// sectionView is some figures and tables, and the job whose files they are.
type sectionView struct {
	report.Section
	of *reportView
}

// File returns the path of a figure or a table, which is empty if the report lacks that format.
func (s sectionView) File(folder, name, format string) string {
	name = folder + "/" + name + "." + format
	if _, ok := s.of.manifest.Files[name]; !ok {
		return ""
	}
	return filePath(s.of.jobPath, name)
}

type resultsData struct {
	Sweep     sweepView
	Report    *reportView
	Downloads linkList
	Across    sectionView
	Chosen    int // the position of Point
	Point     *report.PointSummary
	Section   sectionView // of Point
}

// resultsPage shows one point at a time, as a large sweep has hundreds of figures.
func (d *dashboard) resultsPage(r *http.Request, sweep sweepView) (any, error) {
	v, err := d.report(r.Context(), sweep)
	data := resultsData{Sweep: sweep, Report: v}
	if err != nil || v == nil {
		return data, err
	}
	sheets := slices.DeleteFunc(v.manifest.Names(), func(name string) bool { return !strings.HasSuffix(name, ".csv") || strings.Contains(name, "/") })
	data.Downloads = filesOf(v.manifest, v.jobPath, sheets)
	data.Across = v.section(v.Across)
	if len(v.Points) > 0 {
		asked, _ := strconv.Atoi(r.FormValue("point")) // anything else means the first
		data.Chosen = min(max(asked, 0), len(v.Points)-1)
		data.Point = &v.Points[data.Chosen]
		data.Section = v.section(data.Point.Section)
	}
	return data, nil
}
