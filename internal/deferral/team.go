package deferral

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// Deciding returns how many stages can hand a row on: all before the team, or else all but the last.
func (s System) Deciding() int { return len(s.Stages) - max(s.Team, 1) }

// OneStep reports whether a row is handed on at most once, so that the deferral rate tells how far a policy goes.
func (s System) OneStep() bool { return s.Deciding() == 1 }

// Shares reports whether rows must be shared out: among several members of a team, or within capacities.
func (s System) Shares() bool { return s.Team > 1 || s.Capacity != nil }

// BestMember returns the member of the team who is most accurate on the rows that they answered, and the
// cheapest of equals. Each is credited with one right and one wrong answer more, so that a few lucky
// ones do not win. One who has no capacity is passed over.
func (s System) BestMember() int {
	best, highest := s.Deciding(), math.Inf(-1)
	for stage := best; stage < len(s.Stages); stage++ {
		o := &s.Stages[stage]
		qualities := Pick(o.Quality, o.Answered())
		accuracy := (floats.Sum(qualities) + 1) / float64(len(qualities)+2)
		if s.limited(stage) && s.Capacity[stage] == 0 {
			continue
		}
		if accuracy > highest || accuracy == highest && s.Costs[stage] < s.Costs[best] {
			best, highest = stage, accuracy
		}
	}
	return best
}

// Pooled returns the system with its team as one stage, which is as good on each row as the best member
// and costs as much as the dearest.
func (s System) Pooled() System {
	first := s.Deciding()
	if first == len(s.Stages)-1 {
		return s
	}
	pool := Outcome{Quality: make([]float64, s.Len())}
	for _, member := range s.Stages[first:] {
		for row, quality := range member.Quality {
			pool.Quality[row] = max(pool.Quality[row], quality)
		}
	}
	return System{Stages: append(s.Stages[:first:first], pool), Costs: append(s.Costs[:first:first], s.lastCost())}
}

// lastCost is the cost of the last stage, or of the team's dearest member.
func (s System) lastCost() float64 { return slices.Max(s.Costs[s.Deciding():]) }

// takesAll reports whether a stage can answer every row, so that a policy may start there.
func (s System) takesAll(stage int) bool {
	return !s.limited(stage) && s.Stages[stage].Unanswered == nil
}

// Gain predicts how much better a later stage would do than the one that was asked, from the latter's outcome.
type Gain struct {
	Own   *Estimate `json:"own"`
	Later *Estimate `json:"later"`
}

// Scores returns the predicted gain on each row.
func (g *Gain) Scores(o *Outcome) []float64 {
	scores := g.Own.Scores(o) // which are minus the qualities
	floats.Sub(scores, g.Later.Scores(o))
	return scores
}

// fitTeam is chain-skip for a system that ends in a team. One signal cannot tell whom a row suits, so each
// stage has a Gain for every later one. It asks the one whose gain most exceeds what going there takes
// off that stage's own quality: the price of its cost, less what it wins by handing on in its turn.
func fitTeam(s System) Family {
	s = s.Select(FitRows(s.Len()))
	var f Family
	var asks []int
	for stage := range s.Deciding() {
		o := &s.Stages[stage]
		own := estimateOf(o, o, s.Labels)
		for later := stage + 1; later < len(s.Stages); later++ {
			gain := &Gain{Own: own, Later: estimateOf(&s.Stages[later], o, s.Labels)}
			f.Scorers, asks = append(f.Scorers, Scorer{Stage: stage, Gain: gain}), append(asks, later)
		}
	}
	scores := f.Columns(s)
	f.Policies = sweepPrices(s, func(lambda float64) Policy {
		p := Policy{Steps: make([][]Branch, s.Deciding())}
		worth, tolls := make([][]float64, len(s.Stages)), make([]float64, len(s.Stages))
		highest := math.Inf(-1)
		for stage, o := range slices.Backward(s.Stages) {
			for i, scorer := range f.Scorers {
				if toll := tolls[asks[i]]; scorer.Stage == stage && toll < 1 { // no gain exceeds 1
					p.Steps[stage] = append(p.Steps[stage], beyond(asks[i], i, toll))
				}
			}
			worth[stage] = slices.Clone(o.Quality)
			for row := range worth[stage] {
				if next := p.Next(stage, scores, row); next != Answer {
					worth[stage][row] = worth[next][row]
				}
				worth[stage][row] -= lambda * s.Cost(stage, row)
			}
			mean := stat.Mean(worth[stage], nil)
			tolls[stage] = stat.Mean(o.Quality, nil) - mean
			if mean >= highest && s.takesAll(stage) {
				p.First, highest = stage, mean
			}
		}
		clear(p.Steps[:min(p.First, len(p.Steps))])
		return p
	})
	return f
}
