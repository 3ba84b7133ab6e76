// Package deferral holds the three ideas that the rest is built on. A stage's Outcome is a table with
// a row for each example. A Policy says which stage answers. A Rule gives a family of policies, and a
// Curve is what such a family does on some rows.
package deferral

import "math"

// Columns says what a stage's outcome holds besides its quality. Rules and figures ask for these, and
// never for the kind of stage.
type Columns uint8

// The columns, which may be combined.
const (
	// HasSignals says that asking the stage reveals some number that differs from row to row.
	HasSignals Columns = 1 << iota
	// HasConfidence says that one such number is higher where the stage is surer.
	HasConfidence
	// HasChance says that Outcome.Confidence is a probability, so that it compares with another stage's.
	HasChance
	// HasProbabilities says that each class has a probability.
	HasProbabilities
	// HasTruth says that the label is one of those classes, so that Outcome.Truth is known.
	HasTruth
	// HasGrades says that the quality may lie between 0 and 1.
	HasGrades

	// Distribution is the columns of a stage that gives class probabilities, and Classifier those of one
	// whose rows have labels too.
	Distribution = HasSignals | HasConfidence | HasChance | HasProbabilities
	Classifier   = Distribution | HasTruth
	// PlainAnswers is the columns of a stage that names a class and no more. Its probabilities are one-hot.
	PlainAnswers = HasChance | HasProbabilities | HasTruth
)

// Has reports whether all the wanted columns are there.
func (c Columns) Has(wanted Columns) bool { return c&wanted == wanted }

// String names the most telling of the columns, for a message about what a stage lacks.
func (c Columns) String() string {
	switch {
	case c.Has(HasProbabilities):
		return "class probabilities"
	case c.Has(HasTruth):
		return "labels beside the probabilities"
	case c.Has(HasChance):
		return "a confidence that is a probability"
	case c.Has(HasConfidence):
		return "a confidence"
	}
	return "a confidence or another signal"
}

// Outcome is what one stage did on some rows. A column that the stage lacks is nil.
type Outcome struct {
	Columns Columns
	// Unit is the user's own signal, of which Confidence is a copy or the negation.
	Unit Unit

	Quality    []float64   // from 0 to 1; NaN where the stage gave no answer, or the row has no label
	Cost       []float64   // nil if all rows cost the same
	Answer     []int32     // a class, or -1
	Confidence []float64   // higher is surer; it may be infinite
	Signals    [][]float64 // further ones: by signal, then by row

	// These summarise the probabilities, as in Output.
	Entropy, Margin, Truth, Positive []float64
	// Probabilities is by row, then by class. It is large, so it is read only for those who ask.
	Probabilities [][]float32
	// Unanswered marks the rows that FallBack has filled in.
	Unanswered []bool
}

// Output is one row of an Outcome.
type Output struct {
	Quality    float64
	Answer     int32   // the first most probable class, or -1 where the stage named none
	Confidence float64 // of a classifier, max p
	Entropy    float64 // in nats
	Margin     float64 // the largest probability less the second largest
	Truth      float64 // p[y]; 0 where the label is unknown
	Positive   float64 // p[1], which ranks the examples of a binary task
}

// Summarize reduces the probabilities p of an example. A negative label means that it is unknown.
// All-zero probabilities mean that the stage gave no answer.
func Summarize(p []float64, label int32) Output {
	out := Output{Answer: -1}
	var second float64
	for class, v := range p {
		if v > out.Confidence {
			out.Answer, out.Confidence, second = int32(class), v, out.Confidence
		} else if v > second {
			second = v
		}
		if v > 0 {
			out.Entropy -= v * math.Log(v)
		}
	}
	out.Margin, out.Quality = out.Confidence-second, Grade(out.Answer, label)
	if label >= 0 {
		out.Truth = p[label]
	}
	if len(p) > 1 {
		out.Positive = p[1]
	}
	return out
}

// Narrow returns a row of Outcome.Probabilities.
func Narrow(p []float64) []float32 {
	narrow := make([]float32, len(p))
	for class, v := range p {
		narrow[class] = float32(v)
	}
	return narrow
}

// Grade is the quality of an answer: 1 if it is the label, 0 if not, and NaN if either is missing.
func Grade(answer, label int32) float64 {
	switch {
	case answer < 0 || label < 0:
		return math.NaN()
	case answer == label:
		return 1
	}
	return 0
}

// NewClassifierOutcome returns the outcome of a classifier on some rows, for Set to fill.
func NewClassifierOutcome(rows int) Outcome {
	o := Outcome{Columns: Classifier, Unit: Unit{Name: "confidence"}, Answer: make([]int32, rows)}
	for _, column := range []*[]float64{&o.Quality, &o.Confidence, &o.Entropy, &o.Margin, &o.Truth, &o.Positive} {
		*column = make([]float64, rows)
	}
	return o
}

// Set fills in one row of a classifier's outcome.
func (o *Outcome) Set(row int, out Output) {
	o.Quality[row], o.Answer[row], o.Confidence[row] = out.Quality, out.Answer, out.Confidence
	o.Entropy[row], o.Margin[row], o.Truth[row], o.Positive[row] = out.Entropy, out.Margin, out.Truth, out.Positive
}

// Len returns the number of rows.
func (o *Outcome) Len() int { return len(o.Quality) }

// At returns one row, with zeros for the columns that the stage lacks.
func (o *Outcome) At(row int) Output {
	out := Output{Quality: o.Quality[row], Answer: -1}
	if o.Answer != nil {
		out.Answer = o.Answer[row]
	}
	if o.Confidence != nil {
		out.Confidence = o.Confidence[row]
	}
	if o.Entropy != nil {
		out.Entropy, out.Margin, out.Truth, out.Positive = o.Entropy[row], o.Margin[row], o.Truth[row], o.Positive[row]
	}
	return out
}

// AllSignals returns the confidence, if it tells rows apart, and then the further signals.
func (o *Outcome) AllSignals() [][]float64 {
	if !o.Columns.Has(HasConfidence) {
		return o.Signals
	}
	return append([][]float64{o.Confidence}, o.Signals...)
}

// Select returns some distinct rows, given in rising order.
func (o Outcome) Select(rows []int) Outcome {
	for _, column := range []*[]float64{&o.Quality, &o.Cost, &o.Confidence, &o.Entropy, &o.Margin, &o.Truth, &o.Positive} {
		*column = Pick(*column, rows)
	}
	o.Probabilities, o.Unanswered = Pick(o.Probabilities, rows), Pick(o.Unanswered, rows)
	signals := o.Signals
	o.Answer, o.Signals = Pick(o.Answer, rows), nil
	for _, signal := range signals {
		o.Signals = append(o.Signals, Pick(signal, rows))
	}
	return o
}

// Pick returns some distinct rows of a column, given in rising order. If they are all, or the column
// is nil, it copies nothing.
func Pick[T any](column []T, rows []int) []T {
	if column == nil || len(column) == len(rows) {
		return column
	}
	picked := make([]T, len(rows))
	for i, row := range rows {
		picked[i] = column[row]
	}
	return picked
}
