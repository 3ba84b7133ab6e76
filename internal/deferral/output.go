// Package deferral holds the rules that score an input for deferral, and the exact curves that
// follow from the scores. The highest scores are deferred first.
package deferral

import "math"

// Output is all that rules and metrics need to know of one stage's probabilities on one example.
type Output struct {
	Answer     int32   // the first most probable class, or -1 where the stage gave no answer
	Confidence float64 // max p
	Entropy    float64 // in nats
	Truth      float64 // p[y]; 0 where the label is unknown
	Positive   float64 // p[1], which ranks the examples of a binary task
}

// Summarize reduces the probabilities p of an example. A negative label means that it is unknown.
// All-zero probabilities mean that the stage gave no answer.
func Summarize(p []float64, label int32) Output {
	out := Output{Answer: -1}
	for class, v := range p {
		if v > out.Confidence {
			out.Answer, out.Confidence = int32(class), v
		}
		if v > 0 {
			out.Entropy -= v * math.Log(v)
		}
	}
	if label >= 0 {
		out.Truth = p[label]
	}
	if len(p) > 1 {
		out.Positive = p[1]
	}
	return out
}

// Correct is 1 if the answer is the label, and 0 if not.
func (o Output) Correct(label int32) float64 {
	if o.Answer == label {
		return 1
	}
	return 0
}

// topCount is how many of the largest probabilities a trained rule sees.
const topCount = 10

// FeatureCount is the length of the input of a trained rule: L + 11.
func FeatureCount(classes int) int { return 1 + topCount + classes }

// Features fills dst, of length FeatureCount(len(p)), with the input of a trained rule: the
// entropy of p, its ten largest values in falling order and padded with zeros, and its one-hot
// arg-max (Jitkrittum et al. 2023, appendix C.2). It returns what Summarize would.
func Features(dst []float32, p []float64, label int32) Output {
	clear(dst)
	out := Summarize(p, label)
	dst[0] = float32(out.Entropy)
	top := dst[1 : 1+topCount]
	for _, v := range p {
		place := topCount
		for place > 0 && top[place-1] < float32(v) {
			place--
		}
		if place < topCount {
			copy(top[place+1:], top[place:])
			top[place] = float32(v)
		}
	}
	if out.Answer >= 0 {
		dst[1+topCount+int(out.Answer)] = 1
	}
	return out
}
