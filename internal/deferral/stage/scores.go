package stage

import (
	"context"
	"fmt"
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

const scoresInfoFile = "scores.json"

func scoresFile(split Split) string { return string(split) + ".scores.npy" }

// ScoresInfo describes a set of deferral scores.
type ScoresInfo struct {
	Tasks     int                 `json:"tasks"`
	Threshold *deferral.Threshold `json:"threshold,omitzero"` // the method's own, if it has one
}

type storedScoresInfo struct {
	Version int `json:"version"`
	ScoresInfo
}

// WriteScoresInfo adds the description of its scores to a job's result. Every set of scores needs it.
func WriteScoresInfo(ctx context.Context, out job.Outputs, info ScoresInfo) error {
	return job.WriteJSON(ctx, out, scoresInfoFile, storedScoresInfo{Version: version, ScoresInfo: info})
}

// WriteScores adds a split's scores, rows x tasks, to a job's result. Larger means defer, and minus
// infinity means never.
func WriteScores(ctx context.Context, out job.Outputs, split Split, info ScoresInfo, scores []float64) error {
	if i := slices.IndexFunc(scores, math.IsNaN); i >= 0 {
		return fault.Final(fmt.Errorf("deferral score %d of the %s rows is NaN", i, split))
	}
	return writeRows(ctx, out, scoresFile(split), scores, info.Tasks)
}

// ReadScoresInfo returns the description of the scores in an input.
func ReadScoresInfo(ctx context.Context, in job.Inputs, input string) (ScoresInfo, error) {
	var stored storedScoresInfo
	if err := job.ReadJSON(ctx, in, input, scoresInfoFile, &stored); err != nil {
		return ScoresInfo{}, err
	}
	return stored.ScoresInfo, checkVersion("set of scores", input, stored.Version)
}

// ReadScores returns a split's scores, and checks that they are rows x tasks.
func ReadScores(ctx context.Context, in job.Inputs, input string, split Split, rows, tasks int) ([]float64, error) {
	if rows == 0 {
		return nil, nil
	}
	array, err := readArray(ctx, in, input, scoresFile(split), []int{rows, tasks})
	if err != nil {
		return nil, err
	}
	return array.Float64s(), nil
}
