package deferral

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// Estimate predicts a stage's quality from several signals: a logistic function of their ranks.
type Estimate struct {
	Scales  Scales    `json:"scales"`
	Weights []float64 `json:"weights"`
	Bias    float64   `json:"bias"`
}

// NewEstimate fits an estimate to a stage's outcome on the held-out rows.
func NewEstimate(o *Outcome) *Estimate {
	const penalty = 5 // a few hundred rows must not give weight to a signal that is noise
	e := &Estimate{Scales: NewScales(o)}
	ranks := make([][]float64, len(e.Scales))
	for i, signal := range o.AllSignals() {
		ranks[i] = make([]float64, len(signal))
		for row, v := range signal {
			ranks[i][row] = e.Scales[i].Standard(v)
		}
	}
	e.Bias, e.Weights = fitLogistic(ranks, o.Quality, penalty)
	return e
}

// Scores returns minus the estimated quality of each row. The outcome must have the signals of the fit.
func (e *Estimate) Scores(o *Outcome) []float64 {
	scores, signals := make([]float64, o.Len()), o.AllSignals()
	for row := range scores {
		logit := e.Bias
		for i, scale := range e.Scales {
			logit += e.Weights[i] * scale.Standard(signals[i][row])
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
