package preprocess

import (
	"context"
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

const vectorsFile = "vectors.npy"

// WriteVectors stores pretrained word vectors, words x width, as an upload.
func WriteVectors(ctx context.Context, out job.Outputs, words []string, width int, values []float32) error {
	if err := out.Write(ctx, vectorsFile, npy.Encode([]int{len(words), width}, values)); err != nil {
		return err
	}
	return dataset.WriteHeader(ctx, out, words)
}

// ApplyVectors overwrites the rows of a freshly drawn embedding table, Vocabulary x VectorWidth, for
// which there are pretrained vectors, and returns their number. Without vectors it does nothing.
func ApplyVectors(ctx context.Context, in job.Inputs, embedding []float32) (int, error) {
	if len(in.Files(dataset.VectorsInput)) == 0 {
		return 0, nil
	}
	d, err := Load(ctx, in)
	if err != nil {
		return 0, err
	}
	e, err := d.Encoder()
	if err != nil {
		return 0, err
	}
	words, err := dataset.ReadHeader[[]string](ctx, in, dataset.VectorsInput)
	if err != nil {
		return 0, err
	}
	file, err := in.Read(ctx, dataset.VectorsInput, vectorsFile)
	if err != nil {
		return 0, err
	}
	vectors, err := npy.Decode(file)
	if err != nil {
		return 0, err
	}
	width := d.Input.VectorWidth
	if len(embedding) != d.Input.Vocabulary*width || vectors.Len() != len(words)*width {
		return 0, fmt.Errorf("an embedding of %d weights does not fit %d tokens with vectors of %d", len(embedding), d.Input.Vocabulary, width)
	}
	values, applied := vectors.Float32s(), 0
	for i, word := range words {
		if token, known := e.tokens[word]; known {
			copy(embedding[int(token)*width:][:width], values[i*width:])
			applied++
		}
	}
	return applied, nil
}
