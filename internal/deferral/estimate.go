package deferral

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// Estimate predicts a stage's quality from several signals: a logistic function of their ranks.
type Estimate struct {
	Scales  Scales    `json:"scales"`
	Weights []float64 `json:"weights"`
	Bias    float64   `json:"bias"`
	// ByClass, if set, is the mean quality on each class. Its mean under the stage's probabilities, as a
	// logit, then has the last weight.
	ByClass []float64 `json:"by_class,omitempty"`
}

// newEstimate fits an estimate to a stage's outcome on the held-out rows.
func newEstimate(o *Outcome) *Estimate { return estimateOf(o, o, nil) }

// estimateOf fits an estimate of one stage's quality, on the rows that it answered, to another's outcome.
// With labels it reads that outcome's probabilities too, if it holds them.
func estimateOf(subject, o *Outcome, labels []int32) *Estimate {
	const penalty = 5 // a few hundred rows must not give weight to a signal that is noise
	e := &Estimate{Scales: newScales(o)}
	rows := subject.Answered()
	qualities, features := Pick(subject.Quality, rows), make([][]float64, len(e.Scales))
	for i, signal := range o.AllSignals() {
		for _, row := range rows {
			features[i] = append(features[i], e.Scales[i].Standard(signal[row]))
		}
	}
	if labels != nil && o.Probabilities != nil && len(rows) > 0 {
		features = append(features, e.fitClasses(qualities, Pick(labels, rows), Pick(o.Probabilities, rows)))
	}
	e.Bias, e.Weights = fitLogistic(features, qualities, penalty)
	return e
}

// fitClasses sets ByClass, and returns its feature on each row as it would be without that row, whose
// quality it would otherwise give away.
func (e *Estimate) fitClasses(qualities []float64, labels []int32, p [][]float32) []float64 {
	const priorRows = 4 // of each class, with the mean quality of all
	mean := (floats.Sum(qualities) + 1) / float64(len(qualities)+2)
	sums, counts := slices.Repeat([]float64{priorRows * mean}, len(p[0])), slices.Repeat([]float64{priorRows}, len(p[0]))
	for row, label := range labels {
		sums[label], counts[label] = sums[label]+qualities[row], counts[label]+1
	}
	e.ByClass = floats.DivTo(make([]float64, len(sums)), sums, counts)
	feature := make([]float64, len(labels))
	for row, label := range labels {
		all := e.ByClass[label]
		e.ByClass[label] = (sums[label] - qualities[row]) / (counts[label] - 1)
		feature[row], e.ByClass[label] = e.classFeature(p[row]), all
	}
	return feature
}

// MostClassChance keeps the logit of Estimate.ByClass finite.
const MostClassChance = 0.999

func (e *Estimate) classFeature(p []float32) float64 {
	var chance float64
	for class, v := range p {
		chance += float64(v) * e.ByClass[class]
	}
	chance = max(1-MostClassChance, min(chance, MostClassChance))
	return math.Log(chance / (1 - chance))
}

// Scores returns minus the estimated quality of each row. The outcome must have the signals of the fit.
func (e *Estimate) Scores(o *Outcome) []float64 {
	scores, signals := make([]float64, o.Len()), o.AllSignals()
	for row := range scores {
		logit := e.Bias
		for i, scale := range e.Scales {
			logit += e.Weights[i] * scale.Standard(signals[i][row])
		}
		if e.ByClass != nil {
			logit += e.Weights[len(e.Scales)] * e.classFeature(o.Probabilities[row])
		}
		scores[row] = -sigmoid(logit)
	}
	return scores
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// fitLogistic minimises the summed cross-entropy of targets from 0 to 1, plus penalty/2 times the
// squared weights, by Newton's method. features is by feature and then by row.
func fitLogistic(features [][]float64, targets []float64, penalty float64) (bias float64, weights []float64) {
	const steps, biasPenalty, longestStep, converged = 100, 1e-6, 5, 1e-9
	n := len(features) + 1
	w, x := make([]float64, n), make([]float64, n)
	x[0] = 1
	for range steps {
		gradient, hessian := make([]float64, n), make([]float64, n*n)
		for i := range w {
			hessian[i*n+i] = penalty
			if i == 0 {
				hessian[0] = biasPenalty
			}
			gradient[i] = hessian[i*n+i] * w[i]
		}
		for row, target := range targets {
			for i, feature := range features {
				x[i+1] = feature[row]
			}
			p := sigmoid(floats.Dot(w, x))
			floats.AddScaled(gradient, p-target, x)
			for i, v := range x {
				floats.AddScaled(hessian[i*n:][:n], p*(1-p)*v, x)
			}
		}
		var factors mat.Cholesky
		var step mat.VecDense
		if !factors.Factorize(mat.NewSymDense(n, hessian)) || factors.SolveVecTo(&step, mat.NewVecDense(n, gradient)) != nil {
			break // the fit is as exact as float64 allows
		}
		length := step.Norm(2)
		floats.AddScaled(w, -min(1, longestStep/length), step.RawVector().Data)
		if length < converged {
			break
		}
	}
	return w[0], w[1:]
}
