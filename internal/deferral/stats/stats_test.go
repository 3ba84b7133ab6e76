package stats_test

import (
	"math"
	"testing"

	"handoff/internal/deferral/stats"
)

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestSummarize(t *testing.T) {
	// With two degrees of freedom the t quantile has a closed form.
	quantile := 0.95 * math.Sqrt(2/(1-0.95*0.95))
	s := stats.Summarize([]float64{1, math.NaN(), 2, 3})
	near(t, "n", float64(s.N), 3, 0)
	near(t, "std", s.Std, 1, 1e-12)
	near(t, "the upper bound", s.High, 2+quantile/math.Sqrt(3), 1e-9)

	if one := stats.Summarize([]float64{4}); one.Mean != 4 || !math.IsNaN(one.Std) || !math.IsNaN(one.Low) {
		t.Errorf("one value gives %+v", one)
	}
	if same := stats.Summarize([]float64{0.1, 0.1, 0.1}); same.Mean != 0.1 || same.Std != 0 {
		t.Errorf("equal values give %+v", same)
	}
}

func TestPairedDifference(t *testing.T) {
	one := stats.Evidence{Differences: []float64{1}, RowVariance: 4, Comparisons: 5}
	near(t, "one seed's bound", one.Interval().High, 1+2*2.575829, 1e-5)
	// With one degree of freedom t is Cauchy.
	want := 1 - math.Hypot(2*1.959964, math.Tan(math.Pi*0.475))
	two := stats.Evidence{Differences: []float64{0, 2}, RowVariance: 4, Comparisons: 1}
	near(t, "two seeds' bound", two.Interval().Low, want, 1e-5)
}

func TestProportions(t *testing.T) {
	// Wilson's bounds are the p at which the observed share lies z standard errors away.
	a, b := stats.Proportion(56, 70), stats.Proportion(48, 80)
	for _, p := range []float64{a.Low, a.High} {
		near(t, "z at a bound", math.Abs(0.8-p)/math.Sqrt(p*(1-p)/70), 1.959964, 1e-5)
	}
	gap := stats.Gap(b, a)
	near(t, "the gap", gap.Value, 0.2, 1e-12)
	near(t, "its lower bound", gap.Low, 0.0524, 1e-4)
	near(t, "its upper bound", gap.High, 0.3339, 1e-4)
	near(t, "the lower bound of no gap", stats.Gap(a, a).Low, 0, 0)
}

func TestRiskTest(t *testing.T) {
	exact := stats.RiskTest{Units: 20}
	near(t, "no loss", exact.PValue(0, 0.1), math.Pow(0.9, 20), 1e-12)
	near(t, "one loss", exact.PValue(1, 0.1), math.Pow(0.9, 20)+2*math.Pow(0.9, 19), 1e-12)
	near(t, "a limit of 0", exact.PValue(0, 0), 1, 0)
	near(t, "a limit of 1", exact.PValue(20, 1), 0, 0)

	bounded := stats.RiskTest{Units: 20, Fractional: true}
	near(t, "Hoeffding's bound without loss", bounded.PValue(0, 0.1), math.Pow(0.9, 20), 1e-12)
	if got := bounded.PValue(1, 0.1); !(got > exact.PValue(1, 0.1)) {
		t.Errorf("fractional losses give %v, less than the exact tail", got)
	}
}

func TestRanking(t *testing.T) {
	var r stats.Ranking
	r.AddTie(1, 0)
	if !math.IsNaN(r.AUROC()) {
		t.Error("AU-ROC is defined for one class")
	}
	r.AddTie(1, 1)
	r.AddTie(0, 1)
	r.AddTie(1, 0)
	near(t, "AU-ROC", r.AUROC(), (2+1.5+0)/6, 1e-15)
	near(t, "AU-PR", r.AUPR(), (1+2.0/3+3.0/5)/3, 1e-15)
}
