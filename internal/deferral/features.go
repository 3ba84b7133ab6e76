package deferral

import (
	"math"
	"slices"
	"sort"
)

// topCount is how many of the largest probabilities a trained rule sees.
const topCount = 10

// FeatureCount is the length of what a trained rule sees of L probabilities: L + 11.
func FeatureCount(classes int) int { return 1 + topCount + classes }

// Features fills dst, of length FeatureCount(len(p)), with the entropy of p, its ten largest values
// in falling order and padded with zeros, and its one-hot arg-max (Jitkrittum et al. 2023, appendix
// C.2). It returns what Summarize would.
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

// maxQuantiles bounds the size of a Scale.
const maxQuantiles = 256

// Scale is the quantiles of a signal on the held-out rows. Ranks among them put signals of any unit,
// infinite ones too, on one scale.
type Scale []Number

// NewScale returns the scale of some values. It leaves out NaN.
func NewScale(values []float64) Scale {
	sorted := slices.DeleteFunc(slices.Clone(values), math.IsNaN)
	slices.Sort(sorted)
	scale := make(Scale, min(len(sorted), maxQuantiles))
	for i := range scale {
		scale[i] = Number(sorted[(2*i+1)*len(sorted)/(2*len(scale))])
	}
	return scale
}

// Standard returns the rank of a value, with mean 0 and variance 1 on the held-out rows.
func (s Scale) Standard(v float64) float64 {
	below := sort.Search(len(s), func(i int) bool { return float64(s[i]) >= v })
	atMost := below + sort.Search(len(s)-below, func(i int) bool { return float64(s[below+i]) > v })
	return (float64(below+atMost+1)/float64(2*len(s)+2) - 0.5) * math.Sqrt(12)
}

// Scales holds a Scale for each of Outcome.AllSignals.
type Scales []Scale

// newScales returns the scales of a stage's signals.
func newScales(o *Outcome) Scales {
	var scales Scales
	for _, signal := range o.AllSignals() {
		scales = append(scales, NewScale(signal))
	}
	return scales
}

// Fill writes the standard rank of each of a row's signals to dst.
func (s Scales) Fill(dst []float32, signals [][]float64, row int) {
	for i, scale := range s {
		dst[i] = float32(scale.Standard(signals[i][row]))
	}
}

// RuleInput says what the network of a trained rule sees of a stage: the Features of its
// probabilities, if it has any, and then the ranks of its signals, if those say more.
type RuleInput struct {
	Classes int    `json:"classes,omitzero"`
	Scales  Scales `json:"scales,omitempty"`
}

// NewRuleInput describes the input for a stage, given its outcome on the held-out rows.
func NewRuleInput(o *Outcome, classes int) RuleInput {
	var in RuleInput
	if o.Columns.Has(Distribution) {
		in.Classes = classes
	}
	if in.Classes == 0 || len(o.Signals) > 0 {
		in.Scales = newScales(o)
	}
	return in
}

// Width is the length of the input.
func (in RuleInput) Width() int {
	if in.Classes == 0 {
		return len(in.Scales)
	}
	return FeatureCount(in.Classes) + len(in.Scales)
}

// FillSignals writes the part of the input that comes from the signals, for all rows of an outcome.
func (in RuleInput) FillSignals(dst []float32, o *Outcome) {
	width, signals := in.Width(), o.AllSignals()
	for row := range o.Len() {
		in.Scales.Fill(dst[(row+1)*width-len(in.Scales):], signals, row)
	}
}
