package train

import (
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/augment"
	"handoff/internal/dataset/loader"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
	"handoff/internal/rng"
)

// feeder turns batches of examples into a network's feeds, reusing their buffers.
type feeder struct {
	feeds   lowered.Feeds
	input   dataset.Input
	augment []string
	draws   rng.Stream
}

func (f *feeder) feed(b loader.Batch, epoch int) {
	width := f.input.RowLen()
	switch f.input.Kind {
	case dataset.Image:
		f.feedImages(b, epoch)
	case dataset.Tokens:
		f.feeds[model.FeedTokens] = lowered.Data{Ints: gather(f.feeds[model.FeedTokens].Ints, b.Table.Tokens, width, b.Index)}
	default:
		f.feeds[model.FeedFeatures] = lowered.Data{Floats: gather(f.feeds[model.FeedFeatures].Floats, b.Table.Features, width, b.Index)}
	}
}

func (f *feeder) feedImages(b loader.Batch, epoch int) {
	n := len(b.Index) * len(augment.Affine{})
	affine := slices.Grow(f.feeds[graph.FeedAffine].Floats[:0], n)[:n]
	augment.Fill(affine, f.input, f.augment, f.draws, epoch, b.Rows)
	f.feeds[graph.FeedAffine] = lowered.Data{Floats: affine}

	rows := append(f.feeds[graph.FeedRows].Ints[:0], b.Index...)
	if f.input.Streamed { // the batch is a table of its own
		f.feeds[graph.FeedImages] = lowered.Data{Bytes: gather(f.feeds[graph.FeedImages].Bytes, b.Table.Pixels, f.input.RowLen(), b.Index)}
		for i := range rows {
			rows[i] = int32(i)
		}
	}
	f.feeds[graph.FeedRows] = lowered.Data{Ints: rows}
}

// gather copies some rows of a table into buffer's memory.
func gather[T any](buffer, table []T, width int, rows []int32) []T {
	if table == nil {
		return nil
	}
	buffer = buffer[:0]
	for _, row := range rows {
		buffer = append(buffer, table[int(row)*width:][:width]...)
	}
	return buffer
}
