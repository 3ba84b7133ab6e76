package stats

import "math"

// Ranking accumulates the AU-ROC and AU-PR of binary examples, taken in falling order of score.
// Its zero value is ready.
type Ranking struct {
	positives, negatives float64
	ordered              float64 // pairs with the positive above the negative; a tie counts half
	precision            float64 // the precision at each positive, summed
}

// AddTie adds all examples that share the next lower score.
func (r *Ranking) AddTie(positives, negatives int) {
	p, n := float64(positives), float64(negatives)
	r.ordered += n * (r.positives + p/2)
	r.positives += p
	r.negatives += n
	if positives > 0 {
		r.precision += p * r.positives / (r.positives + r.negatives)
	}
}

// AUROC is the area under the ROC curve. It needs examples of both classes.
func (r *Ranking) AUROC() float64 {
	if r.positives == 0 || r.negatives == 0 {
		return math.NaN()
	}
	return r.ordered / (r.positives * r.negatives)
}

// AUPR is the average precision. It needs a positive example.
func (r *Ranking) AUPR() float64 {
	if r.positives == 0 {
		return math.NaN()
	}
	return r.precision / r.positives
}
