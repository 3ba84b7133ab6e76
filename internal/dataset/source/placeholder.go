package source

import (
	"cmp"
	"context"

	"handoff/internal/dataset"
	"handoff/internal/dataset/imaging"
	"handoff/internal/dataset/prepare"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

// The guesses for data that is absent.
const (
	guessedRows     = 1_000_000
	guessedClasses  = 1000
	guessedFeatures = 10
)

// placeholder stands for data that lacks the file at path, so that a sweep's jobs can be listed.
func (r reader) placeholder(path string) (*contents, error) {
	c := newContents(r.Classes, nil, nil)
	info := &c.labels.Info
	info.Placeholder, info.TrainRows, info.TestRows = true, guessedRows, guessedRows
	c.warn("%s is absent, so the jobs are listed for placeholder data, and their number may differ", path)
	c.parts = []part{{upload: &job.Upload{
		Key:   uploadKey("placeholder", r.Files),
		Label: "absent data",
		Pack:  func(context.Context, job.Outputs) error { return fault.Inputf("%s does not exist", path) },
	}}}
	if len(r.Label) > 1 {
		info.Tasks = r.Label
	}
	if len(info.Classes) == 0 {
		info.Classes = Numbered(cmp.Or(len(r.Votes), guessedClasses))
	}
	r.guessSides(c)

	images := imageSet{native: imaging.Size{Channels: 3}, normalize: imagenetNormalize(), photos: true}
	set, named := namedSets()[r.Source]
	switch {
	case named:
		info.Classes, info.TrainRows, info.TestRows = set.classes, set.trainRows, set.testRows
		images = imageSet{native: set.layout.Size, normalize: set.normalize}
	case r.Source == "chexpert":
		info.Classes, info.Tasks, info.TestRows = chexpertClasses(), r.chexpertTasks(), 0
		c.sides.GroupNames, c.testShare = chexpertGroups(), chexpertTestShare
	case r.Source == "labels", r.Source == Log && !r.LogUse.Examples:
		info.TrainRows, c.parts = 0, nil
		return c, nil
	case r.Text != "":
		c.description = r.textDescription(defaultMaxTokens)
		return c, nil
	case r.Source == "gaussians", r.Source == "csv" && r.Image == "", r.Source == Log:
		c.description = preprocess.Description{Input: dataset.Input{Kind: dataset.Features, Features: guessedFeatures}}
		return c, nil
	}
	var err error
	c.description.Input, err = r.imageInput(images)
	c.parts[0].prepare = &prepare.Spec{Size: preprocess.StoredSize(c.description.Input)}
	return c, err
}

func (r reader) guessSides(c *contents) {
	if r.Group+r.GroupFile != "" || r.Source == "gaussians" {
		c.sides.GroupNames = Numbered(2)
	}
	if len(r.Answers) > 0 || r.AnswersFile != "" {
		c.sides.Answers = []int32{}
	}
	if len(r.Votes) > 0 || r.VotesFile != "" {
		c.sides.Votes = []float32{}
	}
}
