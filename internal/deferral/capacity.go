package deferral

import (
	"errors"
	"math"
	"slices"

	"handoff/internal/deferral/assign"
)

// Limits is what a policy needs to keep to its stages' capacities on a batch of rows. The thresholds of
// the policy itself include the prices that filled those capacities on the held-out rows, and so serve
// rows that come one at a time.
type Limits struct {
	// Capacity is by stage: the largest share of a batch that it may be asked about.
	Capacity []float64 `json:"capacity"`
	// Unpriced is the policy as it would be without the capacities.
	Unpriced Policy `json:"unpriced"`
}

func (l *Limits) check(stages int, scorers []Scorer) error {
	outside := func(share float64) bool { return !(share >= 0 && share <= 1) }
	if len(l.Capacity) != stages || slices.ContainsFunc(l.Capacity, outside) || l.Unpriced.Limits != nil {
		return errors.New("the policy's capacities do not fit its stages")
	}
	if err := l.Unpriced.Check(stages, scorers); err != nil {
		return err
	}
	if l.Capacity[l.Unpriced.First] < 1 {
		return errors.New("the policy starts at a stage that cannot take every row")
	}
	return nil
}

func (s System) limited(stage int) bool { return s.Capacity != nil && s.Capacity[stage] < 1 }

// Limit returns the policy that keeps to the capacities of a system, with the prices of its rows. There
// is none if the policy starts at a stage that cannot take every row.
func (p Policy) Limit(s System, scores [][]float64) (priced Policy, ok bool) {
	if s.Capacity == nil || s.limited(p.First) {
		return p, s.Capacity == nil
	}
	priced = Policy{First: p.First, Limits: &Limits{Capacity: s.Capacity, Unpriced: p}}
	batch := priced.NewBatch(s.Len())
	batch.run(&s, scores, make([]int8, s.Len()), make([]float64, s.Len()))
	raise := func(stage int) []Branch {
		branches := slices.Clone(p.branchesFrom(stage))
		for i, b := range branches {
			if s.Capacity[b.Ask] == 0 {
				branches[i].Above = Number(math.Inf(1))
			} else if above, ok := batch.priced[branchAt{stage, i}]; ok {
				branches[i].Above = above
			}
		}
		return branches
	}
	priced.Route = raise(BeforeAnyStage)
	for stage := range p.Steps {
		priced.Steps = append(priced.Steps, raise(stage))
	}
	return priced, true
}

func (p *Policy) branchesFrom(stage int) []Branch {
	if stage == BeforeAnyStage {
		return p.Route
	}
	return p.Branches(stage)
}

// Batch takes some rows through a policy together, so that no stage is asked about more than its capacity.
type Batch struct {
	policy *Policy
	places []int               // by stage: how many more rows it can take; nil without limits
	priced map[branchAt]Number // the thresholds that a price has raised
}

type branchAt struct{ stage, index int }

// NewBatch starts a batch of so many rows.
func (p *Policy) NewBatch(rows int) *Batch {
	if p.Limits == nil {
		return &Batch{policy: p}
	}
	b := &Batch{policy: &p.Limits.Unpriced, priced: map[branchAt]Number{}}
	for _, share := range p.Limits.Capacity {
		const rounding = 1e-12 // 0.29 of 100 rows is 29
		b.places = append(b.places, int(share*float64(rows)*(1+rounding)))
	}
	return b
}

// Next is Policy.Next for all the rows that have reached a stage, or Policy.Start for BeforeAnyStage.
// The stages must come in order, and once each. Where a stage has too few places, the rows are assigned so that
// the sum of their scores, less the thresholds, is largest.
func (b *Batch) Next(stage int, scores [][]float64, rows []int) []int {
	branches, otherwise := b.policy.branchesFrom(stage), Answer
	if stage == BeforeAnyStage {
		otherwise = b.policy.First
	}
	next, wanted := make([]int, len(rows)), make([]int, len(b.places))
	fits := true
	for i, row := range rows {
		if next[i] = choose(branches, scores, row, otherwise); b.places != nil && next[i] != otherwise {
			wanted[next[i]]++
			fits = fits && wanted[next[i]] <= b.places[next[i]]
		}
	}
	if !fits {
		b.assign(stage, scores, rows, otherwise, next)
	}
	for _, to := range next {
		if b.places != nil && to != otherwise {
			b.places[to]--
		}
	}
	return next
}

// assign fills next with the best assignment. Option 0 is to take no branch, and option k + 1 is stage k.
func (b *Batch) assign(stage int, scores [][]float64, rows []int, otherwise int, next []int) {
	branches, barred := b.policy.branchesFrom(stage), slices.Repeat([]float64{math.Inf(-1)}, len(rows))
	values := [][]float64{make([]float64, len(rows))}
	for range b.places {
		values = append(values, slices.Clone(barred))
	}
	floors := make([]float64, len(branches))
	for k, branch := range branches {
		var ceiling float64
		floors[k], ceiling = finiteRange(scores[branch.Score], rows, float64(branch.Above))
		for i, row := range rows {
			if score := scores[branch.Score][row]; score > float64(branch.Above) && score <= float64(branch.AtMost) {
				values[branch.Ask+1][i] = max(values[branch.Ask+1][i], min(score, ceiling)-floors[k])
			}
		}
	}
	chosen, prices := assign.Solve(values, append([]int{len(rows)}, b.places...))
	for i, option := range chosen {
		if next[i] = option - 1; option == 0 {
			next[i] = otherwise
		}
	}
	for k, branch := range branches {
		if price := prices[branch.Ask+1]; price > 0 {
			b.priced[branchAt{stage, k}] = Number(floors[k] + price)
		}
	}
}

// finiteRange returns a threshold, and a number above both it and the finite scores of some rows. A
// threshold of minus infinity becomes one below those scores, so that they still rank the rows.
func finiteRange(scores []float64, rows []int, threshold float64) (floor, ceiling float64) {
	var low, high float64
	for _, row := range rows {
		if v := scores[row]; !math.IsInf(v, 0) {
			low, high = min(low, v), max(high, v)
		}
	}
	if math.IsInf(threshold, -1) {
		threshold = low - 1
	}
	return threshold, max(high, threshold) + 1
}

// run takes all rows of a system through. It sets the stage that answers each, and the cost of all that ran.
func (b *Batch) run(s *System, scores [][]float64, stages []int8, costs []float64) {
	if b.places == nil { // no row depends on another, and one at a time is quicker
		for row := range stages {
			stage, cost := b.policy.Run(s, scores, row)
			stages[row], costs[row] = int8(stage), cost
		}
		return
	}
	for row := range stages {
		stages[row], costs[row] = BeforeAnyStage, 0
	}
	rows := make([]int, 0, s.Len())
	for stage := BeforeAnyStage; stage < len(b.policy.Steps); stage++ {
		rows = rows[:0]
		for row, at := range stages {
			if int(at) == stage {
				rows = append(rows, row)
			}
		}
		for i, to := range b.Next(stage, scores, rows) {
			if row := rows[i]; to != Answer {
				stages[row], costs[row] = int8(to), costs[row]+s.Cost(to, row)
			}
		}
	}
}
