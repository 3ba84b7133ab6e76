package imported

import (
	"math"

	"handoff/internal/fault"
)

// pair is a column of classes and a column of numbers. They are an answer and its confidence, or
// else the number is one class's probability, and the class beside it is the answer or the truth.
type pair struct {
	answers, scores []float64
	lowest, highest float64 // of the scores beside an answer
}

// checkPair reads a sheet's pair of columns as answers with their confidence, or leaves the sheet
// with the one column that counts.
func (p *Predictions) checkPair(s *sheet) error {
	answer, score := s.answer, s.columns[0]
	mayBeTruth, as := s.roleOf(answer) == labelRole, p.want.As
	_, isOfAClass := classOfOnlyColumn(s.Header[score], p.want.Classes)
	switch {
	case as == Answers, p.want.Last && !mayBeTruth && as == "":
		s.columns = []int{answer}
		return nil
	case isOfAClass:
		return nil
	}
	binary := len(p.want.Classes) == 2
	answers, err := p.readAnswers(s.Strings(answer))
	named, order := p.named, p.order
	if p.named, p.order = false, nil; err != nil && mayBeTruth && binary && as != Confidences {
		return nil
	} else if err != nil {
		return err
	}
	c, err := readPair(s, answers, score)
	if err != nil {
		return err
	}
	// Of two classes, the one that is answered has at least half the probability.
	inRange := c.lowest >= -rangeTolerance && c.highest <= 1+rangeTolerance
	isSure := inRange && c.lowest >= 0.5
	isTruth := mayBeTruth && c.repeats(p.want.Labels)
	switch {
	case as == Confidences, !binary:
	case as != "" && (!isSure || isTruth), !isSure && (isTruth || c.followsScore(inRange)):
		return nil
	case !isSure && s.roleOf(score) != confidenceRole:
		return fault.Inputf("%s: the column %s may be the confidence in the answer %s, or the probability of class %s; "+
			"say which, with --as confidences or --as probabilities (%q or %q)",
			s.Name, s.columnName(score), s.columnName(answer), p.want.Classes[1], "as: confidences", "as: probabilities")
	}
	if !inRange {
		return fault.Inputf("%s: the column %s runs from %.6g to %.6g, so it is not the probability of the answer; "+
			"read other signals from a log, with --log", s.Name, s.columnName(score), c.lowest, c.highest)
	}
	p.Kind, p.Binary, p.named, p.order, s.columns = Confidences, binary && isSure, named, order, []int{answer, score}
	for row, class := range c.answers {
		p.held = append(p.held, class, c.scores[row])
	}
	return nil
}

func readPair(s *sheet, answers []float64, score int) (pair, error) {
	c := pair{answers: answers, scores: make([]float64, len(answers)), lowest: math.Inf(1), highest: math.Inf(-1)}
	for row, answer := range answers {
		if answer < 0 {
			continue
		}
		v, err := s.Number(row, score)
		if err != nil {
			return c, err
		}
		if math.IsNaN(v) {
			return c, fault.Inputf("%s: a prediction is NaN or missing", s.where(row))
		}
		c.scores[row], c.lowest, c.highest = v, min(c.lowest, v), max(c.highest, v)
	}
	const surelyPercent = 20 // and neither a logit nor a rating out of 5 or 10
	if c.lowest >= 0 && c.highest > surelyPercent && c.highest <= 100 {
		for row := range c.scores {
			c.scores[row] /= 100
		}
		c.lowest, c.highest = c.lowest/100, c.highest/100
	}
	return c, nil
}

// repeats reports whether no label is known to differ from the class beside the score.
func (c pair) repeats(labels []int32) bool {
	for row, label := range labels {
		if c.answers[row] != float64(label) {
			return false
		}
	}
	return true
}

// followsScore reports whether the answer is the second class just where the score is high.
func (c pair) followsScore(isProbability bool) bool {
	middle := 0.0
	if isProbability {
		middle = 0.5
	}
	for row, answer := range c.answers {
		if answer == 0 && c.scores[row] > middle || answer == 1 && c.scores[row] < middle {
			return false
		}
	}
	return true
}
