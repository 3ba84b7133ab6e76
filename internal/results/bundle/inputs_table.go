package bundle

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/logged"
	"handoff/internal/fault"
	"handoff/internal/format/table"
	"handoff/internal/pipeline/layout"
)

// columnKey is equal for the spellings of a column's name, small.logprob and small_logprob among them.
func columnKey(name string) string { return table.NameKey(strings.ReplaceAll(name, ".", "_")) }

func (p *prediction) idColumn() string { return cmp.Or(p.IDColumn, p.Table.ID, "id") }

// columns lists all that the bundle may read of a table, as the sweep knew them.
func (p *prediction) columns() []string {
	names := append([]string{p.idColumn(), p.Table.Text}, p.Table.Features...)
	names = append(names, p.answerColumns()...)
	if p.encoder != nil {
		names = append(names, p.encoder.ColumnNames()...)
	}
	for _, model := range p.Policies[0].Stages {
		if form := p.Models[model].Log; form != nil {
			names = append(names, form.Columns()...)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func (p *prediction) tableOptions(ctx context.Context) table.Options {
	names, wanted := p.columns(), map[string]bool{}
	for _, name := range names {
		wanted[columnKey(name)] = true
	}
	return table.Options{Columns: names, Keep: func(name string) bool { return wanted[columnKey(name)] }, Decimal: p.decimalMark(), Stop: ctx.Err}
}

// decimalMark is as table.Options.Decimal.
func (m *Manifest) decimalMark() rune { return map[string]rune{".": '.', ",": ','}[m.Table.Decimal] }

// openTable reads a table. If the sweep's had no header, this one may have none either. It then has
// all of the sweep's columns, or only those that are read.
func (p *prediction) openTable(ctx context.Context, name, path string) (*table.Table, error) {
	options := p.tableOptions(ctx)
	read := func(header []string) (*table.Table, error) {
		file, err := os.Open(path)
		if err != nil {
			return nil, fault.Input(err)
		}
		defer file.Close()
		options.Header = header
		return table.Read(name, file, options)
	}
	t, err := read(nil)
	if p.Table.Header == nil || err == nil && (t.Format != table.CSV || slices.ContainsFunc(t.Header, options.Keep)) {
		return t, err
	}
	if t, err = read(p.Table.Header); err != nil {
		if t, err := read(slices.DeleteFunc(slices.Clone(p.Table.Header), func(name string) bool { return !options.Keep(name) })); err == nil {
			return t, nil
		}
	}
	return t, err
}

// rename gives a table's columns the names that the sweep knew them by, where nothing else has that name.
func (p *prediction) rename(t *table.Table) {
	places := map[string][]int{}
	for column, name := range t.Header {
		places[columnKey(name)] = append(places[columnKey(name)], column)
	}
	for _, name := range p.columns() {
		if at := places[columnKey(name)]; len(at) == 1 {
			t.Header[at[0]] = name
		}
	}
}

// readTable visits the rows of a table, which may hold examples, the replies of logged models, or both.
// above is the number of rows that came before it in its stream.
func (r reader) readTable(t *table.Table, above int) error {
	r.rename(t)
	ids, err := r.readIDs(t)
	if err != nil {
		return err
	}
	records, err := r.readRecords(t)
	if err != nil {
		return err
	}
	replies, err := r.readReplies(t, above == 0)
	if err != nil {
		return err
	}
	expertAnswers, err := r.readExpertColumn(t)
	if err != nil {
		return err
	}
	var inputs *deferral.Inputs
	if r.routing() && r.routesOnLog() {
		if inputs, err = r.Table.Inputs(t); err != nil {
			return fmt.Errorf("%w\n  (the policy chooses the first model by this column)", err)
		}
	}
	size := r.batchRows(0)
	if records != nil {
		size = r.batchRows(r.encoder.Input.RowLen())
	}
	for first := 0; first < t.Len() && err == nil; first += size {
		b, rows := &batch{given: map[string]*outputs{}}, []int(nil)
		for row := first; row < min(first+size, t.Len()); row++ {
			rows, b.names = append(rows, row), append(b.names, fmt.Sprintf("%s:%d", t.Name, above+row+1))
		}
		b.ids, b.inputs, b.expertAnswers = deferral.Pick(ids, rows), inputs.Select(rows), deferral.Pick(expertAnswers, rows)
		for model, all := range replies {
			b.given[model] = new(all.pick(rows))
		}
		if err = r.encode(b, deferral.Pick(records, rows)); err == nil {
			err = r.visit(b)
		}
	}
	return err
}

func hasColumn(t *table.Table) func(name string) bool {
	return func(name string) bool {
		_, err := t.Column(name)
		return err == nil
	}
}

func (r reader) readIDs(t *table.Table) ([]string, error) {
	column, err := t.Column(r.idColumn())
	switch {
	case err == nil:
		return t.Strings(column), nil
	case r.IDColumn != "":
		return nil, fmt.Errorf("--id-column: %w", err)
	}
	return nil, nil
}

// readRecords returns the examples of a table. A log need have none, and then no network can be asked.
func (r reader) readRecords(t *table.Table) ([][]byte, error) {
	if r.encoder == nil || r.kind != layout.Network && !slices.ContainsFunc(r.encoder.ColumnNames(), hasColumn(t)) {
		return nil, nil
	}
	return r.encoder.Records(t, &r.doubts)
}

func (r reader) encode(b *batch, records [][]byte) error {
	if records == nil {
		return nil
	}
	examples := dataset.NewTable(r.encoder.Input, len(records))
	for row, record := range records {
		if err := r.encoder.Record(examples, row, record); err != nil {
			return err
		}
	}
	r.addExamples(b, examples)
	return nil
}

// readReplies returns what each logged model said. With strict, it refuses a table by which no first step
// can be decided, as its columns are more likely misnamed than all unasked.
func (r reader) readReplies(t *table.Table, strict bool) (map[string]*outputs, error) {
	all, policy := map[string]*outputs{}, &r.Policies[0] // a log has one task
	for stage, reachable := range policy.Reachable(len(r.Stages)) {
		m := r.Models[policy.Stages[stage]]
		if m.Log == nil || stage < r.entry || !reachable && r.entry == deferral.BeforeAnyStage {
			continue
		}
		use := r.UseOf(policy, policy.Stages[stage])
		if columns := m.Log.Columns(); strict && stage == r.stage && !r.routing() && use != (logged.Use{}) && len(columns) > 0 &&
			!slices.ContainsFunc(columns, hasColumn(t)) {
			return nil, fault.Inputf("%s has no reply of %s, which is asked first; the sweep read its %s, and the columns here are %s",
				t.Name, r.Stages[stage], m.Log, dataset.Abbreviate(t.Header, ", "))
		}
		replies, err := m.Log.Replies(t, r.Classes, use)
		if err != nil {
			return nil, err
		}
		// What took the values or the labels to show holds as it did in the sweep.
		replies.Columns |= m.Columns & (deferral.HasChance | deferral.HasTruth)
		all[policy.Stages[stage]] = &outputs{Outcome: replies.Outcome, probabilities: replies.Probabilities, answers: replies.Answers, asked: replies.Asked}
	}
	return all, nil
}

// UseOf returns what a policy reads of a logged model.
func (m *Manifest) UseOf(p *Policy, model string) (use logged.Use) {
	for stage, name := range p.Stages {
		for _, b := range p.Branches(stage) {
			if name != model {
				break
			}
			c := p.Scorers[b.Score]
			rule, _ := deferral.Lookup(c.Rule)
			input := cmp.Or(m.Models[c.Stored].Input, &deferral.RuleInput{})
			use.Confidence = use.Confidence || c.MinusConfidence || rule.Needs.Deciding.Has(deferral.HasConfidence)
			use.Probabilities = use.Probabilities || c.ReadsProbabilities() || input.Classes > 0 || rule.Needs.Deciding.Has(deferral.HasProbabilities)
			use.Signals = use.Signals || c.Estimates() != nil || len(input.Scales) > 0
		}
	}
	return use
}
