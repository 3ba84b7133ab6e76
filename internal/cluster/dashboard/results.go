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

// mostVerdicts is how many points' verdicts a sweep's first page shows.
const mostVerdicts = 12

// reportView is the result of a sweep's report job.
type reportView struct {
	*report.Summary
	manifest *ledger.Manifest
	jobPath  string
}

// FirstPoints returns the points whose verdicts fit on a sweep's first page.
func (v *reportView) FirstPoints() []report.PointSummary {
	return v.Points[:min(len(v.Points), mostVerdicts)]
}

// report returns nil while a sweep has none.
func (d *dashboard) report(ctx context.Context, sweep sweepView) (*reportView, error) {
	p, err := d.plan(ctx, sweep.ID)
	if err != nil {
		return nil, err
	}
	if _, planned := p.positions[p.report]; !planned {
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
	jobPath string
}

// File returns the path of a figure or a table.
func (s sectionView) File(folder, name, format string) string {
	return filePath(s.jobPath, folder+"/"+name+"."+format)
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
	sheets := slices.DeleteFunc(v.manifest.Names(), func(name string) bool { return !strings.HasSuffix(name, ".csv") })
	data.Downloads = filesOf(v.manifest, v.jobPath, sheets)
	data.Across = sectionView{v.Across, v.jobPath}
	if len(v.Points) > 0 {
		asked, _ := strconv.Atoi(r.FormValue("point")) // anything else means the first
		data.Chosen = min(max(asked, 0), len(v.Points)-1)
		data.Point = &v.Points[data.Chosen]
		data.Section = sectionView{data.Point.Section, v.jobPath}
	}
	return data, nil
}
