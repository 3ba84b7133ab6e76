package expert

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
	"handoff/internal/rng"
)

// votesFile holds the votes on the training rows, in the result of an expert whose spec says Resample.
const votesFile = "train.votes.npy"

// WriteVotes adds to the expert's result what Resample needs, if the spec asks for it.
func (s Spec) WriteVotes(ctx context.Context, out job.Outputs, data *dataset.Data) error {
	if !s.Resample {
		return nil
	}
	return out.Write(ctx, votesFile, npy.Encode([]int{len(data.Train.Votes)}, data.Train.Votes))
}

// Resamples reports whether the expert in an input answers the training rows anew in each epoch.
func Resamples(in job.Inputs, input string) bool { return slices.Contains(in.Files(input), votesFile) }

// Resample replaces that expert's answers on the training rows by those of an epoch. A missing one stays so.
func Resample(ctx context.Context, in job.Inputs, input string, data *dataset.Data, epoch int, answers []int32) error {
	file, err := in.Read(ctx, input, votesFile)
	if err != nil {
		return err
	}
	array, err := npy.Decode(file)
	if err != nil {
		return err
	}
	votes, classes, tasks := array.Float32s(), len(data.Info.Classes), len(data.Info.Tasks)
	if len(votes) != data.Train.Len()*classes {
		return fmt.Errorf("input %s has %d votes for %d rows of %d classes", input, len(votes), data.Train.Len(), classes)
	}
	draws := rng.New(data.Seed, "expert resample/"+input).Sub(uint64(epoch))
	for i, answer := range answers {
		if row := i / tasks; answer != dataset.Missing {
			answers[i] = drawVote(votes[row*classes:][:classes], draws.Sub(uint64(data.Train.Rows[row])).Sub(uint64(i%tasks)))
		}
	}
	return nil
}
