package handlers

import (
	"context"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/expert"
	"handoff/internal/deferral/stage"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/train"
)

// goal turns labels and an expert's answers into what a network is trained towards.
type goal struct {
	in      job.Inputs
	data    *dataset.Data
	subject train.Subject
	defers  bool
	impute  string
	distill *loss.Distill
	epoch   int // for an expert who answers anew in each
}

// targets returns the targets of every row of a split. Where there is nothing to learn, for want of
// a label or an answer, the weight is 0.
func (g goal) targets(ctx context.Context, name stage.Split) (train.Targets, error) {
	if hasInput(g.in, train.ExpertInputAt(1)) {
		return g.teamTargets(ctx, name)
	}
	labels, tasks := splitOf(g.data, name).Labels, len(g.data.Info.Tasks)
	var answers []int32
	var err error
	switch {
	case g.subject == train.ExpertDomain:
		labels, err = readDomain(ctx, g.in, name)
	case g.subject == train.ExpertCorrect || g.defers:
		answers, err = g.answers(ctx, train.ExpertInput, name)
	}
	if err != nil {
		return train.Targets{}, err
	}
	chance, err := expertChance(ctx, g.in, name, labels)
	if err != nil {
		return train.Targets{}, err
	}

	n := len(labels)
	label, answer := make([]int32, n), make([]int32, n)
	weight, correct, wrong := make([]float32, n), make([]float32, n), make([]float32, n)
	for i, y := range labels {
		answered := answers != nil && answers[i] != dataset.Missing
		if y == dataset.Missing || answers != nil && !answered && g.impute == "" {
			continue
		}
		label[i], weight[i] = y, 1
		switch {
		case answered:
			answer[i], correct[i] = answers[i], indicator(answers[i] == y)
		case g.impute == train.ImputeProbability:
			correct[i] = float32(chance[i])
		case g.impute == train.ImputeArgmax:
			correct[i] = indicator(chance[i] > 0.5)
		}
		if chance != nil {
			wrong[i] = float32(1 - chance[i])
		}
		if g.subject == train.ExpertCorrect {
			label[i] = int32(correct[i])
		}
	}
	columns := lowered.Feeds{loss.FeedLabel: {Ints: label}, loss.FeedWeight: {Floats: weight}}
	if g.defers {
		columns[loss.FeedAnswer] = lowered.Data{Ints: answer}
		columns[loss.FeedCorrect] = lowered.Data{Floats: correct}
		columns[loss.FeedExpertError] = lowered.Data{Floats: wrong}
	}
	return train.Targets{Tasks: tasks, Columns: columns}, nil
}

// teamTargets is targets for several experts. A missing answer drops only that expert's part of a row.
func (g goal) teamTargets(ctx context.Context, name stage.Split) (train.Targets, error) {
	labels, tasks := splitOf(g.data, name).Labels, len(g.data.Info.Tasks)
	var team [][]int32
	for hasInput(g.in, train.ExpertInputAt(len(team))) {
		answers, err := g.answers(ctx, train.ExpertInputAt(len(team)), name)
		if err != nil {
			return train.Targets{}, err
		}
		team = append(team, answers)
	}
	var label, right []int32
	var weight, correct, answered []float32
	for i, y := range labels {
		label, weight = append(label, max(y, 0)), append(weight, indicator(y != dataset.Missing))
		for _, answers := range team {
			known := y != dataset.Missing && answers[i] != dataset.Missing
			a := indicator(known && answers[i] == y)
			right, correct, answered = append(right, int32(a)), append(correct, a), append(answered, indicator(known))
		}
	}
	if g.subject == train.ExpertCorrect {
		return train.Targets{Tasks: tasks * len(team), Columns: lowered.Feeds{loss.FeedLabel: {Ints: right}, loss.FeedWeight: {Floats: answered}}}, nil
	}
	return train.Targets{Tasks: tasks, Columns: lowered.Feeds{
		loss.FeedLabel: {Ints: label}, loss.FeedWeight: {Floats: weight}, loss.FeedCorrect: {Floats: correct}, loss.FeedAnswered: {Floats: answered},
	}}, nil
}

func indicator(b bool) float32 {
	if b {
		return 1
	}
	return 0
}

// answers returns the answer of the expert in an input for each of a split's labels.
func (g goal) answers(ctx context.Context, input string, name stage.Split) ([]int32, error) {
	outcome, err := readOutcome(ctx, g.in, input, name, splitOf(g.data, name).Labels)
	if err == nil && g.epoch > 0 && expert.Resamples(g.in, input) {
		err = expert.Resample(ctx, g.in, input, g.data, g.epoch, outcome.Answer)
	}
	return outcome.Answer, err
}

// resamples reports whether the targets of the training rows change with the epoch.
func (g goal) resamples() bool {
	for i := 0; hasInput(g.in, train.ExpertInputAt(i)); i++ {
		if expert.Resamples(g.in, train.ExpertInputAt(i)) {
			return true
		}
	}
	return false
}

func readOutcome(ctx context.Context, in job.Inputs, input string, name stage.Split, labels []int32) (deferral.Outcome, error) {
	reader, err := stage.Open(ctx, in, input)
	if err != nil {
		return deferral.Outcome{}, err
	}
	return reader.Outcome(ctx, name, labels)
}

// expertChance returns a model's probability that the expert is right on each of a split's labels,
// or nil if the job has no such model.
func expertChance(ctx context.Context, in job.Inputs, name stage.Split, labels []int32) ([]float64, error) {
	if !hasInput(in, train.ExpertModelInput) {
		return nil, nil
	}
	reader, err := stage.Open(ctx, in, train.ExpertModelInput)
	if err != nil {
		return nil, err
	}
	chance := make([]float64, len(labels))
	err = reader.Scan(ctx, name, len(labels)/reader.Tasks, func(row, task int, p []float64) { chance[row*reader.Tasks+task] = p[1] })
	return chance, err
}
