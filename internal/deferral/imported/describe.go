package imported

import (
	"fmt"
	"path/filepath"
	"slices"

	"handoff/internal/dataset"
)

// String says how the file was read.
func (p *Predictions) String() string {
	classes := p.want.Classes
	what := string(p.Kind)
	switch {
	case p.Kind == Answers:
		what = "plain answers"
	case p.Kind == Confidences:
		what = "answers with their confidence"
	case p.First:
		what += " of class " + classes[0]
	case p.Binary:
		what += " of class " + classes[1]
	case p.Kind == Percentages:
		what = "probabilities in percent"
	}
	text := fmt.Sprintf("%s was read as %s: %d rows, %d classes", filepath.Base(p.file.name), what, p.Rows(), len(classes))
	switch {
	case p.held != nil || p.Binary:
	case p.named && !slices.IsSorted(p.order):
		text += ", matched to the columns by name"
	case !p.named && (classes[0] != "0" || p.order != nil):
		text += " in the order " + dataset.Abbreviate(p.columnClasses(), ", ")
	}
	if s, ok := p.file.contents.(*sheet); ok {
		text += s.remarks()
	}
	if _, ignored := p.file.header(); len(ignored) > 0 {
		text += "; without column " + dataset.Abbreviate(ignored, ", ")
	}
	if silent := p.silentRows(); len(silent) > 0 {
		text += fmt.Sprintf("; %d rows have no answer", len(silent))
	}
	return text
}

// LeftOut lists the rows without an answer, which no figure counts. It is nil if there are none.
func (p *Predictions) LeftOut() []string {
	rows, unit := p.silentRows(), "rows, counted from 0"
	if len(rows) == 0 {
		return nil
	}
	if s, ok := p.file.contents.(*sheet); ok {
		rows, unit = s.Numbered(rows)
	}
	return []string{fmt.Sprintf("%s has no answer in these %s: %s", filepath.Base(p.file.name), unit, dataset.Ranges(rows))}
}

// silentRows lists the rows in which some task has no answer.
func (p *Predictions) silentRows() []int {
	var rows []int
	for at := 0; at < len(p.held); at += p.width(len(p.want.Classes)) {
		if p.held[at] < 0 {
			rows = append(rows, at/p.rowWidth())
		}
	}
	return slices.Compact(rows)
}
