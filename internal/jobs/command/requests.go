package command

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"handoff/internal/dataset/fingerprint"
	"handoff/internal/deferral/stage"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

// A log on which no model is trained has no examples. These inputs then hold its requests, by row ID.
const (
	TextsInput    = "texts"
	FeaturesInput = "features" // for stage.ReadInputs
)

const textsFile = "texts.json"

// TextsUpload returns the upload for TextsInput.
func TextsUpload(texts []string) job.Upload {
	content, _ := json.Marshal(texts) // strings always encode
	return job.Upload{
		Key: fingerprint.Of("upload", layoutVersion, "texts", sha256.Sum256(content)), Label: "texts of the log",
		Pack: func(ctx context.Context, out job.Outputs) error { return out.Write(ctx, textsFile, content) },
	}
}

// writeRequests writes a log's texts and features as if they were examples.
func (f *folder) writeRequests(ctx context.Context) error {
	rows := f.data.Info.Rows()
	if len(f.in.Files(TextsInput)) > 0 {
		var texts []string
		if err := job.ReadJSON(ctx, f.in, TextsInput, textsFile, &texts); err != nil {
			return err
		}
		if err := writeByID(f, textsFile, texts, func(own []string) ([]byte, error) { return json.Marshal(own) }); err != nil {
			return err
		}
	}
	if len(f.in.Files(FeaturesInput)) == 0 {
		return nil
	}
	inputs, err := stage.ReadInputs(ctx, f.in, FeaturesInput, rows)
	if err != nil {
		return err
	}
	return writeByID(f, "x.npy", inputs.Features, func(own [][]float32) ([]byte, error) {
		return npy.Encode([]int{len(own), len(own[0])}, slices.Concat(own...)), nil
	})
}

// writeByID gives each split a file with its part of some values.
func writeByID[T any](f *folder, name string, all []T, encode func([]T) ([]byte, error)) error {
	if len(all) != f.data.Info.Rows() {
		return fmt.Errorf("the log has %d requests for %d rows", len(all), f.data.Info.Rows())
	}
	for _, s := range f.splits {
		own := make([]T, s.Len())
		for i, id := range s.Rows {
			own[i] = all[id]
		}
		content, err := encode(own)
		if err == nil {
			err = f.dir.Write(s.file(name), content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
