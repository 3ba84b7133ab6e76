package evaluate

import (
	"cmp"
	"math"
	"slices"

	"handoff/internal/deferral"
	"handoff/internal/deferral/stats"
)

// tally counts what happened to some rows.
type tally struct {
	rows, kept                int
	keptRight, deferredRight  float64
	negatives, falsePositives int
	area                      float64
}

func (n tally) meanArea() []Metric {
	return []Metric{{Name: MetricArea, Value: ratio(n.area, n.rows)}}
}

func (n tally) system() []Metric {
	return []Metric{
		{Name: MetricSystemAccuracy, Value: ratio(n.keptRight+n.deferredRight, n.rows)},
		{Name: MetricCoverage, Value: ratio(float64(n.kept), n.rows)},
		{Name: MetricClassifierAccuracy, Value: ratio(n.keptRight, n.kept)},
		{Name: MetricExpertAccuracy, Value: ratio(n.deferredRight, n.rows-n.kept)},
	}
}

type tallies struct {
	all             tally
	groups, classes []tally
}

// count tallies the test rows, given the stage that answers each and, optionally, their areas.
func (t *task) count(s deferral.System, stages []int8, areas []float64) *tallies {
	info := t.reader.data.Info
	counts := &tallies{classes: make([]tally, len(info.Classes)), groups: make([]tally, len(info.Groups))}
	for row, stage := range stages {
		if stage == noStage {
			continue
		}
		right := s.Stages[stage].Quality[row]
		add := func(n *tally) {
			n.rows++
			if stage == 0 {
				n.kept++
				n.keptRight += right
			} else {
				n.deferredRight += right
			}
			if s.Labels != nil && s.Labels[row] == t.negative {
				n.negatives++
				n.falsePositives += 1 - int(math.Round(right))
			}
			if areas != nil {
				n.area += areas[row]
			}
		}
		add(&counts.all)
		if s.Labels != nil {
			add(&counts.classes[s.Labels[row]])
		}
		if t.test.groups != nil && t.test.groups[row] >= 0 {
			add(&counts.groups[t.test.groups[row]])
		}
	}
	return counts
}

// addParts adds the metrics of each group and each class.
func (t *task) addParts(m *Measures, counts *tallies, metrics func(tally) []Metric) {
	named := func(names []string, parts []tally) []Metric {
		var all []Metric
		for i, n := range parts {
			for _, metric := range metrics(n) {
				metric.Of = names[i]
				all = append(all, metric)
			}
		}
		return all
	}
	info := t.reader.data.Info
	m.Metrics = append(m.Metrics, named(info.Groups, counts.groups)...)
	m.Classes = named(info.Classes, counts.classes)
}

// addDiscrimination adds each group's false-positive rate, and the widest gap between two of them.
func (t *task) addDiscrimination(m *Measures, counts *tallies) {
	if t.negative < 0 || len(counts.groups) < 2 {
		return
	}
	addInterval := func(of, name string, i stats.Interval) {
		m.Metrics = append(m.Metrics,
			Metric{Of: of, Name: name, Value: Number(i.Value)},
			Metric{Of: of, Name: name + SuffixLow, Value: Number(i.Low)},
			Metric{Of: of, Name: name + SuffixHigh, Value: Number(i.High)})
	}
	var rates []stats.Interval
	for i, n := range counts.groups {
		group, rate := t.reader.data.Info.Groups[i], stats.Proportion(n.falsePositives, n.negatives)
		m.Metrics = append(m.Metrics,
			Metric{Of: group, Name: MetricNegatives, Value: Number(n.negatives)},
			Metric{Of: group, Name: MetricFalsePositives, Value: Number(n.falsePositives)})
		addInterval(group, MetricFPR, rate)
		if n.negatives > 0 {
			rates = append(rates, rate)
		}
	}
	gap := stats.Proportion(0, 0)
	if len(rates) >= 2 {
		slices.SortStableFunc(rates, func(a, b stats.Interval) int { return cmp.Compare(a.Value, b.Value) })
		gap = stats.Gap(rates[0], rates[len(rates)-1])
	}
	addInterval("", MetricDiscrimination, gap)
}

// noStage leaves a row out of a count.
const noStage = -1

// aloneOn returns who answers each row if one stage is alone: that stage, or noStage where it gave no answer.
func aloneOn(o *deferral.Outcome, stage int8) []int8 {
	stages := slices.Repeat([]int8{stage}, o.Len())
	for row, unanswered := range o.Unanswered {
		if unanswered {
			stages[row] = noStage
		}
	}
	return stages
}
