package report

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/evaluate/evaluatetest"
	"handoff/internal/pipeline/layout"
	"handoff/internal/rng"
)

// plainRow is one test row as one method sees it.
type plainRow struct {
	row                  int
	score, model, expert float64
}

// byDefinition computes a metric on rows that are sorted by falling score, each counted so many times.
func byDefinition(metric string, rows []plainRow, counts []int) float64 {
	var curve []float64 // the rows that are right when none, one, two... are deferred
	var right, own float64
	for _, r := range rows {
		right += float64(counts[r.row]) * r.model
	}
	curve, own = append(curve, right), right
	for _, r := range rows {
		for range counts[r.row] {
			right += r.expert - r.model
			if curve = append(curve, right); r.score >= 0 {
				own = right
			}
		}
	}
	n := len(curve) - 1
	upTo := map[string]int{"area": n, "area@0.3": n * 3 / 10}[metric]
	switch metric {
	case "system_accuracy":
		return own / float64(n)
	case "accuracy@0.2":
		return curve[n/5] / float64(n)
	}
	var sum float64
	for k := range upTo {
		sum += (curve[k] + curve[k+1]) / 2
	}
	return sum / float64(upTo) / float64(n)
}

// The differences follow from the metrics' definitions, and the rows' part of an interval from a bootstrap.
func TestComparisonsAgreeWithAPlainComputation(t *testing.T) {
	const rows, seeds, resamples = 2000, 3, 1000
	// The quantiles at 1 - 0.05/2/2, for two comparisons: the normal one, and Student's with 2 degrees of freedom.
	const z, student = 2.241403, 6.205347
	methods := []string{"unlisted", "first", "base", "second"}
	seen := map[string][][]plainRow{}
	made := makeUp(t, "k", []float64{1}, seeds, func(t testing.TB, r *rand.Rand, _ float64) (*evaluatetest.World, evaluate.Spec, layout.Evaluation) {
		same := rng.New(0, "what the seeds share").Rand()
		w := evaluatetest.New(t, same, evaluatetest.Shape{Classes: 3, Test: rows})
		var right [2][rows]float64
		answers := func(stage int, accuracy float64) func(cell) int32 {
			return func(c cell) int32 {
				if same.Float64() < accuracy {
					right[stage][c.Row] = 1
				}
				return w.Answer(c, right[stage][c.Row] == 1)
			}
		}
		spec := evaluate.Spec{Defer: &evaluate.Defer{Model: w.AddExpert("model", answers(0, 0.7)), Expert: w.AddExpert("expert", answers(1, 0.8))}}
		for i, name := range methods {
			var plain []plainRow
			w.AddScores(name, func(c cell) float64 {
				score := float64(i)/3*(right[1][c.Row]-right[0][c.Row]) + same.NormFloat64() + r.NormFloat64()/20
				plain = append(plain, plainRow{c.Row, score, right[0][c.Row], right[1][c.Row]})
				return score
			})
			slices.SortFunc(plain, func(a, b plainRow) int { return cmp.Compare(b.score, a.score) })
			seen[name] = append(seen[name], plain)
			spec.Defer.Methods = append(spec.Defer.Methods, evaluate.Method{Candidates: []evaluate.Candidate{{Classifier: "model", Scores: name}}})
		}
		return w, spec, layout.Evaluation{Stages: []string{"small", "expert"}, Methods: methods}
	})
	unchanged := made.load(t).verdicts().Bytes()

	for _, metric := range []string{"area", "area@0.3", "accuracy@0.2", "system_accuracy"} {
		s := made.with(layout.ReportSettings{Baseline: "base", Metric: metric, Methods: []string{"second", "base", "first"}}).load(t)
		if !bytes.Equal(s.verdicts().Bytes(), unchanged) {
			t.Errorf("%s: the settings change verdict.csv", metric)
		}
		sheet := s.comparisons()
		header, listed := readCSV(t, sheet.Bytes())
		if header != "k,method,task,baseline,metric,difference,ci_low,ci_high" || len(listed) != 2 || listed[0]["method"] != "second" ||
			listed[0]["baseline"] != "base" || listed[0]["metric"] != metric {
			t.Fatalf("comparisons.csv is\n%s", sheet.Bytes())
		}
		for _, method := range []string{"first", "second"} {
			differences := func(counts []int) (each []float64) {
				for seed := range seeds {
					each = append(each, byDefinition(metric, seen[method][seed], counts)-byDefinition(metric, seen["base"][seed], counts))
				}
				return each
			}
			mean, std := stat.MeanStdDev(differences(slices.Repeat([]int{1}, rows)), nil)
			r, means := rng.New(0, "bootstrap").Rand(), make([]float64, resamples)
			for i := range means {
				counts := make([]int, rows)
				for range rows {
					counts[r.IntN(rows)]++
				}
				means[i] = stat.Mean(differences(counts), nil)
			}
			half := math.Hypot(z*stat.StdDev(means, nil), student*std/math.Sqrt(seeds))
			got := func(column string) float64 { return values(t, sheet.Bytes(), column, "method", method)[0] }
			if !(math.Abs(got("difference")-mean) < 1e-8) {
				t.Errorf("%s of %s: the difference is %v, want %v", metric, method, got("difference"), mean)
			}
			// A thousand resamples give a standard deviation to 2.2%.
			for _, reach := range []float64{got("ci_high") - mean, mean - got("ci_low")} {
				if !(math.Abs(reach/half-1) < 0.08) {
					t.Errorf("%s of %s: the interval reaches %v, want %v", metric, method, reach, half)
				}
			}
		}
	}
}

func TestPartialAreasAgreeWithTheCurves(t *testing.T) {
	made := makeUp(t, "k", []float64{6}, 1, specialist(3, "confidence", "diff-01", "chain-skip", "oracle-selector"))
	// The stages cost 1, 4 and 16, so the last one's own cost lies three quarters of the way from 1 to 21.
	for metric, steps := range map[string]int{"area@1": 100, "area@0.3": 30, "area@last": 75} {
		for _, e := range made.with(layout.ReportSettings{Metric: metric}).load(t).points[0].entries("", false) {
			var want float64
			for step := range steps {
				want += (e.sampled(step, true, sampleAccuracy).Mean + e.sampled(step+1, true, sampleAccuracy).Mean) / 2 / float64(steps)
			}
			if got := e.metric(metric).Mean; !(math.Abs(got-want) < 1e-3) {
				t.Errorf("%s of %s is %v, and its sampled curve gives %v", metric, e.name(), got, want)
			}
		}
	}
}

func TestFittedRulesFollowTheSettings(t *testing.T) {
	made := makeUp(t, "k", []float64{6}, 2, specialist(3, "confidence", "entropy", "chain", "chain-skip", "best-single"))
	for want, settings := range map[string]layout.ReportSettings{
		"chain confidence cost_area,chain-skip confidence cost_area,best-single confidence cost_area,entropy confidence area": {},
		"chain-skip best-single cost_area,entropy best-single cost_area": {
			Baseline: "best-single", Metric: "cost_area", Methods: []string{"chain-skip", "entropy"},
		},
		"chain confidence area": {Metric: "area", Methods: []string{"chain"}},
	} {
		var got []string
		_, rows := readCSV(t, made.with(settings).load(t).comparisons().Bytes())
		for _, row := range rows {
			got = append(got, row["method"]+" "+row["baseline"]+" "+row["metric"])
		}
		if strings.Join(got, ",") != want {
			t.Errorf("with %+v the comparisons are %q, want %s", settings, got, want)
		}
	}
}
