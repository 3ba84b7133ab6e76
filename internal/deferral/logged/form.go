package logged

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// Form is how one model's outcome is read from a log: its columns, by role.
type Form struct {
	Roles
	// Classes ends the names of the columns of probabilities, if each class has one.
	Classes []string `json:"classes,omitempty"`
	NoDot   bool     `json:"no_dot,omitzero"` // they follow the prefix at once
	// Lead is the column that gives the confidence. Any other signal serves the rules that learn.
	Lead string `json:"lead,omitzero"`
}

// tokenQuantiles are signals of a list of log-probabilities, as are its sum and mean (Gupta et al. 2024).
func tokenQuantiles() []float64 { return []float64{0, 0.1, 0.25, 0.5, 0.75} }

func (r Roles) lead() string {
	return cmp.Or(r.Confidence, r.Logprob, r.Uncertainty, r.Probabilities, r.TokenLogprobs)
}

// names reports whether the model says which answer it gives.
func (f Form) names() bool { return f.Answer+f.Probabilities != "" }

func (f Form) columnsOf(r role) []string {
	switch {
	case *r.column == "":
		return nil
	case *r.column != f.Probabilities || f.Classes == nil:
		return []string{*r.column}
	}
	columns := make([]string, len(f.Classes))
	for i, class := range f.Classes {
		if columns[i] = f.Probabilities + "." + class; f.NoDot {
			columns[i] = f.Probabilities + class
		}
	}
	return columns
}

// Columns lists the columns that the form reads.
func (f Form) Columns() []string {
	var columns []string
	for _, r := range f.all() {
		columns = append(columns, f.columnsOf(r)...)
	}
	return columns
}

// Ungraded returns the form without what is known only afterwards: the quality and the cost.
func (f Form) Ungraded() Form {
	f.Correct, f.Quality, f.Cost = "", "", ""
	return f
}

func (f Form) String() string {
	var parts []string
	for _, r := range f.all() {
		if *r.column != "" {
			parts = append(parts, fmt.Sprintf("%s from %q", r.name, *r.column))
		}
	}
	return strings.Join(parts, ", ")
}

// reading is an outcome with what is not kept of it.
type reading struct {
	deferral.Outcome
	probabilities []float64 // rows x classes
	answers       []string  // as they are spelt
	signals       []string  // the names of Outcome.Signals
	// origins holds the column that the confidence is from, if there is one, and then each signal.
	origins []string
}

// read returns the model's outcome on a table, as far as the form has columns for it. An empty cell
// gives NaN, and a quality that needs labels is NaN too. classes may be nil.
func (f Form) read(t *table.Table, classes []string) (r reading, err error) {
	r.Quality = slices.Repeat([]float64{math.NaN()}, t.Len())
	if f.Probabilities != "" {
		if err := f.readProbabilities(&r, t, classes); err != nil {
			return r, err
		}
	}
	switch {
	case f.Correct != "":
		r.Quality, err = readColumn(t, f.Correct, correctness)
	case f.Quality != "":
		r.Quality, err = readColumn(t, f.Quality, grade)
	}
	if err == nil && f.Cost != "" {
		r.Cost, err = readColumn(t, f.Cost, cost)
	}
	if err == nil && f.Answer != "" {
		err = r.readAnswers(t, f.Answer, classes)
	}
	if err != nil {
		return r, err
	}
	return r, f.readSignals(&r, t)
}

func (r *reading) readAnswers(t *table.Table, column string, classes []string) error {
	at, err := t.Column(column)
	if err != nil {
		return err
	}
	if r.answers, r.Answer = t.Strings(at), nil; len(classes) == 0 {
		return nil
	}
	index := dataset.NewClassIndex(classes)
	r.Answer = make([]int32, t.Len())
	for row, answer := range r.answers {
		class, err := index.Find(answer)
		if r.Answer[row] = int32(class); err != nil { // a language model may say anything
			r.Answer[row] = dataset.Missing
		}
	}
	return nil
}

// Signal is one of the numbers that a model's reply gives.
type Signal struct {
	deferral.Unit
	Column string
	// Largest says that it is the largest of the probabilities.
	Largest bool

	statistic int // its place among those of a list of tokens
}

// AllSignals lists the signals as deferral.Outcome.AllSignals has them. Their order depends on the form alone.
func (f Form) AllSignals() []Signal {
	var all []Signal
	if f.Probabilities != "" {
		all = append(all, Signal{Unit: deferral.Unit{Name: "confidence"}, Column: f.Probabilities, Largest: true})
	}
	for _, r := range f.all() {
		switch unit := (deferral.Unit{Name: r.name, Negated: r.column == &f.Uncertainty}); {
		case *r.column == "":
		case r.column == &f.TokenLogprobs:
			names := []string{"summed token logprob", "mean token logprob"}
			for _, q := range tokenQuantiles() {
				names = append(names, fmt.Sprintf("token logprob at %g%%", 100*q))
			}
			for i, name := range names {
				all = append(all, Signal{Unit: deferral.Unit{Name: name}, Column: *r.column, statistic: i})
			}
		case r.name == SignalsRole, r.column == &f.Confidence, r.column == &f.Logprob, unit.Negated:
			all = append(all, Signal{Unit: unit, Column: *r.column})
		}
	}
	if at := slices.IndexFunc(all, func(s Signal) bool { return s.Column == f.Lead }); at > 0 {
		all = slices.Concat(all[at:at+1], all[:at], all[at+1:])
	}
	return all
}

func (f Form) readSignals(r *reading, t *table.Table) (err error) {
	var tokens [][]float64
	if f.TokenLogprobs != "" {
		if tokens, err = readTokens(t, f.TokenLogprobs); err != nil {
			return err
		}
	}
	largest := r.Confidence
	for i, s := range f.AllSignals() {
		values, origin := largest, s.Column
		switch {
		case s.Largest:
			origin = f.columnsOf(role{column: &s.Column})[0]
		case s.Column == f.TokenLogprobs:
			values = tokens[s.statistic]
		default:
			if values, err = readColumn(t, s.Column, (*table.Table).Number); err != nil {
				return err
			}
			if s.Negated {
				floats.Scale(-1, values)
			}
		}
		if r.origins, r.Columns = append(r.origins, origin), r.Columns|deferral.HasSignals; i == 0 && s.Column == f.Lead {
			r.Confidence, r.Unit, r.Columns = values, s.Unit, r.Columns|deferral.HasConfidence
		} else {
			r.Signals, r.signals = append(r.Signals, values), append(r.signals, s.Name)
		}
	}
	return nil
}

// readProbabilities reads a list for each row, or a column for each class.
func (f Form) readProbabilities(r *reading, t *table.Table, classes []string) error {
	columns, places, err := f.probabilityColumns(t, classes)
	if err != nil {
		return err
	}
	quality, width := r.Quality, max(len(classes), len(f.Classes))
	r.Outcome = deferral.NewClassifierOutcome(t.Len())
	r.Columns = deferral.HasProbabilities
	for row := range t.Len() {
		p := make([]float64, width)
		if f.Classes == nil {
			p, err = t.Numbers(row, columns[0])
		}
		for i := 0; i < len(places) && err == nil; i++ {
			p[places[i]], err = t.Number(row, columns[i])
		}
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(p, func(v float64) bool { return !math.IsNaN(v) }) {
			r.Set(row, deferral.Output{Answer: dataset.Missing, Confidence: math.NaN()})
			continue
		}
		if width == 0 {
			width = len(p)
		}
		if err := checkProbabilities(p, width); err != nil {
			return fault.Inputf("%s: %w", t.Where(row, columns[0]), err)
		}
		if r.probabilities == nil {
			r.probabilities = make([]float64, t.Len()*width)
		}
		copy(r.probabilities[row*width:], p)
		r.Set(row, deferral.Summarize(p, dataset.Missing))
	}
	r.Quality, r.answers = quality, make([]string, t.Len())
	if len(classes) == 0 {
		classes = f.Classes
	}
	for row, answer := range r.Answer {
		if answer >= 0 && len(classes) > 0 {
			r.answers[row] = classes[answer]
		} else if answer >= 0 {
			r.answers[row] = fmt.Sprint(answer)
		}
	}
	return nil
}

// probabilityColumns returns the columns, and the class of each if there are several.
func (f Form) probabilityColumns(t *table.Table, classes []string) (columns, places []int, err error) {
	for _, name := range f.columnsOf(role{column: &f.Probabilities}) {
		at, err := t.Column(name)
		if err != nil {
			return nil, nil, err
		}
		columns = append(columns, at)
	}
	if len(classes) == 0 {
		classes = f.Classes
	}
	index := dataset.NewClassIndex(classes)
	for i, name := range f.Classes {
		class, err := index.Find(name)
		if err == nil && slices.Contains(places, class) {
			err = fmt.Errorf("another column is for the class %s too", classes[class])
		}
		if err != nil {
			return nil, nil, fault.Inputf("%s, column %q: %w", t.Name, t.Header[columns[i]], err)
		}
		places = append(places, class)
	}
	return columns, places, nil
}

func checkProbabilities(p []float64, classes int) error {
	const hair, rounding = 1e-6, 0.02
	if len(p) != classes || classes < 2 {
		return fmt.Errorf("there are %d probabilities, and there must be one for each of %d classes", len(p), max(classes, 2))
	}
	for i, v := range p {
		if !(v >= -hair && v <= 1+hair) {
			return fmt.Errorf("%v is not a probability", v)
		}
		p[i] = max(v, 0)
	}
	if sum := floats.Sum(p); math.Abs(sum-1) > rounding {
		return fmt.Errorf("the probabilities sum to %.4g, and not to 1", sum)
	}
	return nil
}
