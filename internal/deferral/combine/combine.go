// Package combine joins an expert's answer with a model's probabilities (Kerrigan et al. 2021). With m the
// answer, the posterior of the label y is proportional to C[m, y] p_T(y): the expert's smoothed confusion
// matrix, times the model's probabilities at a fitted temperature.
package combine

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/deferral"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/train"
)

const (
	// LeastProbability stands in for 0, so that an expert can overrule a model whose output was rounded.
	LeastProbability = 1e-12
	// priorRows is how many rows of each class the smoothing counts as. They show the expert's overall accuracy.
	priorRows = 10
	// mostFitValues bounds the time that the temperature takes. One number gains nothing from more.
	mostFitValues = 2_000_000
)

// Combiner is fitted to one model and one expert.
type Combiner struct {
	// Model and Expert are their places among the stages.
	Model  int `json:"model"`
	Expert int `json:"expert"`

	Temperature float64 `json:"temperature"`
	// Accuracy is the expert's over all classes. The rest is counts of held-out rows: by label, and by
	// the expert's answer and then the label.
	Accuracy float64                   `json:"accuracy"`
	Totals   []int                     `json:"totals"`
	Counts   map[int32]map[int32]int32 `json:"counts"`
}

// Fit fits a combiner on the held-out rows. The model's outcome must hold its Probabilities.
func Fit(s deferral.System, model, expert int) *Combiner {
	p, answers := s.Stages[model].Probabilities, s.Stages[expert].Answer
	c := &Combiner{Model: model, Expert: expert, Totals: make([]int, len(p[0])), Counts: map[int32]map[int32]int32{}}
	answered, right := s.Stages[expert].Answered(), 0.0
	for _, row := range answered {
		answer, label := answers[row], s.Labels[row]
		if c.Counts[answer] == nil {
			c.Counts[answer] = map[int32]int32{}
		}
		c.Counts[answer][label]++
		c.Totals[label]++
		right += deferral.Grade(answer, label)
	}
	c.Accuracy = (right + 1) / float64(len(answered)+2)

	var logits, weights []float32
	var labels []int32
	for row := 0; row < len(p); row += 1 + len(p)*len(c.Totals)/mostFitValues {
		for _, v := range p[row] {
			logits = append(logits, float32(logOf(v)))
		}
		labels, weights = append(labels, s.Labels[row]), append(weights, 1)
	}
	targets := train.Targets{Tasks: 1, Columns: lowered.Feeds{loss.FeedLabel: {Ints: labels}, loss.FeedWeight: {Floats: weights}}}
	c.Temperature = train.Temperatures(logits, len(c.Totals), targets)[0]
	return c
}

func logOf(p float32) float64 { return math.Log(max(float64(p), LeastProbability)) }

// Check refuses a combiner that does not fit so many stages and classes.
func (c *Combiner) Check(stages, classes int) error {
	sound := c.Model >= 0 && c.Model < c.Expert && c.Expert < stages && len(c.Totals) == classes && classes > 1 &&
		c.Temperature > 0 && c.Accuracy > 0 && c.Accuracy < 1 && slices.Min(c.Totals) >= 0
	for _, byLabel := range c.Counts {
		for _, count := range byLabel {
			sound = sound && count >= 0
		}
	}
	if !sound {
		return errors.New("the confusion matrix or the temperature of combine does not fit the stages")
	}
	return nil
}

// Confusion returns the smoothed chance that the expert gives an answer, given the label.
func (c *Combiner) Confusion(answer, label int32) float64 {
	prior := (1 - c.Accuracy) / float64(len(c.Totals)-1)
	if label == answer {
		prior = c.Accuracy
	}
	return (float64(c.Counts[answer][label]) + priorRows*prior) / float64(c.Totals[label]+priorRows)
}

// Posterior returns the probability of each label, given the model's probabilities and the expert's answer.
func (c *Combiner) Posterior(p []float32, answer int32) []float64 {
	posterior := make([]float64, len(p))
	for label, v := range p {
		posterior[label] = math.Log(c.Confusion(answer, int32(label))) + logOf(v)/c.Temperature
	}
	total := floats.LogSumExp(posterior)
	for label, v := range posterior {
		posterior[label] = math.Exp(v - total)
	}
	return posterior
}

// Apply returns the system in which the combined answers stand in for the expert's own.
func (c *Combiner) Apply(s deferral.System) deferral.System {
	expert, combined := &s.Stages[c.Expert], deferral.NewClassifierOutcome(s.Len())
	for row, p := range s.Stages[c.Model].Probabilities {
		out := expert.At(row)
		if expert.Answers(row) {
			out = deferral.Summarize(c.Posterior(p, out.Answer), s.Labels[row])
		}
		combined.Set(row, out)
	}
	combined.Cost, combined.Unanswered = expert.Cost, expert.Unanswered
	s.Stages = slices.Clone(s.Stages)
	s.Stages[c.Expert] = combined
	return s
}
