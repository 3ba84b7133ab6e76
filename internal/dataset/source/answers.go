package source

import (
	"fmt"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/agree"
)

// checkAnswers warns of an expert's answers that look misread. A person may well be wrong on purpose in
// an experiment, so nothing is refused.
func (c *contents) checkAnswers(whose string, answers []int32) {
	labels, info := c.labels.Clean, c.labels.Info
	if len(answers) == 0 {
		return
	}
	score := agree.Of(answers, labels)
	if order := agree.Order(answers, labels, len(info.Classes)); order != nil {
		names := make([]string, len(order))
		for answer, class := range order {
			names[answer] = info.Classes[class]
		}
		c.warn("%s answers are right on %.1f%% of their rows, and would be on %.1f%% if %s stood for %s; check how they are coded",
			whose, score.Percent(), agree.Of(agree.Reorder(answers, order), labels).Percent(), dataset.Abbreviate(info.Classes, ", "), dataset.Abbreviate(names, ", "))
	} else if score.AtChance() {
		c.warn("%s answers are right on %.1f%% of their rows, which chance alone would give; check that they are in the data's order", whose, score.Percent())
	}
}

// listUnanswered lists the rows for which the data's own answers have none.
func (c *contents) listUnanswered() {
	answers, info := c.sides.Answers, c.labels.Info
	if len(answers) == 0 {
		return
	}
	tasks := len(info.Tasks)
	for i, part := range [][]int32{answers[:info.TrainRows*tasks], answers[info.TrainRows*tasks:]} {
		var silent []int
		for at, answer := range part {
			if answer == dataset.Missing {
				silent = append(silent, at/tasks)
			}
		}
		if silent != nil {
			file := "the data"
			if info.TrainRows > 0 && info.TestRows > 0 {
				file = []string{"the training file", "the test file"}[i]
			}
			c.leftOut = append(c.leftOut, fmt.Sprintf("the expert has no answer in these rows of %s, counted from 0: %s", file, dataset.Ranges(slices.Compact(silent))))
		}
	}
}
