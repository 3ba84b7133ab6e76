package bundle

import (
	"fmt"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/combine"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/format/table"
)

// combines reports whether the bundle joins an expert's answer with a model's probabilities.
func (m *Manifest) combines() bool {
	return slices.ContainsFunc(m.Policies, func(p Policy) bool { return p.Combiner != nil })
}

// answerColumns lists the columns of a table of inputs that may hold the expert's answer.
func (m *Manifest) answerColumns() []string {
	if c := m.Policies[0].Combiner; c != nil && len(m.Tasks) == 1 {
		return []string{m.Stages[c.Expert] + ".answer", m.Stages[c.Expert]}
	}
	return nil
}

// readExpertColumn returns the expert's answers in a table of inputs, or nil if it has none.
func (m *Manifest) readExpertColumn(t *table.Table) ([]int32, error) {
	for _, name := range m.answerColumns() {
		if column, err := t.Column(name); err == nil {
			return m.classify(t.Strings(column), func(row int) string { return t.Where(row, column) })
		}
	}
	return nil, nil
}

// classify returns the class of each answer, or dataset.Missing where there is none.
func (m *Manifest) classify(cells []string, where func(i int) string) ([]int32, error) {
	index, answers := dataset.NewClassIndex(m.Classes), make([]int32, len(cells))
	for i, cell := range cells {
		class, err := index.Find(cell)
		if bare, quoted := strings.CutPrefix(cell, "'"); err != nil && quoted { // as predict's own CSV has a class such as "+"
			class, err = index.Find(bare)
		}
		if err != nil && !table.IsMissing(cell) && dataset.LabelKey(cell) != "-1" {
			return nil, fault.Inputf("%s: the expert's answer: %w", where(i), err)
		}
		if answers[i] = int32(class); err != nil {
			answers[i] = dataset.Missing
		}
	}
	return answers, nil
}

// keepForCombining keeps the model's probabilities on some rows of a batch, and any answers that came with it.
func (w *walk) keepForCombining(kept *pooled, rows []int, out *outputs) error {
	before := len(kept.probabilities)
	kept.probabilities = append(kept.probabilities, make([][]float32, len(w.names))...)
	kept.expertAnswers = append(kept.expertAnswers, slices.Repeat([]int32{dataset.Missing}, len(w.names))...)
	copy(kept.expertAnswers[before:], w.expertAnswers)
	for i, row := range rows {
		if out.probabilities == nil || len(out.probabilities[i]) != len(w.Classes) {
			return fault.Inputf("%s: combine needs %d probabilities from %s", w.names[row], len(w.Classes), w.Stages[w.policy.Combiner.Model])
		}
		kept.probabilities[before+row] = deferral.Narrow(out.probabilities[i])
	}
	return nil
}

// combine completes the decision of a row that went to the expert, if their answer is known.
func (m *Manifest) combine(d *Decision, c *combine.Combiner, probabilities []float32, answer int32) {
	if answer != dataset.Missing && probabilities != nil {
		out := deferral.Summarize(c.Posterior(probabilities, answer), -1)
		d.Answered, d.Answer, d.Confidence = true, m.Classes[out.Answer], out.Confidence
	}
}

// readAnswerFile gives a pool of all the inputs the answers of Options.Answers, if that is set.
func (p *prediction) readAnswerFile(all *pool) error {
	if p.Answers == "" {
		return nil
	}
	answers, err := p.readAnswers(len(all.names))
	if err != nil {
		return fault.Inputf("--answers: %w", err)
	}
	for i, policy := range p.Policies {
		for row := range all.policies[i].expertAnswers {
			all.policies[i].expertAnswers[row] = answers[row*len(p.Policies)+i]
		}
		if policy.Combiner != nil && all.policies[i].expertAnswers == nil {
			return fault.Inputf("--answers: the inputs do not pass %s, whose probabilities combine needs", p.Stages[policy.Combiner.Model])
		}
	}
	return nil
}

// readAnswers returns an answer for each decision of so many inputs.
func (p *prediction) readAnswers(inputs int) ([]int32, error) {
	want := inputs * len(p.Policies)
	var cells []string
	var where func(i int) string
	if npy.IsArrayFile(p.Answers) {
		a, err := npy.ReadNamed(p.Answers, "answers")
		if err != nil {
			return nil, err
		}
		cells, where = a.Strings(), func(i int) string { return fmt.Sprintf("%s, value %d", p.Answers, i) }
	} else {
		index := dataset.NewClassIndex(p.Classes)
		t, err := table.ReadFile(p.Answers, table.Options{IsData: func(cell string) bool {
			_, err := index.Find(cell)
			return err == nil || table.IsNumber(cell)
		}})
		if err != nil {
			return nil, err
		}
		t.Expect(want)
		column, err := t.Column("answer")
		for _, name := range p.answerColumns() {
			if at, missing := t.Column(name); missing == nil {
				column, err = at, nil
			}
		}
		if only := t.DataColumns(); err != nil && len(only) == 1 {
			column, err = only[0], nil
		}
		if err != nil {
			return nil, err
		}
		cells, where = t.Strings(column), func(row int) string { return t.Where(row, column) }
	}
	if len(cells) != want {
		return nil, fmt.Errorf("%s has %d answers, and needs %d: one for each line that predict prints, empty or -1 where there is none", p.Answers, len(cells), want)
	}
	return p.classify(cells, where)
}
