// Package preprocess turns raw examples into a model's inputs. Training, evaluation and prediction
// all go through one Encoder, so they cannot disagree.
package preprocess

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/imaging"
	"handoff/internal/jobs/job"
)

// Version is the version of Description, and of the tokeniser and resizing that it implies.
const Version = 1

const descriptionFile = "preprocess.json"

// Description is all that is needed to preprocess an input. It is JSON, to be kept with a model.
// Planning fills in what the files and settings say, and Fit what the training rows say.
type Description struct {
	Version int           `json:"version"`
	Input   dataset.Input `json:"input"`

	// Levels is the values that stand for black and white in arrays of images that are not uint8.
	Levels *imaging.Range `json:"levels,omitempty"`
	// PixelRange is the same for image files of 16 bits, if they do not use them all.
	PixelRange *imaging.Range `json:"pixel_range,omitempty"`
	// Recentered says that images are stored with regard to the model's view. It is set only if that
	// moves any image of the data.
	Recentered bool `json:"recentered,omitzero"`

	// Columns is one for each raw feature. Those of a table have names, and those of an array none.
	Columns  []Column `json:"columns,omitempty"`
	Unscaled bool     `json:"unscaled,omitzero"` // numbers are not standardised

	Text  string   `json:"text,omitzero"`   // the column that holds the text
	Words []string `json:"words,omitempty"` // Words[i] is token i + 2
}

// Column is a raw feature: a number, or a category that becomes one feature for each value.
type Column struct {
	Name        string `json:"name,omitzero"`
	Categorical bool   `json:"categorical,omitzero"`
	// Verbatim keeps apart what is otherwise one category: 007 and 7, or None and an empty cell.
	Verbatim bool     `json:"verbatim,omitzero"`
	Values   []string `json:"values,omitempty"` // any other value is all zeros
	Mean     float64  `json:"mean,omitzero"`    // also stands in for a missing number
	Std      float64  `json:"std,omitzero"`
}

// firstWord is the token of Words[0].
const firstWord = dataset.UnknownToken + 1

// StoredSize returns the shape of a row in a table of images.
func StoredSize(in dataset.Input) imaging.Size {
	return imaging.Size{Height: in.StoredHeight, Width: in.StoredWidth, Channels: in.Channels}
}

// View returns the view with which images are fitted to their stored size.
func (d *Description) View() imaging.Size {
	if !d.Recentered {
		return imaging.Size{}
	}
	return imaging.Size{Height: d.Input.Height, Width: d.Input.Width, Channels: d.Input.Channels}
}

// isTable reports whether records hold the cells of a table, rather than an array's floats.
func (d *Description) isTable() bool { return len(d.Columns) > 0 && d.Columns[0].Name != "" }

// ColumnNames lists the columns of a table that the examples come from. It is nil if they come from none.
func (d *Description) ColumnNames() []string {
	if d.Input.Kind == dataset.Tokens {
		return []string{d.Text}
	}
	var names []string
	for i := 0; i < len(d.Columns) && d.isTable(); i++ {
		names = append(names, d.Columns[i].Name)
	}
	return names
}

// Write adds the description to the result of a split job.
func (d *Description) Write(ctx context.Context, out job.Outputs) error {
	return job.WriteJSON(ctx, out, descriptionFile, d)
}

// Load returns the fitted description of the data that is among a job's inputs.
func Load(ctx context.Context, in job.Inputs) (*Description, error) {
	d := new(Description)
	if err := job.ReadJSON(ctx, in, dataset.SplitInput, descriptionFile, d); err != nil {
		return nil, err
	}
	return d, nil
}

// check refuses a description that was written by another release, or that contradicts itself.
func (d *Description) check() error {
	if d.Version != Version {
		return fmt.Errorf("the preprocessing has version %d, and this release knows version %d", d.Version, Version)
	}
	const maxSide, maxLength = 1 << 14, 1 << 20
	in := d.Input
	sound := true
	switch in.Kind {
	case dataset.Image:
		sound = 0 < in.Height && in.Height <= in.StoredHeight && in.StoredHeight <= maxSide &&
			0 < in.Width && in.Width <= in.StoredWidth && in.StoredWidth <= maxSide &&
			in.Channels > 0 && len(in.Mean) == in.Channels && len(in.Std) == in.Channels
		if slices.ContainsFunc(in.Std, func(std float32) bool { return !(std > 0) }) {
			return fmt.Errorf("the preprocessing divides by the standard deviations %v, which must be positive", in.Std)
		}
	case dataset.Features:
		sound = in.Features == d.featureCount()
	case dataset.Tokens:
		sound = 0 < in.Length && in.Length <= maxLength && in.Vocabulary == firstWord+len(d.Words)
	}
	if !sound {
		return fmt.Errorf("the preprocessing does not fit its %s input", in.Kind)
	}
	return nil
}

func (d *Description) featureCount() int {
	n := 0
	for _, c := range d.Columns {
		if c.Categorical {
			n += len(c.Values)
		} else {
			n++
		}
	}
	return n
}
