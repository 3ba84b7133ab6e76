package deferral

import (
	"errors"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

const (
	routerPenalty = 10
	routerFolds   = 3
	// A term is a word or a pair of words. It counts if two held-out rows have it.
	fewestRows = 2
	termBits   = 24
)

// Router predicts, from an input alone, how much better a later stage answers it than the first: a
// ridge regression on the text's TF-IDF of words and pairs, its log length, and the numeric features.
type Router struct {
	Terms []int32   `json:"terms,omitempty"` // hashes, sorted
	IDF   []float32 `json:"idf,omitempty"`
	// Mean and Scale standardise the log length, if there is a text, and then the features.
	Mean    []float64 `json:"mean"`
	Scale   []float64 `json:"scale"`
	Weights []float32 `json:"weights"` // of the terms, and then of those
	Bias    float64   `json:"bias"`
}

// fitRouter asks one stage and pays for no other: the one with the highest predicted quality, less
// the price of its mean cost.
func fitRouter(s System) Family {
	rows := FitRows(s.Len())
	fit := s.Select(rows)
	blank := newRouter(fit.Inputs)
	x := blank.matrix(fit.Inputs)
	var f Family
	for stage := 1; stage < len(s.Stages); stage++ {
		gains := floats.SubTo(make([]float64, len(rows)), fit.Stages[stage].Quality, fit.Stages[0].Quality)
		r := blank
		r.Bias, r.Weights = x.ridge(gains, routerPenalty, func(int) bool { return true })
		heldOut := r.gains(s.Inputs)
		for fold := range min(routerFolds, len(rows)-1) {
			bias, weights := x.ridge(gains, routerPenalty, func(i int) bool { return i%routerFolds != fold })
			for i := fold; i < len(rows); i += routerFolds {
				heldOut[rows[i]] = bias + dot(x.rows[i], weights)
			}
		}
		f.Scorers, f.HeldOut = append(f.Scorers, Scorer{Stage: BeforeAnyStage, Router: &r}), append(f.HeldOut, heldOut)
	}
	f.Policies = sweepPrices(s, func(lambda float64) Policy { return route(s.Costs, f.HeldOut, lambda) })
	return f
}

// route returns the policy for one price, without the branches that no held-out row comes near.
func route(costs []float64, gains [][]float64, lambda float64) Policy {
	var p Policy
	for i, gain := range gains {
		if price := lambda * (costs[i+1] - costs[0]); price < floats.Max(gain) {
			p.Route = append(p.Route, beyond(i+1, i, price))
		}
	}
	return p
}

// terms returns the sorted terms of a text, each as often as it occurs.
func terms(words []int32) []int32 {
	hash := func(v uint64) int32 { return int32(v * 0x9e3779b97f4a7c15 >> (64 - termBits)) }
	all := make([]int32, 0, 2*len(words))
	for i, word := range words {
		all = append(all, hash(uint64(uint32(word))))
		if i > 0 {
			all = append(all, hash((uint64(uint32(words[i-1]))+1)<<32|uint64(uint32(word))))
		}
	}
	slices.Sort(all)
	return all
}

// dense returns the numbers of a row that are not terms.
func dense(in *Inputs, row int) []float64 {
	var values []float64
	if in.Words != nil {
		values = append(values, math.Log1p(float64(len(in.Words[row]))))
	}
	if in.Features != nil {
		for _, v := range in.Features[row] {
			values = append(values, float64(v))
		}
	}
	return values
}

// newRouter learns the vocabulary and the scales, and no weights yet.
func newRouter(in *Inputs) Router {
	var r Router
	rowsWith := map[int32]int{}
	for _, words := range in.Words {
		for _, term := range slices.Compact(terms(words)) {
			rowsWith[term]++
		}
	}
	maps.DeleteFunc(rowsWith, func(_ int32, rows int) bool { return rows < fewestRows })
	r.Terms = slices.Sorted(maps.Keys(rowsWith))
	for _, term := range r.Terms {
		r.IDF = append(r.IDF, float32(1+math.Log(float64(1+in.Len())/float64(1+rowsWith[term]))))
	}
	columns := make([][]float64, len(dense(in, 0)))
	for row := range in.Len() {
		for i, v := range dense(in, row) {
			columns[i] = append(columns[i], v)
		}
	}
	for _, column := range columns {
		// Together they have length 1 on average, as a text's terms have, so that one penalty suits both.
		mean, std := stat.PopMeanStdDev(column, nil)
		scale := 0.0
		if std > 1e-9*math.Abs(mean) {
			scale = 1 / (std * math.Sqrt(float64(len(columns))))
		}
		r.Mean, r.Scale = append(r.Mean, mean), append(r.Scale, scale)
	}
	return r
}

// vectors returns a function that gives the features of a row.
func (r *Router) vectors(in *Inputs) func(row int) []entry {
	place := make(map[int32]int32, len(r.Terms))
	for i, term := range r.Terms {
		place[term] = int32(i)
	}
	return func(row int) []entry {
		var vector []entry
		if in.Words != nil {
			vector = r.weighTerms(terms(in.Words[row]), place)
		}
		for i, v := range dense(in, row) {
			vector = append(vector, entry{int32(len(r.Terms) + i), float32((v - r.Mean[i]) * r.Scale[i])})
		}
		return vector
	}
}

// weighTerms returns the TF-IDF of sorted terms, with logarithmic counts and length 1.
func (r *Router) weighTerms(all []int32, place map[int32]int32) []entry {
	var vector []entry
	var squares float64
	for start, end := 0, 0; start < len(all); start = end {
		for end < len(all) && all[end] == all[start] {
			end++
		}
		if i, known := place[all[start]]; known {
			v := (1 + math.Log(float64(end-start))) * float64(r.IDF[i])
			vector, squares = append(vector, entry{i, float32(v)}), squares+v*v
		}
	}
	for i := range vector {
		vector[i].value /= float32(math.Sqrt(squares))
	}
	return vector
}

func (r *Router) matrix(in *Inputs) sparse {
	x, vector := sparse{width: len(r.Terms) + len(r.Mean)}, r.vectors(in)
	for row := range in.Len() {
		x.rows = append(x.rows, vector(row))
	}
	return x
}

// Check refuses a router whose parts do not fit one another, or the first row of some inputs.
func (r *Router) Check(in *Inputs) error {
	switch {
	case len(r.IDF) != len(r.Terms) || len(r.Scale) != len(r.Mean) || len(r.Weights) != len(r.Terms)+len(r.Mean):
		return errors.New("the parts of the router do not fit together")
	case in != nil && in.Len() > 0 && len(dense(in, 0)) != len(r.Mean):
		return errors.New("the inputs lack the text or the features that the router was fitted on")
	}
	return nil
}

// gains returns the prediction for each row.
func (r *Router) gains(in *Inputs) []float64 {
	gains, vector := make([]float64, in.Len()), r.vectors(in)
	for row := range gains {
		gains[row] = r.Bias + dot(vector(row), r.Weights)
	}
	return gains
}
