package deferral_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/deferral"
	"handoff/internal/rng"
)

const levels = 4

// factorial has three stages, and a row for each pair of levels of the first two's confidences. A stage's
// quality is logistic in the rank of its level, as the fit assumes, so the fit must find the best policy.
func factorial(intercepts [3]float64, costs []float64) deferral.System {
	s := deferral.System{Stages: make([]deferral.Outcome, 3), Costs: costs}
	for row := range 100 * levels * levels {
		for stage, level := range []int{row % levels, row / levels % levels, 0} {
			o, logit := &s.Stages[stage], intercepts[stage]
			if stage < 2 {
				logit += 5 * ((float64(level)+0.5)/levels - 0.5)
				o.Columns, o.Confidence = deferral.HasSignals|deferral.HasConfidence, append(o.Confidence, math.Exp(float64(level*(stage+1))))
			}
			o.Quality = append(o.Quality, 1/(1+math.Exp(-logit)))
		}
	}
	return s
}

// bruteForce tries every first stage, and every way to say at each level of each stage what to do next.
func bruteForce(s deferral.System, lambda float64, skip bool) float64 {
	best := math.Inf(-1)
	for code := range 3 * int(math.Pow(6, levels)) {
		first, next := code%3, [2][levels]int{}
		code /= 3
		for level := range levels {
			next[0][level], next[1][level] = code%3, 2*(code/3%2) // 0 is to answer
			code /= 6
		}
		if !skip && (first > 0 || slices.Contains(next[0][:], 2)) {
			continue
		}
		var worth float64
		for row := range levels * levels {
			stage, level := first, [2]int{row % levels, row / levels}
			for worth -= lambda * s.Costs[stage]; stage < 2 && next[stage][level[stage]] > 0; worth -= lambda * s.Costs[stage] {
				stage = next[stage][level[stage]]
			}
			worth += s.Stages[stage].Quality[row]
		}
		best = max(best, worth/(levels*levels))
	}
	return best
}

func TestChainsAgreeWithBruteForce(t *testing.T) {
	r, distinct := rng.New(0, t.Name()).Rand(), map[string]map[float64]bool{"chain": {}, "chain-skip": {}}
	for range 6 {
		s := factorial([3]float64{r.Float64() - 0.5, r.Float64(), 1.5 + r.Float64()}, []float64{1, 2 + 6*r.Float64(), 10 + 20*r.Float64()})
		for name := range distinct {
			rule, _ := deferral.Lookup(name)
			family := rule.Fit(s)
			curve := family.Curve(s, family.Columns(s))
			for _, lambda := range []float64{0, 0.002, 0.01, 0.03, 0.1, 1} {
				var worth []float64
				for i := range family.Policies {
					knot := curve.KnotAt(family.Cut(i))
					worth = append(worth, curve.Accuracy(knot)-lambda*curve.MeanCost(knot))
				}
				// The fit's prices are 9% apart, so it may miss a policy that is best only between two of them.
				near(t, name+"'s best policy", floats.Max(worth), bruteForce(s, lambda, name == "chain-skip"), 1e-4)
				distinct[name][float64(floats.MaxIdx(worth))] = true
			}
		}
	}
	for name, best := range distinct {
		if len(best) < 5 {
			t.Errorf("only %d of %s's policies were ever the best", len(best), name)
		}
	}
}

func TestFrontierAreaAndInfluence(t *testing.T) {
	const low, high = 2.0, 11.0
	r := rng.New(0, t.Name()).Rand()
	s := randomSystem(r, 3, 4000)
	s.Costs = []float64{1, 3, 9}
	for stage := range s.Stages {
		for range s.Len() {
			s.Stages[stage].Cost = append(s.Stages[stage].Cost, 2*r.Float64()*s.Costs[stage])
		}
	}
	rule, _ := deferral.Lookup("chain")
	family := rule.Fit(s)
	frontier := func(s deferral.System) *deferral.Frontier {
		curve, knots := family.Curve(s, family.Columns(s)), []int{}
		for i := range family.Policies {
			knots = append(knots, curve.KnotAt(family.Cut(i)))
		}
		return curve.OverCost(knots, low, high)
	}

	// Run each policy row by row, and integrate by the midpoint rule.
	var points [][2]float64
	scores := family.Columns(s)
	for _, p := range family.Policies {
		var point [2]float64
		for row := range s.Len() {
			stage := p.First
			for next := stage; next != deferral.Answer; next = p.Next(stage, scores, row) {
				stage, point[0] = next, point[0]+s.Stages[next].Cost[row]/float64(s.Len())
			}
			point[1] += s.Stages[stage].Quality[row] / float64(s.Len())
		}
		points = append(points, point)
	}
	slices.SortFunc(points, func(a, b [2]float64) int { return slices.Compare(a[:], b[:]) })
	const steps = 10_000
	var want float64
	for step := range steps {
		x, y := low+(high-low)*(float64(step)+0.5)/steps, points[0][1]
		for i, a := range points {
			if y0 := a[1]; a[0] <= x && i+1 < len(points) && x < points[i+1][0] {
				y = y0 + (points[i+1][1]-y0)*(x-a[0])/(points[i+1][0]-a[0])
			} else if a[0] <= x {
				y = y0
			}
		}
		want += y / steps
	}
	whole := frontier(s)
	near(t, "the area", whole.Area(), want, 1e-6)

	influence := whole.Influence()
	for _, row := range r.Perm(s.Len())[:20] {
		rest := frontier(s.Select(slices.Delete(deferral.FitRows(s.Len()), row, row+1)))
		near(t, "a row's influence", influence[row], (whole.Area()-rest.Area())*float64(s.Len()-1), 2e-3)
	}
}
