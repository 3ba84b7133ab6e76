package logged

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// The shared columns that need not be named.
const (
	usualID    = "id"
	usualLabel = "label"
)

// Request says what to read from a log.
type Request struct {
	Models []Model
	Shared
	Label     string
	LabelFrom string   // the model whose answers stand in for labels
	Others    []string // the columns that the data uses in other ways
	// SkipIncomplete accepts a log in which many rows lack some of the models.
	SkipIncomplete bool
}

// MayUse reports whether reading the request could need a column.
func (r Request) MayUse(column string) bool {
	named := slices.Concat(r.Features, r.Others, []string{cmp.Or(r.ID, usualID), r.Text, cmp.Or(r.Label, usualLabel)})
	return slices.ContainsFunc(named, func(name string) bool { return table.SameName(name, column) }) ||
		slices.ContainsFunc(r.Models, func(m Model) bool { return m.MayUse(column) })
}

// Hints lists names that the header may have, which help to find it.
func (r Request) Hints() []string {
	names := slices.Clone(r.Others)
	for _, m := range r.Models {
		names = append(names, m.prefix())
		for _, role := range m.all() {
			names = append(names, cmp.Or(*role.column, m.prefix()+"."+role.name), m.prefix()+"_"+role.name)
		}
	}
	return names
}

// Log is a log whose columns have been given their roles.
type Log struct {
	Request // with the usual columns filled in, if they are there
	Forms   []Form
	// Labels holds the label of each row of all the tables, if they have any.
	Labels []string

	Notes, Warnings []string

	tables []*table.Table
}

// Open finds the columns in the first of some tables. The rows of the others follow its rows.
func Open(tables []*table.Table, request Request) (*Log, error) {
	l, t := &Log{Request: request, tables: tables}, tables[0]
	if _, err := t.Column(usualID); err == nil {
		l.ID = cmp.Or(l.ID, usualID)
	}
	if _, err := t.Column(usualLabel); err == nil && l.LabelFrom == "" {
		l.Label = cmp.Or(l.Label, usualLabel)
	}
	for _, m := range l.Models {
		f, err := m.resolve(t)
		switch {
		case err != nil:
		case l.LabelFrom == "":
			err = m.settleQuality(&f, t, l.Label != "")
		case !f.names():
			err = fault.Inputf("%s has no answers of %s to set beside those of %s; name their column with %s. %s",
				t.Name, m.Name, l.LabelFrom, m.advice(answerRole, "COLUMN"), listColumns(t))
		default:
			f.Correct, f.Quality = "", ""
		}
		if err != nil {
			return nil, fault.Under("models."+m.Name+".columns", err)
		}
		l.Forms = append(l.Forms, f)
	}
	if err := cmp.Or(l.checkRoles(), l.readLabels()); err != nil {
		return nil, fault.Under("data", err)
	}
	for i := 0; i < len(tables) && l.ID != ""; i++ {
		if err := checkIDs(tables[i], l.ID); err != nil {
			return nil, fault.Under("data", err)
		}
	}
	return l, nil
}

// checkRoles refuses a column that has two roles, and notes those that have none.
func (l *Log) checkRoles() error {
	t, used := l.tables[0], claims{}
	for _, shared := range []role{{"ID", &l.ID}, {"text", &l.Text}, {"label", &l.Label}} {
		if *shared.column != "" {
			if err := used.add(t, *shared.column, claim{role: shared.name}); err != nil {
				return err
			}
		}
	}
	for i, f := range l.Forms {
		for _, r := range f.all() {
			for _, column := range f.columnsOf(r) {
				if err := used.add(t, column, claim{l.Models[i].Name, r.name}); err != nil {
					return err
				}
			}
		}
		l.Notes = append(l.Notes, fmt.Sprintf("%s: %s", l.Models[i].Name, f))
	}
	for _, column := range l.Features { // to route on what a stage gave would be to know it for free
		if err := used.add(t, column, claim{"the input", SignalsRole}); err != nil {
			return err
		}
	}
	var idle []string
	for _, column := range t.Header {
		_, claimed := used[table.NameKey(column)]
		if column != "" && !claimed && !slices.ContainsFunc(l.Others, func(name string) bool { return table.SameName(name, column) }) {
			idle = append(idle, column)
		}
	}
	if idle != nil {
		l.Notes = append(l.Notes, "these columns have no role, and are not used: "+list(idle))
	}
	return nil
}

func (l *Log) readLabels() error {
	teacher := slices.IndexFunc(l.Models, func(m Model) bool { return m.Name == l.LabelFrom })
	for _, t := range l.tables {
		switch {
		case teacher >= 0:
			r, err := l.Forms[teacher].read(t, nil)
			if err != nil {
				return err
			}
			l.Labels = append(l.Labels, r.answers...)
		case l.Label != "":
			column, err := t.Column(l.Label)
			if err != nil {
				return fault.Under("label", err)
			}
			l.Labels = append(l.Labels, t.Strings(column)...)
		}
	}
	needed := slices.ContainsFunc(l.Forms, func(f Form) bool { return f.Correct+f.Quality == "" })
	if at := slices.IndexFunc(l.Labels, table.LooksLikeAGap); at >= 0 && needed {
		l.Warnings = append(l.Warnings, fmt.Sprintf("the label %q is taken for the right answer; if it stands for a missing label, leave those cells empty", l.Labels[at]))
	}
	return nil
}

// Classes returns the classes that some model's probabilities imply, in their order, or nil if there
// are none or no labels. A list does not name its classes, so it implies them only if the labels are
// its positions.
func (l *Log) Classes() ([]string, error) {
	at := slices.IndexFunc(l.Forms, func(f Form) bool { return f.Classes != nil })
	if at < 0 {
		at = slices.IndexFunc(l.Forms, func(f Form) bool { return f.Probabilities != "" })
	}
	if at < 0 || l.Labels == nil {
		return nil, nil
	}
	f, t := l.Forms[at], l.tables[0]
	if f.Classes != nil && !slices.ContainsFunc(l.Forms, func(f Form) bool { return f.Probabilities != "" && f.Classes == nil }) {
		return f.Classes, nil
	}
	if row := slices.IndexFunc(l.Labels, func(label string) bool { return !table.IsMissing(label) && !table.IsNumber(label) }); row >= 0 {
		return nil, fault.Setting("classes", "%s: a list of probabilities does not say which class each is for, and the labels are words such as %q; "+
			"give their order with --classes (data.classes)", t.Name, l.Labels[row])
	}
	r, err := f.read(t, nil)
	classes := make([]string, len(r.probabilities)/t.Len())
	for class := range classes {
		classes[class] = fmt.Sprint(class)
	}
	return classes, err
}

// Read returns each model's stage. classes is the data's, and may be nil.
func (l *Log) Read(classes []string) ([]*Stage, error) {
	stages := make([]*Stage, len(l.Forms))
	for i, f := range l.Forms {
		s := &Stage{Form: f, labelled: len(classes) > 0}
		first := 0
		for _, t := range l.tables {
			r, err := f.read(t, classes)
			if err == nil && f.Correct+f.Quality == "" {
				err = r.grade(t, l.Labels[first:][:t.Len()], classes)
			}
			if err == nil {
				err = f.checkComplete(t, &r)
			}
			if err == nil {
				err = s.append(r, t)
			}
			if err != nil {
				return nil, fault.Under("models."+l.Models[i].Name+".columns", err)
			}
			first += t.Len()
		}
		s.settleColumns()
		if stages[i] = s; s.pointsWrongWay() {
			l.Warnings = append(l.Warnings, fmt.Sprintf("%s is more often wrong where %q says that it is surer, so that signal seems to point the "+
				"wrong way; confidence and logprob are higher where a model is surer, and uncertainty is lower", l.Models[i].Name, f.Lead))
		}
	}
	return stages, l.checkCoverage(stages)
}

// grade compares the answers with the labels: as classes, if the data has any, and else as text.
func (r *reading) grade(t *table.Table, labels, classes []string) error {
	index, isLabel := dataset.NewClassIndex(classes), map[string]bool{}
	key := func(text string) string {
		if class, err := index.Find(text); err == nil {
			text = classes[class]
		}
		return dataset.LabelKey(text)
	}
	if len(classes) == 0 {
		key = dataset.LabelKey
	}
	keys := make([]string, len(labels))
	for row, label := range labels {
		keys[row] = key(label)
		isLabel[keys[row]] = true
	}
	given, known := "", false
	for row, answer := range r.answers {
		own := key(answer)
		// "None" is an answer where it is a label too, and else it stands for a model that did not run.
		if answer == "" || labels[row] == "" || table.IsMissing(answer) && !isLabel[own] {
			continue
		}
		r.Quality[row], given, known = 0, answer, known || isLabel[own]
		if own == keys[row] {
			r.Quality[row] = 1
		}
	}
	if given != "" && !known {
		return fault.Inputf("%s: no answer is any of the labels, so they seem to be spelt otherwise: one answer is %.40q, and one label %.40q",
			t.Name, given, slices.Max(labels))
	}
	return nil
}

// checkComplete refuses a row that has a quality, and lacks a signal or its cost.
func (f Form) checkComplete(t *table.Table, r *reading) error {
	columns, origins := r.AllSignals(), r.origins
	if r.Cost != nil {
		columns, origins = append(slices.Clip(columns), r.Cost), append(slices.Clip(origins), f.Cost)
	}
	for i, values := range columns {
		for row, v := range values {
			if math.IsNaN(v) && !math.IsNaN(r.Quality[row]) {
				at, _ := t.Column(origins[i])
				return fault.Inputf("%s: the value is missing or NaN, though the model answered this row; fill it in, or remove the row", t.Where(row, at))
			}
		}
	}
	return nil
}

// Inputs returns what a rule may route on, for the rows of all the tables, or nil.
func (l *Log) Inputs() (*deferral.Inputs, error) {
	var all deferral.Inputs
	for _, t := range l.tables {
		in, err := l.Shared.Inputs(t)
		if in == nil {
			return nil, err
		}
		all.Words, all.Features = append(all.Words, in.Words...), append(all.Features, in.Features...)
		if in.Features != nil && len(in.Features[0]) != len(all.Features[0]) {
			return nil, fault.Inputf("%s has %d features, and %s has %d", t.Name, len(in.Features[0]), l.tables[0].Name, len(all.Features[0]))
		}
	}
	return &all, nil
}

// Texts returns the text of each row of all the tables, or nil. Inputs has checked its column.
func (l *Log) Texts() (texts []string) {
	for _, t := range l.tables {
		if column, err := t.Column(l.Text); err == nil && l.Text != "" {
			texts = append(texts, t.Strings(column)...)
		}
	}
	return texts
}
