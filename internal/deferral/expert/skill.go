package expert

import (
	"slices"

	"handoff/internal/dataset"
)

// Skill is what the oracle baselines are told about an expert: its accuracy on each group of rows.
// The groups are the expert's classes and the rest for Classes, and otherwise those of the data.
type Skill struct {
	spec     Spec
	tasks    int
	accuracy []float64 // by group, and last for rows that have none
}

// Skill returns the expert's true accuracy where the spec sets it, and otherwise measures it on the
// answers to the training rows.
func (s Spec) Skill(data *dataset.Data, trainAnswers []int32) Skill {
	skill := Skill{spec: s, tasks: len(data.Info.Tasks)}
	switch s.Type {
	case Classes:
		skill.accuracy = []float64{s.Accuracy[0], 1 / float64(len(data.Info.Classes))}
	case Groups:
		skill.accuracy = append(slices.Clone(s.Accuracy), 0)
	default:
		skill.accuracy = make([]float64, len(data.Info.Groups)+1)
		counts := make([]float64, len(skill.accuracy))
		for i, answer := range trainAnswers {
			if label := data.Train.Labels[i]; answer != dataset.Missing && label != dataset.Missing {
				group := skill.group(&data.Train, i)
				counts[group]++
				if answer == label {
					skill.accuracy[group]++
				}
			}
		}
		for group, n := range counts {
			skill.accuracy[group] /= max(n, 1)
		}
	}
	return skill
}

// group returns the group of the i-th label of a split.
func (s Skill) group(split *dataset.Split, i int) int {
	switch {
	case s.spec.Type == Classes && slices.Contains(s.spec.Classes, int(split.Truth[i])):
		return 0
	case s.spec.Type == Classes || split.Groups == nil || split.Groups[i/s.tasks] == dataset.Missing:
		return len(s.accuracy) - 1
	}
	return int(split.Groups[i/s.tasks])
}

// Accuracy returns the expert's accuracy on the group of each row and task.
func (s Skill) Accuracy(split *dataset.Split) []float64 {
	accuracy := make([]float64, len(split.Labels))
	for i := range accuracy {
		accuracy[i] = s.accuracy[s.group(split, i)]
	}
	return accuracy
}

// Domain is 1 for each row and task that is the expert's own, and 0 for the others. Its own are its
// classes, the group that it was fitted on, or else the groups on which it is most accurate.
func (s Skill) Domain(split *dataset.Split) []int32 {
	best := slices.Max(s.accuracy)
	own := func(group int) bool { return s.accuracy[group] == best }
	switch {
	case s.spec.Type == Classes:
		own = func(group int) bool { return group == 0 }
	case s.spec.Group != nil:
		own = func(group int) bool { return group == *s.spec.Group }
	}
	domain := make([]int32, len(split.Labels))
	for i := range domain {
		if own(s.group(split, i)) {
			domain[i] = 1
		}
	}
	return domain
}
