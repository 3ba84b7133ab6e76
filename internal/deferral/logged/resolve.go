package logged

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/fault"
	"handoff/internal/format/table"
	"handoff/internal/pipeline/yamltree"
)

// Model is a model of the config whose outcome is in the log.
type Model struct {
	Name string
	Settings
	// Priced says that the config gives it a constant cost, so that a column of costs is not read.
	Priced bool
}

func (m Model) prefix() string { return cmp.Or(m.Prefix, m.Name) }

// fits reports whether a column is PREFIX.ROLE or PREFIX_ROLE.
func (m Model) fits(column, role string) bool {
	key := table.NameKey(column)
	return key == table.NameKey(m.prefix()+"."+role) || key == table.NameKey(m.prefix()+"_"+role)
}

// classOf returns the class whose probability a column holds, if it is PROBABILITIES.CLASS. After a
// prefix that the user named, a number needs no dot, as in p0.
func (m Model) classOf(column string) (string, bool) {
	for i, c := range column {
		if c == '.' && i+1 < len(column) && (m.Probabilities == "" && m.fits(column[:i], "probabilities") || table.SameName(column[:i], m.Probabilities)) {
			return column[i+1:], true
		}
	}
	if stem := strings.TrimRight(column, "0123456789"); stem != column && table.SameName(stem, m.Probabilities) {
		return column[len(stem):], true
	}
	return "", false
}

// MayUse reports whether a column could have a role. No other needs to be held in memory.
func (m Model) MayUse(column string) bool {
	_, isClass := m.classOf(column)
	return isClass || table.SameName(column, m.prefix()) || slices.ContainsFunc(m.all(), func(r role) bool {
		return table.SameName(column, *r.column) || r.name != SignalsRole && m.fits(column, r.name)
	})
}

// Owns reports whether a column is about the model, with a role or without one.
func (m Model) Owns(column string) bool {
	key, prefix := table.NameKey(column), table.NameKey(m.prefix())
	return m.MayUse(column) || strings.HasPrefix(key, prefix+".") || strings.HasPrefix(key, prefix+"_")
}

// advice says how to give a role its column, in a command and in a config.
func (m Model) advice(role, column string) string {
	return fmt.Sprintf("--column %s.%s=%s, or in a config, columns: {%[2]s: %[3]s}", m.Name, role, column)
}

// resolve finds the model's columns in a table. What the user named comes before what a name suggests.
func (m Model) resolve(t *table.Table) (Form, error) {
	f := Form{Roles: m.Roles}
	f.Signals = slices.Clone(m.Signals)
	for _, column := range t.Header {
		if class, ok := m.classOf(column); ok {
			stem, dotted := strings.CutSuffix(strings.TrimSuffix(column, class), ".")
			f.Probabilities, f.Classes, f.NoDot = stem, append(f.Classes, class), !dotted
		}
	}
	sortClasses(f.Classes)
	var named []string
	for _, r := range f.all() {
		if *r.column == "" || r.column == &f.Probabilities && f.Classes != nil {
			continue
		}
		at, err := t.Column(*r.column)
		if err != nil {
			return f, fault.Under(r.name, err)
		}
		*r.column, named = t.Header[at], append(named, t.Header[at])
	}
	// A signal that the user named leads, whatever its role.
	lead := f.lead()
	for _, r := range f.all() {
		graded := r.column == &f.Correct || r.column == &f.Quality
		if *r.column != "" || graded && m.Correct+m.Quality != "" {
			continue
		}
		found := slices.DeleteFunc(slices.Clone(t.Header), func(column string) bool {
			return !m.fits(column, r.name) || slices.Contains(named, column) || isBlank(t, column)
		})
		if len(found) > 1 {
			return f, fault.Inputf("%s: the columns %q and %q could both be the %s of %s; choose with %s",
				t.Name, found[0], found[1], r.name, m.Name, m.advice(r.name, found[0]))
		}
		*r.column = strings.Join(found, "")
	}
	if f.Lead = cmp.Or(lead, f.lead()); m.Priced {
		f.Cost = ""
	}
	if f.Correct != "" && f.Quality != "" {
		return f, fault.Inputf("%s: %s is graded both by %q and by %q; choose one, with %s", t.Name, m.Name, f.Correct, f.Quality, m.advice("quality", f.Quality))
	}
	return f, nil
}

// isBlank reports whether a column has no value at all, as where an API gives no log-probabilities.
func isBlank(t *table.Table, column string) bool {
	at := slices.Index(t.Header, column)
	for row := range t.Len() {
		if !table.IsMissing(t.Cell(row, at)) {
			return false
		}
	}
	return true
}

// sortClasses puts numbers in their order, and words in theirs, whatever the order of the columns.
func sortClasses(classes []string) {
	slices.SortFunc(classes, func(a, b string) int {
		x, _ := strconv.Atoi(a)
		y, _ := strconv.Atoi(b)
		return cmp.Or(cmp.Compare(x, y), cmp.Compare(a, b))
	})
}

// settleQuality finds what grades the model, if no role of its own does: its answers against labels,
// or else a column called just PREFIX that holds true and false.
func (m Model) settleQuality(f *Form, t *table.Table, labelled bool) error {
	if f.Correct+f.Quality != "" || labelled && f.names() {
		return nil
	}
	at, err := t.Column(m.prefix())
	switch {
	case err != nil && f.names():
		return fault.Inputf("%s has the answers of %s, and nothing to grade them by; name the labels with --label-column (data.label), "+
			"or a model to agree with, with --label-from (data.label_from). %s", t.Name, m.Name, listColumns(t))
	case err != nil:
		return fault.Inputf("%s does not say how well %s did: it has no column %s.correct, %[3]s.quality or %[3]s.answer%s; name one with %s. %s",
			t.Name, m.Name, m.prefix(), m.suggestion(t), m.advice("correct", "COLUMN"), listColumns(t))
	}
	for row := range t.Len() {
		cell := t.Cell(row, at)
		// Beside labels, 0 and 1 may as well be answers.
		if _, isTruth := truth(cell); !table.IsMissing(cell) && (!isTruth || labelled && table.IsNumber(cell)) {
			return fault.Inputf("%s: %.40q is not true or false; give the column its role (correct, quality or answer) with %s",
				t.Where(row, at), cell, m.advice(answerRole, t.Header[at]))
		}
	}
	f.Correct = t.Header[at]
	return nil
}

// suggestion names the log's models, if this is none of them.
func (m Model) suggestion(t *table.Table) string {
	var models []string
	for _, column := range t.Header {
		for _, role := range []string{"correct", "quality", answerRole} {
			if at := len(column) - len(role) - 1; at > 0 && (Model{Name: column[:at]}).fits(column, role) && !slices.Contains(models, column[:at]) {
				models = append(models, column[:at])
			}
		}
	}
	if models == nil {
		return ""
	}
	return " (" + yamltree.Unknown("model", m.prefix(), models) + ")"
}

func listColumns(t *table.Table) string { return "Its columns are " + list(t.Header) }

func list(columns []string) string {
	const most = 60
	if len(columns) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(columns[:most], ", "), len(columns)-most)
	}
	return strings.Join(columns, ", ")
}

// claims holds what each column is used as, so that none is used as two things.
type claims map[string]claim

type claim struct{ owner, role string }

func (c claim) String() string { return strings.TrimSuffix("the "+c.role+" of "+c.owner, " of ") }

// add refuses a second use of a column, but that models may share a cost or a signal.
func (c claims) add(t *table.Table, column string, use claim) error {
	key := table.NameKey(column)
	if other, taken := c[key]; taken && other != use && (other.role != use.role || use.role != costRole && use.role != SignalsRole) {
		return fault.Inputf("%s: the column %q would be both %s and %s; give each a column of its own with --column NAME.ROLE=COLUMN, "+
			"or under columns in a config. %s", t.Name, column, other, use, listColumns(t))
	}
	c[key] = use
	return nil
}
