package handlers

import (
	"context"

	"handoff/internal/deferral/stage"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/train"
)

// addTeacher adds the teacher's softened probabilities to the targets of the training rows at some positions.
func (g goal) addTeacher(ctx context.Context, targets train.Targets, at []int32) error {
	reader, err := stage.Open(ctx, g.in, train.TeacherInput)
	if err != nil {
		return err
	}
	q, next := make([]float32, len(at)*reader.Tasks*reader.Classes), 0
	targets.Columns[loss.FeedTeacher] = lowered.Data{Floats: q}
	return reader.Scan(ctx, stage.Train, g.data.Train.Len(), func(row, _ int, p []float64) {
		if len(q) > next*len(p) && int(at[next/reader.Tasks]) == row {
			g.distill.Soften(q[next*len(p):], p)
			next++
		}
	})
}
