package deferral_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"handoff/internal/deferral"
	"handoff/internal/rng"
)

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// randomSystem has binary stages whose probabilities take few values, so that ties abound.
func randomSystem(r *rand.Rand, stages, rows int) deferral.System {
	s := deferral.System{Labels: make([]int32, rows), Stages: make([]deferral.Outcome, stages)}
	for row := range rows {
		s.Labels[row] = r.Int32N(2)
	}
	for stage := range stages {
		s.Costs = append(s.Costs, float64(1+r.IntN(9)))
		s.Stages[stage] = deferral.NewClassifierOutcome(rows)
		for row, y := range s.Labels {
			p := make([]float64, 2)
			p[y] = float64(min(8, r.IntN(9)+stage)) / 8
			p[1-y] = 1 - p[y]
			s.Stages[stage].Set(row, deferral.Summarize(p, y))
		}
	}
	return s
}

// outcome runs a system row by row, and returns its accuracy and mean cost.
func outcome(s deferral.System, stageOf func(row int) int) (accuracy, cost float64) {
	for row := range s.Labels {
		stage := stageOf(row)
		accuracy += s.Stages[stage].Quality[row]
		for _, c := range s.Costs[:stage+1] {
			cost += c
		}
	}
	return accuracy / float64(len(s.Labels)), cost / float64(len(s.Labels))
}

func permutations(n int) [][]int {
	if n == 0 {
		return [][]int{nil}
	}
	var all [][]int
	for _, p := range permutations(n - 1) {
		for i := range n {
			all = append(all, slices.Insert(slices.Clone(p), i, n-1))
		}
	}
	return all
}

func TestCurveIsTheMeanOverAllWaysToBreakTies(t *testing.T) {
	const rows = 6
	r := rng.New(1, "ties").Rand()
	orders := permutations(rows)
	for range 30 {
		s := randomSystem(r, 2, rows)
		score := func(_, row int) float64 { return -s.Stages[0].Confidence[row] }
		var want [rows + 1]float64
		for _, order := range orders {
			order = slices.Clone(order)
			slices.SortStableFunc(order, func(a, b int) int { return int(8 * (score(0, b) - score(0, a))) })
			for deferred := range want {
				accuracy, _ := outcome(s, func(row int) int {
					if slices.Contains(order[:deferred], row) {
						return 1
					}
					return 0
				})
				want[deferred] += accuracy / float64(len(orders))
			}
		}
		c := deferral.NewCurve(s, s.Pairwise(score))
		var area float64
		for deferred, accuracy := range want {
			near(t, "accuracy", c.Find(c.Rate, float64(deferred)/rows).Of(c.Accuracy), accuracy, 1e-12)
			if deferred > 0 {
				area += (want[deferred-1] + accuracy) / 2 / rows
			}
		}
		near(t, "area", c.Area(), area, 1e-12)
	}
}

func TestLongCascadeMatchesRunningEachRow(t *testing.T) {
	r := rng.New(2, "long").Rand()
	rule, _ := deferral.Lookup("relative-confidence")
	for range 50 {
		s := randomSystem(r, 2+r.IntN(3), 40)
		c := deferral.NewCurve(s, s.Moves(rule))
		var area, firstCost, lastAccuracy, lastCost float64
		for step := 5; step >= -5; step-- {
			threshold := float64(step) / 8
			accuracy, cost := outcome(s, func(row int) int {
				k := 0
				for k+1 < len(s.Stages) && s.Stages[k+1].Confidence[row]-s.Stages[k].Confidence[row] > threshold {
					k++
				}
				return k
			})
			knot := c.KnotAt(threshold)
			near(t, "accuracy", c.Accuracy(knot), accuracy, 1e-12)
			near(t, "relative cost", c.RelativeCost(knot), cost/s.Costs[len(s.Costs)-1], 1e-12)
			if c.KnotAt(c.Threshold(knot)) != knot {
				t.Fatalf("the threshold of knot %d gives another knot", knot)
			}
			if step == 5 {
				firstCost = cost
			} else {
				area += (cost - lastCost) * (accuracy + lastAccuracy) / 2
			}
			lastAccuracy, lastCost = accuracy, cost
		}
		near(t, "area", c.Area(), area/(lastCost-firstCost), 1e-12)
	}
}

func TestSelectorMinimisesErrorPlusCost(t *testing.T) {
	r := rng.New(3, "selector").Rand()
	rule, _ := deferral.Lookup("oracle-selector")
	for range 50 {
		s := randomSystem(r, 2+r.IntN(3), 30)
		c := deferral.NewCurve(s, s.Moves(rule))
		var extra float64
		for _, cost := range s.Costs[1:] {
			extra += cost
		}
		lambda := r.NormFloat64() / 20
		accuracy, cost := outcome(s, func(row int) int {
			var risks []float64
			var total float64
			for k, cost := range s.Costs {
				total += cost
				risks = append(risks, 1-s.Stages[k].Truth[row]+lambda*total)
			}
			return slices.Index(risks, slices.Min(risks))
		})
		knot := c.KnotAt(lambda * extra)
		near(t, "accuracy", c.Accuracy(knot), accuracy, 1e-12)
		near(t, "relative cost", c.RelativeCost(knot), cost/s.Costs[len(s.Costs)-1], 1e-12)

		if best := deferral.NewCurve(s, s.BestMoves()).Area(); !(best >= c.Area()-1e-12) {
			t.Fatalf("the selector's area %v beats the bound %v", c.Area(), best)
		}
	}
}

func TestInfluenceGivesTheVarianceOfTheArea(t *testing.T) {
	const rows, samples = 200, 1500
	rule, _ := deferral.Lookup(deferral.Confidence)
	for _, stages := range []int{2, 3} {
		r := rng.New(4, "influence").Rand()
		var sum, squares, predicted float64
		for range samples {
			s := randomSystem(r, stages, rows)
			s.Costs = []float64{1, 2, 5}[:stages]
			c := deferral.NewCurve(s, s.Moves(rule))
			sum, squares = sum+c.Area(), squares+c.Area()*c.Area()
			for _, v := range c.Influence() {
				predicted += v * v / rows / rows / samples
			}
		}
		observed := squares/samples - sum*sum/samples/samples
		near(t, "predicted over observed variance", predicted/observed, 1, 4*math.Sqrt(2.0/samples))
	}
}

func TestScoresOfMinusInfinityNeverMove(t *testing.T) {
	s := randomSystem(rng.New(5, "never").Rand(), 2, 4)
	c := deferral.NewCurve(s, s.Pairwise(func(_, row int) float64 { return math.Log(float64(row)) }))
	near(t, "the highest rate of any threshold", c.Rate(c.Cuts()-1), 0.75, 0)
}
