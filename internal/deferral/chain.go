package deferral

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// fitChain gives each stage thresholds of its own, by backward induction. With u the rank of a stage's
// score among the held-out rows, p is a logistic fit of its quality on u, and W_j is what a row that
// enters stage j really gets under the policy so far: quality, less lambda times cost. A stage answers
// where p is at least a straight line fitted from u to the next stage's W.
func fitChain(s System) Family { return fitBackwards(s, false) }

// fitChainSkip is fitChain with a line for every later stage, of which the highest is asked. It starts
// at the stage with the highest mean W (after Dekoninck et al. 2024, cascade routing).
func fitChainSkip(s System) Family {
	if s.Team > 1 {
		return fitTeam(s)
	}
	return fitBackwards(s, true)
}

func fitBackwards(s System, skip bool) Family {
	s = s.Select(FitRows(s.Len()))
	var f Family
	links := make([]link, len(s.Stages)-1)
	for stage := range links {
		f.Scorers = append(f.Scorers, signalScorer(s, stage))
		links[stage] = newLink(f.Scorers[stage].Column(s), s.Stages[stage].Quality)
	}
	worth := make([][]float64, len(s.Stages))
	for stage := range worth {
		worth[stage] = make([]float64, s.Len())
	}
	f.Policies = sweepPrices(s, func(lambda float64) Policy { return induce(s, links, worth, lambda, skip) })
	return f
}

// signalScorer reduces what is known after asking a stage to one score.
func signalScorer(s System, stage int) Scorer {
	switch o := &s.Stages[stage]; {
	case len(o.Signals) > 0:
		return Scorer{Stage: stage, Estimate: newEstimate(o)}
	case o.Columns.Has(HasConfidence):
		return Scorer{Stage: stage, Rule: Confidence}
	}
	return Scorer{Stage: stage, Rule: Random}
}

// link is what the fit knows of one stage at every price.
type link struct {
	order    []int     // the rows, by rising score
	scores   []float64 // by row, as are the next two
	rank     []float64 // u less its mean, a half; tied rows share theirs
	expected []float64 // p
	spread   float64   // the sum of the squares of rank
}

func newLink(scores, quality []float64) link {
	n := len(scores)
	l := link{order: make([]int, n), scores: scores, rank: make([]float64, n), expected: make([]float64, n)}
	for row := range l.order {
		l.order[row] = row
	}
	slices.SortStableFunc(l.order, func(a, b int) int { return cmp.Compare(scores[a], scores[b]) })
	for start, end := 0, 0; start < n; start = end {
		for end < n && scores[l.order[end]] == scores[l.order[start]] {
			end++
		}
		for _, row := range l.order[start:end] {
			l.rank[row] = float64(start+end)/float64(2*n) - 0.5
		}
	}
	l.spread = floats.Dot(l.rank, l.rank)
	const penalty = 1e-2 // only keeps the slope finite where the score parts right from wrong perfectly
	bias, weights := fitLogistic([][]float64{l.rank}, quality, penalty)
	for row, u := range l.rank {
		l.expected[row] = sigmoid(bias + weights[0]*u)
	}
	return l
}

// line is the least-squares line from a link's rank to a later stage's worth.
type line struct {
	stage        int
	level, slope float64
}

// induce returns the policy for one price. It overwrites worth, which is W by stage and then by row.
func induce(s System, links []link, worth [][]float64, lambda float64, skip bool) Policy {
	last := len(links)
	p, means := Policy{Steps: make([][]Branch, last)}, make([]float64, last+1)
	for stage := last; stage >= 0; stage-- {
		copy(worth[stage], s.Stages[stage].Quality)
		if stage < last {
			l := &links[stage]
			var lines []line
			for later := stage + 1; later <= last && (skip || later == stage+1); later++ {
				lines = append(lines, line{later, means[later], floats.Dot(l.rank, worth[later]) / max(l.spread, 1e-300)})
			}
			p.Steps[stage] = l.decide(stage, lines, worth)
		}
		for row := range worth[stage] {
			worth[stage][row] -= lambda * s.Cost(stage, row)
		}
		means[stage] = stat.Mean(worth[stage], nil)
	}
	if skip {
		p.First = floats.MaxIdx(means)
	}
	for stage, reachable := range p.Reachable(last + 1)[:last] {
		if !reachable {
			p.Steps[stage] = nil
		}
	}
	return p
}

// decide returns a stage's branches, and gives the rows that it hands on the worth of where they go.
func (l *link) decide(stage int, lines []line, worth [][]float64) []Branch {
	var branches []Branch
	previous := Answer
	for i, row := range l.order {
		ask, best := Answer, l.expected[row]
		for _, later := range lines {
			if v := later.level + later.slope*l.rank[row]; v > best {
				ask, best = later.stage, v
			}
		}
		if ask != Answer {
			worth[stage][row] = worth[ask][row]
		}
		if ask == previous {
			continue
		}
		cut := math.Inf(-1)
		if i > 0 {
			cut = between(l.scores[l.order[i-1]], l.scores[row])
		}
		if previous != Answer {
			branches[len(branches)-1].AtMost = Number(cut)
		}
		if previous = ask; ask != Answer {
			branches = append(branches, beyond(ask, stage, cut))
		}
	}
	return branches
}

// between returns a threshold that is at least low and below high: halfway, where that is a number.
func between(low, high float64) float64 {
	if middle := low/2 + high/2; middle >= low && middle < high {
		return middle
	}
	return low
}
