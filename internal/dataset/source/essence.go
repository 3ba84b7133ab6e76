package source

import (
	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
)

// trainingFile is the fingerprints of what the rows of a source's training file hold.
type trainingFile struct{ rows, sides string }

// Essence returns a fingerprint of what a job with some needs sees of one seed's training rows, and of
// its held-out rows unless HoldoutFromTest. It leaves out the test file and the corruption of the test rows,
// so that a change to those need train nothing again.
func (s *Source) Essence(p Planned, seed int64, need dataset.Need) string {
	c, spec := s.contentsFor(seed), s.spec
	spec.Seed, spec.CorruptTest = seed, false
	if spec.Borrow > 0 || c.trainingExamples == nil { // any row of the data may count
		inputs := p.Inputs(need)
		inputs[dataset.SplitInput] = c.labelsKey
		return fingerprint.Of(spec, inputs, p.examples)
	}
	if spec.FromTest && spec.Test == 0 {
		spec.Holdout, spec.Calibration, spec.CorruptHoldout = 0, 0, false
	}
	file := c.training()
	if need&dataset.Columns == 0 {
		file.sides = ""
	}
	return fingerprint.Of(spec, file.rows, file.sides, p.examples[dataset.VectorsInput])
}

func (c *contents) training() trainingFile {
	if c.trainingFile == (trainingFile{}) {
		info := c.labels.Info
		rows, all := info.TrainRows, info.Rows()
		info.TestRows = 0
		labels, sides := c.labels, c.sides
		c.trainingFile = trainingFile{
			rows:  fingerprint.Of(info, c.trainingExamples(), head(labels.Clean, rows, all), head(labels.Noisy, rows, all), head(labels.Units, rows, all)),
			sides: fingerprint.Of(sides.GroupNames, head(sides.Groups, rows, all), head(sides.Answers, rows, all), head(sides.Votes, rows, all)),
		}
	}
	return c.trainingFile
}

// head returns the first rows of a column that has all of them, or none.
func head[T any](column []T, rows, all int) []T { return column[:len(column)/max(all, 1)*rows] }

// keepTrainingParts notes that the parts so far hold the training file's examples, and no others.
func (c *contents) keepTrainingParts() {
	parts := c.parts
	c.trainingExamples = func() any {
		var facts []any
		for _, p := range parts {
			facts = append(facts, p.upload.Key, p.prepare)
		}
		return facts
	}
}
