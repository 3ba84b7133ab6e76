package train

import (
	"slices"

	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
)

// Targets holds the feeds of a loss for a list of rows. Each column is rows x tasks, with any number of values in a cell.
type Targets struct {
	Tasks   int
	Columns lowered.Feeds
}

// Select returns the targets of the rows at the given positions.
func (t Targets) Select(at []int32) Targets {
	picked := Targets{Tasks: t.Tasks, Columns: lowered.Feeds{}}
	t.feed(picked.Columns, at)
	return picked
}

// Counts reports whether any task of a row has a weight.
func (t Targets) Counts(row int) bool {
	return slices.Max(t.Columns[loss.FeedWeight].Floats[row*t.Tasks:][:t.Tasks]) > 0
}

func (t Targets) feed(feeds lowered.Feeds, at []int32) {
	rows := max(len(t.Columns[loss.FeedWeight].Floats)/t.Tasks, 1)
	for name, column := range t.Columns {
		old, width := feeds[name], (len(column.Floats)+len(column.Ints))/rows
		feeds[name] = lowered.Data{Floats: gather(old.Floats, column.Floats, width, at), Ints: gather(old.Ints, column.Ints, width, at)}
	}
}

// accuracy is that of the whole system: where the network defers, the answer of the expert whom it
// prefers counts. Its own stands if that one gave none.
func (t Targets) accuracy(l *loss.Loss, logits []float32) float64 {
	labels, weights := t.Columns[loss.FeedLabel].Ints, t.Columns[loss.FeedWeight].Floats
	outputs := len(logits) / max(len(labels), 1)
	var right, total float64
	for i, weight := range weights {
		p, scores := l.Decide(logits[i*outputs:][:outputs], nil)
		score := slices.Max(scores)
		chosen := i*len(scores) + max(slices.Index(scores, score), 0)
		total += float64(weight)
		switch {
		case (score > 0 || score == 0 && !l.Strict) && (len(scores) == 1 || t.Columns[loss.FeedAnswered].Floats[chosen] > 0):
			right += float64(weight * t.Columns[loss.FeedCorrect].Floats[chosen])
		case slices.Index(p, slices.Max(p)) == int(labels[i]):
			right += float64(weight)
		}
	}
	return right / max(total, 1)
}
