// Package prepare decodes, resizes or draws images once, into shards of equal records.
package prepare

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"handoff/internal/dataset"
	"handoff/internal/dataset/imaging"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/dataset/shard"
	"handoff/internal/dataset/synth"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

// RawInput names the input of a prepare job that holds the uploaded records.
const RawInput = "raw"

// The most images that are in memory at once, and the most bytes that they have when fitted.
const (
	chunkRows  = 64
	chunkBytes = 256 << 20
)

// Spec is the settings of a prepare job. With neither Pixels nor Glyphs, records are image files.
type Spec struct {
	Size   imaging.Size       `json:"size"`
	Pixels *preprocess.Layout `json:"pixels,omitzero"` // records are raw pixels, laid out so
	Glyphs *synth.Glyphs      `json:"glyphs,omitzero"` // there is no input: the images are drawn
	Skip   bool               `json:"skip,omitzero"`   // unreadable images are left out
	Range  *imaging.Range     `json:"range,omitzero"`  // of image files of 16 bits
	View   imaging.Size       `json:"view,omitzero"`   // as imaging.Picture.Fit takes it
}

// Kind implements job.Spec.
func (Spec) Kind() (string, int) { return "prepare", 1 }

// run is a prepare job under way.
type run struct {
	Spec
	env        job.Env
	out        *shard.Writer
	progress   job.Progress
	unreadable []string
}

// Run does the work of a prepare job.
func (s Spec) Run(ctx context.Context, env job.Env) error {
	r := &run{Spec: s, env: env, out: shard.NewWriter(env)}
	convert := r.convertInput
	if s.Glyphs != nil {
		convert = r.drawGlyphs
	}
	if err := convert(ctx); err != nil {
		return err
	}
	if len(r.unreadable) > 0 && !s.Skip {
		return Unreadable(r.unreadable)
	}
	for _, problem := range r.unreadable {
		env.Log().Warn("skipped an unreadable image", "image", problem)
	}
	return r.out.Close(ctx)
}

// Unreadable returns the error that lists images, each given as "path: problem".
func Unreadable(images []string) error {
	return fault.Inputf("unreadable images (%d); mend or remove them, or set data.skip_unreadable: true\n  %s",
		len(images), dataset.Abbreviate(images, "\n  "))
}

func (r *run) drawGlyphs(ctx context.Context) error {
	records := make([]shard.Record, r.Glyphs.Train+r.Glyphs.Test)
	for i := range records {
		records[i].Row = int32(i)
	}
	r.progress.Steps = len(records)
	return r.convert(ctx, records)
}

func (r *run) convertInput(ctx context.Context) error {
	index, err := shard.ReadIndex(ctx, r.env, RawInput)
	if err != nil {
		return err
	}
	for _, row := range index.Skipped {
		r.out.Skip(row)
	}
	for _, s := range index.Shards {
		r.progress.Steps += len(s.Rows)
	}
	for _, s := range index.Shards {
		records, err := s.Read(ctx, r.env, RawInput)
		if err != nil {
			return err
		}
		if err := r.convert(ctx, records); err != nil {
			return err
		}
	}
	return nil
}

// convert decodes records on all the job's cores, and writes them in their order.
func (r *run) convert(ctx context.Context, records []shard.Record) error {
	for chunk := range slices.Chunk(records, min(max(chunkBytes/max(r.Size.Len(), 1), 1), chunkRows)) {
		pictures, problems := make([]imaging.Picture, len(chunk)), make([]error, len(chunk))
		var decoders errgroup.Group
		decoders.SetLimit(runtime.GOMAXPROCS(0))
		for i, record := range chunk {
			decoders.Go(func() error {
				if pictures[i], problems[i] = r.picture(record); problems[i] == nil {
					pictures[i] = pictures[i].Fit(r.Size, r.View)
				}
				return ctx.Err()
			})
		}
		if err := decoders.Wait(); err != nil {
			return err
		}
		for i, record := range chunk {
			if problems[i] != nil {
				r.unreadable = append(r.unreadable, fmt.Sprintf("%s: %v", record.Name, problems[i]))
				r.out.Skip(record.Row)
			} else if err := r.out.Add(ctx, shard.Record{Row: record.Row, Data: pictures[i].Pixels}); err != nil {
				return err
			}
		}
		r.progress.Step += len(chunk)
		r.env.Report(r.progress)
	}
	return nil
}

func (s Spec) picture(record shard.Record) (imaging.Picture, error) {
	switch {
	case s.Glyphs != nil:
		return s.Glyphs.Draw(int(record.Row)), nil
	case s.Pixels == nil:
		return imaging.Decode(record.Data, s.Range)
	case len(record.Data) != s.Pixels.Len():
		return imaging.Picture{}, errors.New("the record does not fit its layout")
	}
	return s.Pixels.Picture(record.Data), nil
}
