package logged

import (
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// Replies is what a model said of some new requests, about which it may not have been asked yet.
type Replies struct {
	deferral.Outcome
	Probabilities [][]float64 // by row; nil if it gives none
	Answers       []string    // as they are spelt; nil if it gives none
	Asked         []bool
}

// Use says what a policy reads of a model's reply. The reply need have nothing else.
type Use struct {
	Confidence, Probabilities bool
	Signals                   bool // all of them
}

// reduced returns the form without the signals that are of no use, and without any that a table lacks
// and that may be left out.
func (f Form) reduced(use Use, has func(column string) bool) Form {
	f.Signals = slices.Clone(f.Signals)
	for _, r := range f.all() {
		switch {
		case f.needs(r, use):
		case *r.column != f.Lead && r.column != &f.Answer && r.column != &f.Probabilities, !slices.ContainsFunc(f.columnsOf(r), has):
			*r.column = ""
		}
	}
	return f
}

func (f Form) needs(r role, use Use) bool {
	return *r.column != "" && r.column != &f.Answer &&
		(use.Signals || use.Confidence && *r.column == f.Lead || use.Probabilities && r.column == &f.Probabilities)
}

// Replies reads an ungraded form from a table. The model has been asked about the rows that have its
// confidence or its answer, and such a row is refused if it lacks something of use. classes may be nil.
func (f Form) Replies(t *table.Table, classes []string, use Use) (Replies, error) {
	has := func(column string) bool {
		return slices.ContainsFunc(t.Header, func(name string) bool { return table.SameName(name, column) })
	}
	f = f.reduced(use, has)
	out := Replies{Asked: make([]bool, t.Len())}
	if !slices.ContainsFunc(f.telling(), has) {
		out.Quality = make([]float64, t.Len())
		return out, nil
	}
	r, err := f.read(t, classes)
	if err != nil {
		return out, err
	}
	if out.Outcome, out.Answers = r.Outcome, r.answers; r.probabilities != nil {
		out.Probabilities = slices.Collect(slices.Chunk(r.probabilities, len(r.probabilities)/t.Len()))
	}
	signals := r.AllSignals()
	for row := range out.Asked {
		lacking := slices.IndexFunc(signals, func(signal []float64) bool { return math.IsNaN(signal[row]) })
		out.Asked[row] = r.gaveAnswer(row) || len(signals) > 0 && lacking != 0 && (f.Lead != "" || lacking < 0)
		for i := 0; i < len(signals) && lacking >= 0 && out.Asked[row]; i++ {
			needed := use.Signals || use.Confidence && i == 0 || use.Probabilities && slices.Contains(f.columnsOf(role{column: &f.Probabilities}), r.origins[i])
			if needed && math.IsNaN(signals[i][row]) {
				at, _ := t.Column(r.origins[i])
				return out, fault.Inputf("%s: the value is missing or NaN, though the model answered this row, and the policy needs it", t.Where(row, at))
			}
		}
	}
	return out, nil
}

// telling lists the columns that show that the model was asked. Further signals may be shared with
// other models, so they tell only if there is nothing else.
func (f Form) telling() []string {
	if f.Lead != "" {
		f.Signals = nil
	}
	return f.Columns()
}

// gaveAnswer takes a word such as "None" for an answer only where it is a class.
func (r *reading) gaveAnswer(row int) bool {
	return r.answers != nil && (!table.IsMissing(r.answers[row]) || r.Answer != nil && r.Answer[row] >= 0)
}
