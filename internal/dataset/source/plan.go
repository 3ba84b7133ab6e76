package source

import (
	"fmt"
	"maps"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/prepare"
	"handoff/internal/dataset/split"
	"handoff/internal/jobs/job"
)

// Planned is the jobs and uploads that hold the data of one seed.
type Planned struct {
	split, columns string
	examples       map[string]string
}

// Inputs returns a new map of the inputs that a job with the given needs takes. Their names all
// begin with "data.". A job that leaves out Columns keeps its key when the expert changes.
func (p Planned) Inputs(need dataset.Need) map[string]string {
	inputs := map[string]string{dataset.SplitInput: p.split}
	if need&dataset.Columns != 0 && p.columns != "" {
		inputs[dataset.ColumnsInput] = p.columns
	}
	if need&dataset.Examples != 0 {
		maps.Copy(inputs, p.examples)
	}
	return inputs
}

func (s *Source) contentsFor(seed int64) *contents {
	if s.contents.redraw != nil {
		return s.contents.redraw(seed)
	}
	return s.contents
}

// Plan adds the uploads, the prepare jobs and the split job that one seed needs. Seeds share all
// but the last.
func (s *Source) Plan(b *job.Builder, seed int64) Planned {
	c := s.contentsFor(seed)
	p := Planned{examples: map[string]string{}}
	for i, part := range c.parts {
		p.examples[dataset.PartInput(i)] = part.plan(b, fmt.Sprintf("prepare %d/%d", i+1, len(c.parts)))
	}

	spec := s.spec
	spec.Seed = seed
	inputs := map[string]string{split.LabelsInput: b.AddUpload(job.Upload{Key: c.labelsKey, Label: "labels", Pack: c.labels.Write})}
	if spec.Preprocess.NeedsFit() || slices.ContainsFunc(c.parts, part.maySkip) {
		maps.Copy(inputs, p.examples)
	}
	p.split = b.Add(fmt.Sprintf("split seed=%d", seed), spec, job.Light, inputs)

	if c.vectors != nil {
		p.examples[dataset.VectorsInput] = b.AddUpload(*c.vectors)
	}
	if sides := c.sides.Sides(); sides.Groups != nil || sides.HasAnswers || sides.HasVotes {
		p.columns = b.AddUpload(job.Upload{Key: c.sidesKey, Label: "side columns", Pack: c.sides.Write})
	}
	return p
}

func (p part) plan(b *job.Builder, label string) string {
	if p.upload == nil {
		return b.Add(label, *p.prepare, job.Light, nil)
	}
	raw := b.AddUpload(*p.upload)
	if p.prepare == nil {
		return raw
	}
	return b.Add(label, *p.prepare, job.Light, map[string]string{prepare.RawInput: raw})
}

func (p part) maySkip() bool { return p.prepare != nil && p.prepare.Skip }

// Preview returns the data that jobs will load for a seed, but that no unreadable image is left
// out and no preprocessing is fitted. For a placeholder the splits are empty.
func (s *Source) Preview(seed int64) (*dataset.Data, error) {
	if s.Info.Placeholder {
		return &dataset.Data{Info: s.Info, Seed: seed}, nil
	}
	c, spec := s.contentsFor(seed), s.spec
	spec.Seed = seed
	data, err := spec.Apply(&c.labels, nil)
	if err != nil {
		return nil, err
	}
	data.Info = s.Info
	data.Attach(c.sides)
	return data, nil
}
