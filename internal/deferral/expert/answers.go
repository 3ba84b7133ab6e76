package expert

import (
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/rng"
)

// ModelInput is the input of an expert's job that holds the stage which plays the expert.
const ModelInput = "model"

// Spec is the settings of an expert's job. Its result is a stage of plain answers, on the training
// rows too, with scores that hold the expert's accuracy on each row's group.
type Spec struct {
	Type    string `json:"type"`
	Classes []int  `json:"classes,omitempty"`
	// Accuracy has one number for Classes, and one for each of the data's groups for Groups.
	Accuracy []float64 `json:"accuracy,omitempty"`
	// Group is the group that a Model was fitted on, if it was fitted on one.
	Group *int `json:"group,omitzero"`
	// Answered is the share of the training rows that keep their answers, if not all do.
	Answered *float64 `json:"answered,omitzero"`
	// Redraw picks another draw of the answers on the test rows alone.
	Redraw int `json:"redraw,omitzero"`
	// Resample has networks train on a new draw from the Votes in each epoch.
	Resample bool `json:"resample,omitzero"`
	// OwnConfidence puts a Model's largest probability in the scores, in place of its accuracy.
	OwnConfidence bool `json:"own_confidence,omitzero"`
	// Name gives one of several experts luck of their own.
	Name string `json:"name,omitzero"`
}

// Kind implements job.Spec.
func (Spec) Kind() (string, int) { return "expert", 1 }

// Answer returns the answers on a split, rows x tasks, of an expert of any kind but Model.
//
// A row's draws depend on its ID and the expert's name alone. They are the same whatever the expert's
// settings, so that those are compared on equal luck.
func (s Spec) Answer(data *dataset.Data, split *dataset.Split) []int32 {
	if s.Type == Answers {
		return slices.Clone(split.Answers)
	}
	draws := s.draws(data, "expert")
	if split == &data.Test && s.Redraw > 0 {
		draws = s.draws(data, "expert redraw").Sub(uint64(s.Redraw))
	}
	classes, tasks := len(data.Info.Classes), len(data.Info.Tasks)
	answers := make([]int32, len(split.Truth))
	for i, truth := range split.Truth {
		row := i / tasks
		luck := draws.Sub(uint64(split.Rows[row])).Sub(uint64(i % tasks))
		switch {
		case s.Type == Votes:
			answers[i] = drawVote(split.Votes[row*classes:][:classes], luck)
		case truth == dataset.Missing || s.Type == Groups && split.Groups[row] == dataset.Missing:
			answers[i] = dataset.Missing
		case s.Type == Groups:
			answers[i] = rightWith(s.Accuracy[split.Groups[row]], truth, classes, luck)
		case slices.Contains(s.Classes, int(truth)):
			answers[i] = rightWith(s.Accuracy[0], truth, classes, luck)
		default:
			answers[i] = int32(luck.Float(1) * float64(classes))
		}
	}
	return answers
}

func (s Spec) draws(data *dataset.Data, purpose string) rng.Stream {
	if s.Name != "" {
		purpose += ":" + s.Name
	}
	return rng.New(data.Seed, purpose)
}

// rightWith returns the truth with probability p, and otherwise one of the other classes.
func rightWith(p float64, truth int32, classes int, luck rng.Stream) int32 {
	if luck.Float(0) < p {
		return truth
	}
	return (truth + 1 + int32(luck.Float(1)*float64(classes-1))) % int32(classes)
}

func drawVote(votes []float32, luck rng.Stream) int32 {
	var total float64
	for _, v := range votes {
		total += float64(v)
	}
	drawn, sum := luck.Float(0)*total, 0.0
	for class, v := range votes {
		if sum += float64(v); drawn < sum {
			return int32(class)
		}
	}
	return dataset.Missing
}

// Withhold removes the answers of the training rows that the expert was not asked about. A larger
// share keeps all the answers that a smaller one does.
func (s Spec) Withhold(data *dataset.Data, answers []int32) {
	if s.Answered == nil {
		return
	}
	draws, tasks := s.draws(data, "expert answered"), len(data.Info.Tasks)
	for i := range answers {
		if draws.Float(uint64(data.Train.Rows[i/tasks])) >= *s.Answered {
			answers[i] = dataset.Missing
		}
	}
}
