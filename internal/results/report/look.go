package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stats"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/figure"
	"handoff/internal/results/typeset"
)

// The marks that tables and legends explain.
const (
	diagnosticMark = "†"
	oneSeedMark    = "‡"
)

// look is how the user wants names and numbers shown. The CSVs at the top of the folder never follow it.
type look struct {
	layout.ReportSettings
	font *figure.Font
	used sync.Map // the keys of Labels that have named something
}

// name returns the user's label for one of the report's names, or else the name.
func (l *look) name(name string) string {
	bare, diagnostic := strings.CutSuffix(name, diagnosticMark)
	for _, key := range []string{bare, strings.TrimPrefix(bare, layout.ModelPrefix)} {
		if label := l.Labels[key]; label != "" && key != "" {
			l.used.Store(key, true)
			return markDiagnostic(label, diagnostic)
		}
	}
	return name
}

// mention returns a label for a sentence. The name follows it, as the reader may need to type that.
func (l *look) mention(name string) string {
	if label := l.name(name); !strings.EqualFold(label, name) {
		return label + " (" + name + ")"
	}
	return l.name(name)
}

// value returns what one value of a swept key is called.
func (l *look) value(key, value string) string {
	if pair := key + "=" + value; l.name(pair) != pair {
		return l.name(pair)
	}
	return l.name(value)
}

// setting returns what a heading calls one value of a swept key. It names the key too, unless the value speaks for itself.
func (l *look) setting(key, value string) string {
	label := l.value(key, value)
	switch {
	case value == "" || label != value || key == "case" || key == layout.SweepKey || key == layout.TaskKey:
		return label
	case l.name(key) != key:
		return l.name(key) + " = " + value
	}
	return key + "=" + value
}

// settings names a combination of swept values.
func (l *look) settings(keys, values []string) string {
	parts, separator := make([]string, len(keys)), ","
	for i, key := range keys {
		parts[i] = l.setting(key, values[i])
	}
	if len(l.Labels) > 0 {
		separator = ", "
	}
	return join(separator, parts...)
}

// metric returns a metric in words. Its shares are of the range of cost if overCost is set.
func (l *look) metric(name string, overCost bool) string {
	if label := l.name(name); label != name {
		return label
	}
	c, _ := evaluate.ParseCriterion(name) // the other metrics have no share
	share := fmt.Sprintf("%.6g%% deferral", 100*c.Share)
	if overCost {
		share = fmt.Sprintf("%.6g%% of the cost", 100*c.Share)
	}
	switch {
	case name == evaluate.AreaToLast:
		return "area up to the last stage's cost"
	case name == evaluate.MetricCostArea:
		return "mean accuracy"
	case c.Share > 0 && c.IsArea():
		return "area up to " + share
	case c.Share > 0:
		return "accuracy at " + share
	}
	return strings.ReplaceAll(name, "_", " ")
}

// fraction writes an accuracy or a rate. With the flag "+" it has a sign.
func (l *look) fraction(flag string, v float64) string {
	if l.Percent {
		return fmt.Sprintf("%"+flag+".2f", 100*v)
	}
	return fmt.Sprintf("%"+flag+".4f", v)
}

// gain writes a difference of fractions for a sentence.
func (l *look) gain(flag string, v evaluate.Number) string {
	if l.Percent {
		return l.fraction(flag, float64(v)) + " points"
	}
	return l.fraction(flag, float64(v))
}

func (l *look) interval(c Comparison) string {
	return l.fraction("+", float64(c.Low)) + " to " + l.fraction("+", float64(c.High))
}

func (l *look) meanAndStd(s stats.Summary) string {
	switch s.N {
	case 0:
		return ""
	case 1:
		return l.fraction("", s.Mean) + oneSeedMark
	}
	return l.fraction("", s.Mean) + " ± " + l.fraction("", s.Std)
}

// dressTable gives a table the user's labels, and a note on its marks.
func (l *look) dressTable(t *Table) {
	holds := func(test func(typeset.Cell) bool) bool {
		return slices.ContainsFunc(t.Rows, func(row []typeset.Cell) bool { return slices.ContainsFunc(row[t.Labels:], test) })
	}
	single := holds(func(c typeset.Cell) bool { return strings.Contains(c.Text, oneSeedMark) })
	spread := holds(func(c typeset.Cell) bool { return strings.Contains(c.Text, "±") })
	for i, name := range t.Header {
		t.Header[i] = l.name(name)
	}
	for _, row := range t.Rows {
		for i := range row {
			if i < t.Labels {
				row[i].Text = l.name(row[i].Text)
			} else if !spread {
				row[i].Text = strings.ReplaceAll(row[i].Text, oneSeedMark, "")
			}
		}
	}
	if single && spread {
		t.Note = join(" ", t.Note, oneSeedMark+" One seed (n = 1).")
	} else if single {
		t.Note = join(" ", t.Note, "One seed (n = 1).")
	}
	if holds(func(c typeset.Cell) bool { return c.Best }) {
		t.Note = join(" ", t.Note, "Bold: beats the baseline beyond chance (or, for the baseline, all others).")
	}
	if l.Percent {
		t.Caption += " (in percent)"
	}
}

// dressFigure gives a figure the user's labels, unit, width and font.
func (l *look) dressFigure(f *Figure) {
	if f.plot = f.plot.Relabel(l.name); l.Percent {
		f.plot = f.plot.InPercent()
	}
	f.plot.Width, f.plot.Font, f.Wide = l.Width, l.font, l.Width > 1.5*figure.DefaultWidth
}

// Files returns the table in each of its formats, by path. A width of 0 is that of a paper's column.
func (t Table) Files(inches float64) map[string]func() ([]byte, error) {
	return map[string]func() ([]byte, error){
		"tables/" + t.File + ".tex": func() ([]byte, error) { return []byte(t.LaTeX(cmp.Or(inches, figure.DefaultWidth))), nil },
		"tables/" + t.File + ".md":  func() ([]byte, error) { return []byte(t.Markdown()), nil },
	}
}

// listed returns those of some methods that the settings show, in their order.
func listed(entries []entry, names []string) []entry {
	if names == nil {
		return entries
	}
	var shown []entry
	for _, name := range names {
		if i := slices.IndexFunc(entries, func(e entry) bool { return e.name() == name }); i >= 0 {
			shown = append(shown, entries[i])
		}
	}
	return shown
}
