package onnx

import (
	"math"

	"handoff/internal/deferral"
)

// decide is deferral.Policy.Next: it returns the highest score that some branches read, and the stage that
// they choose, or otherwise. like is any value with a row for each input.
func (g *builder) decide(branches []deferral.Branch, scoreOf func(scorer int) value, otherwise int, like value) (highest, next value) {
	highest, next = g.filled(math.Inf(-1), like), g.repeat(g.ints(otherwise), like, 1)
	scores, furthest := map[int]value{}, g.scalar(-1)
	for i, b := range branches {
		if scores[b.Score] == "" {
			if scores[b.Score] = scoreOf(b.Score); i == 0 {
				highest = scores[b.Score]
			} else {
				highest = g.op("Max", highest, scores[b.Score])
			}
		}
		score := scores[b.Score]
		applies := g.exceeds(score, float64(b.Above))
		if !math.IsInf(float64(b.AtMost), 1) {
			applies = g.op("And", applies, g.op("Not", g.exceeds(score, float64(b.AtMost))))
		}
		if len(branches) > 1 {
			margin := g.sub(score, g.scalar(float64(b.Above)))
			applies = g.op("And", applies, g.op("Greater", margin, furthest))
			furthest = g.op("Where", applies, margin, furthest)
		}
		next = g.op("Where", applies, g.ints(b.Ask), next)
	}
	return highest, next
}

// exceeds is score > threshold in float32. A threshold is often one of the scores, and many rows may tie
// with it, so it is rounded to the nearest float32 as they are.
func (g *builder) exceeds(score value, threshold float64) value {
	rounded := float64(float32(threshold))
	if threshold < rounded && math.Nextafter(threshold, rounded) == rounded { // as deferral.Threshold spells "or more"
		return g.op("GreaterOrEqual", score, g.scalar(rounded))
	}
	return g.op("Greater", score, g.scalar(rounded))
}
