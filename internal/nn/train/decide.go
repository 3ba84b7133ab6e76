package train

import (
	"math"

	"handoff/internal/nn/loss"
)

// Decide turns logits, rows x tasks x outputs, into the classes' probabilities and a score for each row,
// task and expert. The probabilities overwrite the logits. temperatures has one for each task, or is nil.
// overflow is row*tasks + task for the first logit that is not finite, or -1 if there is none.
//
// Extraction and bundles both call it, so they round alike, and a score falls on the same side of a threshold in both.
func Decide(l *loss.Loss, logits []float32, temperatures []float64) (probabilities []float32, scores []float64, overflow int) {
	outputs := l.Outputs()
	probabilities = logits[:0]
	for i := range len(logits) / outputs {
		g := logits[i*outputs:][:outputs]
		for k := range g {
			if temperatures != nil {
				g[k] = float32(float64(g[k]) / temperatures[i%len(temperatures)])
			}
			if !finite(g[k]) {
				return nil, nil, i
			}
		}
		var p []float64
		p, scores = l.Decide(g, scores)
		for _, v := range p {
			probabilities = append(probabilities, float32(v))
		}
	}
	return probabilities, scores, -1
}

// KeepUndeferred gives the lowest score to the inputs that a loss never defers, by the chance that
// the expert is right on each.
func KeepUndeferred(spec loss.Spec, scores, expertRight []float64) {
	for i, right := range expertRight {
		if spec.NeverDefers(right) {
			scores[i] = math.Inf(-1)
		}
	}
}
