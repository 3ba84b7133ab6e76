package logged

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
	"handoff/internal/deferral"
	"handoff/internal/deferral/stage"
	"handoff/internal/fault"
	"handoff/internal/format/table"
	"handoff/internal/jobs/job"
)

// Input is the input of a log job that holds a Stage's upload.
const Input = "log"

// whole is the one split of an upload: every row of the data, by ID.
const whole stage.Split = "all"

// Stage is one model's outcome on every row of a log.
type Stage struct {
	deferral.Outcome
	Form Form

	labelled      bool // the data has classes
	classes       int  // that it gives probabilities for
	probabilities []float64
	signals       []string
}

// append adds the rows of the next table.
func (s *Stage) append(r reading, t *table.Table) error {
	classes := len(r.probabilities) / t.Len()
	if !s.labelled {
		r.Answer = nil
	}
	if s.Quality == nil {
		s.Outcome = deferral.Outcome{Columns: r.Columns, Unit: r.Unit, Quality: r.Quality, Cost: r.Cost, Answer: r.Answer, Confidence: r.Confidence, Signals: r.Signals}
		s.classes, s.probabilities, s.signals = classes, r.probabilities, r.signals
		return nil
	}
	if classes != s.classes {
		return fault.Inputf("%s has probabilities of %d classes, and the file before it of %d", t.Name, classes, s.classes)
	}
	s.Quality, s.Cost, s.Answer = slices.Concat(s.Quality, r.Quality), append(s.Cost, r.Cost...), append(s.Answer, r.Answer...)
	s.Confidence, s.probabilities = append(s.Confidence, r.Confidence...), append(s.probabilities, r.probabilities...)
	for i := range s.Signals {
		s.Signals[i] = append(s.Signals[i], r.Signals[i]...)
	}
	return nil
}

// settleColumns adds the columns that only the values show.
func (s *Stage) settleColumns() {
	if slices.ContainsFunc(s.Quality, func(q float64) bool { return q > 0 && q < 1 }) {
		s.Columns |= deferral.HasGrades
	}
	isChance := s.Form.Lead != "" && (s.Form.Lead == s.Form.Confidence || s.Form.Lead == s.Form.Probabilities)
	if isChance && !slices.ContainsFunc(s.Confidence, func(v float64) bool { return v < 0 || v > 1+1e-6 }) {
		s.Columns |= deferral.HasChance
	}
	if s.labelled && s.classes > 0 {
		s.Columns |= deferral.HasTruth
	}
}

// Upload returns the stage as the input of a log job, for data with so many classes. Its key depends on
// the values alone, so a log in another format or order of columns repeats no work.
func (s *Stage) Upload(label string, classes int) job.Upload {
	if s.Answer == nil || s.classes > 0 {
		classes = s.classes
	}
	info := stage.Info{Tasks: 1, Classes: classes, Table: &stage.Table{Columns: s.Columns, Unit: s.Unit, Signals: s.signals}}
	var digests []string
	for _, column := range append([][]float64{s.Quality, s.Cost, s.Confidence, s.probabilities}, s.Signals...) {
		digests = append(digests, digest(slices.Chunk(column, 1<<12)))
	}
	return job.Upload{
		Key: fingerprint.Of("log", 1, info, digests, digest(slices.Chunk(s.Answer, 1<<12))), Label: label,
		Pack: func(ctx context.Context, out job.Outputs) error {
			if err := writeSplit(ctx, out, whole, info, s.Outcome, s.probabilities); err != nil {
				return err
			}
			return stage.WriteInfo(ctx, out, info)
		},
	}
}

// InputsUpload returns what a rule may route on, as an input of an evaluation.
func InputsUpload(in *deferral.Inputs) job.Upload {
	return job.Upload{
		Key: fingerprint.Of("log inputs", 1, digest(slices.Values(in.Words)), digest(slices.Values(in.Features))), Label: "inputs of the log",
		Pack: func(ctx context.Context, out job.Outputs) error { return stage.WriteInputs(ctx, out, in) },
	}
}

func digest[T float64 | float32 | int32](parts func(yield func([]T) bool)) string {
	h := sha256.New()
	var data []byte
	for part := range parts {
		data = binary.LittleEndian.AppendUint64(data[:0], uint64(len(part)))
		for _, v := range part {
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(float64(v)))
		}
		h.Write(data)
	}
	return hex.EncodeToString(h.Sum(nil))
}

func writeSplit(ctx context.Context, out job.Outputs, split stage.Split, info stage.Info, o deferral.Outcome, probabilities []float64) error {
	if probabilities != nil {
		if err := stage.WriteProbabilities(ctx, out, split, info, probabilities); err != nil {
			return err
		}
	}
	return stage.WriteOutcome(ctx, out, split, info, o)
}

// Spec is the settings of a log job, which deals the rows of an uploaded Stage into the splits of one seed.
type Spec struct {
	// TrainRows covers the training rows too, which an expert needs.
	TrainRows bool `json:"train_rows,omitzero"`
}

// Kind implements job.Spec.
func (Spec) Kind() (string, int) { return "log", 1 }

// Run writes the stage.
func (s Spec) Run(ctx context.Context, env job.Env) error {
	data, err := dataset.Load(ctx, env)
	if err != nil {
		return err
	}
	reader, err := stage.Open(ctx, env, Input)
	if err != nil {
		return err
	}
	all, err := reader.Outcome(ctx, whole, slices.Repeat([]int32{dataset.Missing}, data.Info.Rows()))
	if err != nil {
		return err
	}
	for name, split := range data.Splits() {
		if split.Len() == 0 || split == &data.Train && !s.TrainRows {
			continue
		}
		rows := make([]int, split.Len())
		for i, id := range split.Rows {
			rows[i] = int(id)
		}
		var probabilities []float64
		if all.Columns.Has(deferral.HasProbabilities) {
			err = reader.Scan(ctx, whole, data.Info.Rows(), func(row, _ int, p []float64) {
				if _, wanted := slices.BinarySearch(rows, row); wanted {
					probabilities = append(probabilities, p...)
				}
			})
		}
		if err == nil {
			err = writeSplit(ctx, env, stage.Split(name), reader.Info, all.Select(rows), probabilities)
		}
		if err != nil {
			return err
		}
	}
	return stage.WriteInfo(ctx, env, reader.Info)
}
