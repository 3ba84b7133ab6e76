package preprocess

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/shard"
	"handoff/internal/jobs/job"
)

// NeedsFit reports whether Fit reads any examples.
func (d *Description) NeedsFit() bool {
	return d.Input.Kind == dataset.Features || d.Input.Kind == dataset.Tokens
}

// Fit learns the scaling, the categories or the vocabulary from the training rows alone.
func (d *Description) Fit(ctx context.Context, in job.Inputs, trainRows []int32) error {
	switch d.Input.Kind {
	case dataset.Features:
		return d.fitColumns(ctx, in, trainRows)
	case dataset.Tokens:
		return d.fitWords(ctx, in, trainRows)
	}
	return nil
}

// moments is Welford's running mean and sum of squared deviations.
type moments struct{ n, mean, squares float64 }

func (m *moments) add(v float64) {
	m.n++
	delta := v - m.mean
	m.mean += delta / m.n
	m.squares += float64(delta * (v - m.mean)) // unfused, for equal results on every processor
}

func (d *Description) fitColumns(ctx context.Context, in job.Inputs, rows []int32) error {
	if !d.isTable() {
		d.Columns = make([]Column, d.Input.Features)
	}
	values, numbers := make([]rawValue, len(d.Columns)), make([]moments, len(d.Columns))
	categories := make([]map[string]bool, len(d.Columns))
	for i := range categories {
		categories[i] = map[string]bool{}
	}
	err := shard.Visit(ctx, in, rows, func(_ int, record []byte) error {
		if err := d.decodeFeatures(values, record); err != nil {
			return err
		}
		for i, v := range values {
			if d.Columns[i].Categorical {
				categories[i][v.category] = true
			} else if !math.IsNaN(v.number) {
				numbers[i].add(v.number)
			}
		}
		return nil
	})
	for i, m := range numbers {
		c := &d.Columns[i]
		c.Values, c.Mean = slices.Sorted(maps.Keys(categories[i])), m.mean
		if m.squares > 0 {
			c.Std = math.Sqrt(m.squares / m.n)
		}
	}
	d.Input.Features = d.featureCount()
	return err
}

// fitWords keeps the commonest words that the planned vocabulary has room for.
func (d *Description) fitWords(ctx context.Context, in job.Inputs, rows []int32) error {
	counts := map[string]int{}
	err := shard.Visit(ctx, in, rows, func(_ int, record []byte) error {
		words := Tokenize(string(record))
		for _, word := range words[:min(len(words), d.Input.Length)] {
			counts[word]++
		}
		return nil
	})
	words := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	d.Words = words[:min(len(words), d.Input.Vocabulary-firstWord)]
	d.Input.Vocabulary = VocabularySize(len(d.Words))
	return err
}

// VocabularySize returns the number of token IDs that a vocabulary of so many words has.
func VocabularySize(words int) int { return firstWord + words }
