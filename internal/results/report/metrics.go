package report

import (
	"fmt"
	"iter"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stats"
)

// Statistic is one metric over the seeds: a row of summary.csv.
type Statistic struct {
	Method string          `json:"method"`
	Task   string          `json:"task"`
	Group  string          `json:"group"`
	Metric string          `json:"metric"`
	Mean   evaluate.Number `json:"mean"`
	Std    evaluate.Number `json:"std"`
	N      int             `json:"n"`
	Low    evaluate.Number `json:"ci_low"`
	High   evaluate.Number `json:"ci_high"`
}

// measured is the measures of one stage or method, on one task with one seed.
type measured struct {
	evaluate.Measures
	seed         int64
	method, task string
}

// measures yields every stage and method. A stage that both the cascade and the deferral methods
// use comes once.
func (p *point) measures() iter.Seq[measured] {
	return func(yield func(measured) bool) {
		type key struct {
			seed        int64
			stage, task string
		}
		seen := map[key]bool{}
		for _, t := range p.trials {
			for i, name := range t.stages {
				k := key{t.seed, name, t.Name}
				if !seen[k] && !yield(measured{t.Stages[i], t.seed, name, t.Name}) {
					return
				}
				seen[k] = true
			}
			for i, name := range t.methods {
				if !yield(measured{t.Methods[i].Measures, t.seed, name, t.Name}) {
					return
				}
			}
		}
	}
}

func (p *point) summarize() []Statistic {
	var all []Statistic
	values := map[Statistic][]float64{}
	for m := range p.measures() {
		for _, metric := range m.Metrics {
			key := Statistic{Method: m.method, Task: m.task, Group: metric.Of, Metric: metric.Name}
			if values[key] == nil {
				all = append(all, key)
			}
			values[key] = append(values[key], float64(metric.Value))
		}
	}
	for i := range all {
		s, row := stats.Summarize(values[all[i]]), &all[i]
		row.Mean, row.Std, row.N = evaluate.Number(s.Mean), evaluate.Number(s.Std), s.N
		row.Low, row.High = evaluate.Number(s.Low), evaluate.Number(s.High)
	}
	return all
}

// over summarises one value of each of the panel's seeds.
func (q *panel) over(value func(t trial) evaluate.Number) stats.Summary {
	values := make([]float64, len(q.trials))
	for i, t := range q.trials {
		values[i] = float64(value(t))
	}
	return stats.Moments(values)
}

// entry is one method of a panel or, if stage is set, one of its stages alone.
type entry struct {
	*panel
	index int
	stage bool
}

// entries returns all of the panel's methods.
func (q *panel) entries() []entry {
	all := make([]entry, len(q.methods))
	for i := range all {
		all[i] = entry{panel: q, index: i}
	}
	return all
}

// shown returns the panel's methods that figures and tables show, in their order.
func (q *panel) shown() []entry { return listed(q.entries(), q.look.Methods) }

// entries returns the methods of a task that are shown, or else its stages, each once.
func (p *point) entries(task string, stages bool) []entry {
	var all []entry
	seen := map[string]bool{}
	for _, q := range p.panels {
		names := q.methods
		if stages {
			names = q.stages
		}
		for i, name := range names {
			if q.Name == task && !seen[name] {
				all, seen[name] = append(all, entry{q, i, stages}), true
			}
		}
	}
	if stages {
		return all
	}
	return listed(all, p.look.Methods)
}

func (e entry) name() string {
	if e.stage {
		return e.stages[e.index]
	}
	return e.methods[e.index]
}

// contest is the same for entries whose figures can be compared: those that end in the same stage
// after as many stages.
func (e entry) contest() string {
	if e.stage {
		return ""
	}
	return fmt.Sprint(len(e.stages), " ", e.stages[len(e.stages)-1])
}

func (e entry) diagnostic() bool { return !e.stage && e.Methods[e.index].Diagnostic }

// label is the entry's name in tables and legends.
func (e entry) label() string { return markDiagnostic(e.name(), e.diagnostic()) }

func markDiagnostic(name string, diagnostic bool) string {
	if diagnostic {
		return name + diagnosticMark
	}
	return name
}

func (e entry) measures(t trial) evaluate.Measures {
	if e.stage {
		return t.Stages[e.index]
	}
	return t.Methods[e.index].Measures
}

// metric summarises one of the entry's metrics over all rows.
func (e entry) metric(name string) stats.Summary {
	return e.over(func(t trial) evaluate.Number { return e.measures(t).Value(name) })
}

// sampled summarises a quantity at one step of a method's curve: a step of the range of cost if
// byCost is set, and else of the deferral rate. With two stages they are the same.
func (e entry) sampled(step int, byCost bool, value func(evaluate.Sample) evaluate.Number) stats.Summary {
	return e.over(func(t trial) evaluate.Number {
		if m := t.Methods[e.index]; byCost && step < len(m.ByCost) {
			return value(m.ByCost[step])
		}
		return value(t.Methods[e.index].ByRate[step])
	})
}

func sampleRate(s evaluate.Sample) evaluate.Number     { return s.Rate }
func sampleAccuracy(s evaluate.Sample) evaluate.Number { return s.Accuracy }
func sampleCost(s evaluate.Sample) evaluate.Number     { return s.RelativeCost }
