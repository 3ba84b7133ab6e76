package source

import (
	"context"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/imaging"
	"handoff/internal/dataset/prepare"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/dataset/synth"
	"handoff/internal/fault"
	"handoff/internal/format/limit"
)

func (r reader) readGlyphs(context.Context) (*contents, error) {
	if r.Glyphs == nil {
		r.Glyphs = new(synth.Glyphs)
		r.Glyphs.SetDefaults()
	}
	g := *r.Glyphs
	input, err := r.imageInput(imageSet{native: imaging.Size{Height: g.Size, Width: g.Size, Channels: 1}, normalize: plainNormalize()})
	if err != nil {
		return nil, err
	}
	if bytes := (g.Train + g.Test) * max(input.RowLen(), g.Size*g.Size); bytes > limit.GeneratedBytes {
		return nil, fault.Setting("glyphs", "%d images of this size take %d GiB, which is beyond the limit of %d GiB",
			g.Train+g.Test, bytes>>30+1, limit.GeneratedBytes>>30)
	}
	labels := make([]int32, g.Train+g.Test)
	for row := range labels {
		labels[row] = g.Label(row)
	}
	c := newContents(strings.Split(synth.Alphabet[:g.Classes], ""), labels[:g.Train], labels[g.Train:])
	c.description.Input = input
	c.parts = []part{{prepare: &prepare.Spec{Size: preprocess.StoredSize(c.description.Input), Glyphs: &g}}}
	training := g
	training.Test = 0
	c.trainingExamples = func() any { return training }
	return c, nil
}

func (r reader) readGaussians(context.Context) (*contents, error) {
	if r.AnswersFile+r.VotesFile+r.GroupFile+r.NoisyLabels != "" || r.Recorded != nil {
		return nil, fault.Setting("source", "gaussians are drawn anew for each seed, so no file can describe their rows")
	}
	if r.Gaussians == nil {
		r.Gaussians = new(synth.Gaussians)
		r.Gaussians.SetDefaults()
	}
	g := *r.Gaussians
	drawn := map[int64]*contents{}
	draw := func(seed int64) *contents {
		if drawn[seed] == nil {
			drawn[seed] = r.gaussianContents(g, seed).seal()
		}
		return drawn[seed]
	}
	c := draw(0)
	c.redraw = draw
	return c, nil
}

func (r reader) gaussianContents(g synth.Gaussians, seed int64) *contents {
	sample := g.Sample(seed)
	c := newContents(Numbered(2), sample.Labels[:g.Train], sample.Labels[g.Train:])
	c.sides = dataset.SideColumns{GroupNames: Numbered(2), Groups: sample.Groups}
	c.description = r.featureDescription(g.Dimensions)
	var records [][]byte
	for row := range slices.Chunk(sample.Features, g.Dimensions) {
		records = append(records, preprocess.FloatRecord(row))
	}
	c.setRecords("gaussians", records)
	return c
}

func (r reader) featureDescription(features int) preprocess.Description {
	return preprocess.Description{
		Input:    dataset.Input{Kind: dataset.Features, Features: features},
		Unscaled: r.Standardize != nil && !*r.Standardize,
	}
}
