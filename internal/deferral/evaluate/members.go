package evaluate

import (
	"fmt"
	"math"

	"handoff/internal/deferral"
)

// The metrics of a system with named experts. Each prefix is followed by an expert's name.
const (
	// PrefixShare is the share of the rows that an expert is sent, PrefixAnswered the number of those that
	// they answered, and PrefixAccuracy their accuracy on these.
	PrefixShare    = "share:"
	PrefixAnswered = "answered:"
	PrefixAccuracy = "accuracy:"
	// MetricUnanswered is the share of the rows that go to an expert who did not answer them.
	MetricUnanswered = "unanswered"
	// metricAnswered is the number of test rows that an expert alone answered, and is measured on.
	metricAnswered = "answered"
	// metricMeanCost is the mean cost of an input under a method's own policy.
	metricMeanCost = "mean_cost"
)

// workload counts the rows that one stage is sent.
type workload struct {
	sent, answered int
	right          float64
}

// addMembers adds what each named expert does, given the stage that answers each test row.
func (t *task) addMembers(m *Measures, s deferral.System, stages []int8) {
	info := t.reader.data.Info
	byPart := func(part func(row int) int32, parts int) (loads [][]workload, rows []int) {
		loads, rows = make([][]workload, len(s.Stages)), make([]int, parts)
		for stage := range loads {
			loads[stage] = make([]workload, parts)
		}
		for row := 0; row < len(stages) && parts > 0; row++ {
			if part(row) < 0 {
				continue
			}
			o, load := &s.Stages[stages[row]], &loads[stages[row]][part(row)]
			rows[part(row)]++
			if load.sent++; o.Answers(row) {
				load.answered, load.right = load.answered+1, load.right+o.Quality[row]
			}
		}
		return loads, rows
	}
	all, _ := byPart(func(int) int32 { return 0 }, 1)
	classes, classRows := byPart(func(row int) int32 { return s.Labels[row] }, len(info.Classes))
	groups, groupRows := byPart(func(row int) int32 { return t.test.groups[row] }, len(info.Groups))
	unanswered := 0
	for stage, expert := range t.chain {
		if expert.Name == "" {
			continue
		}
		load, share := all[stage][0], PrefixShare+expert.Name
		unanswered += load.sent - load.answered
		m.add(share, ratio(float64(load.sent), len(stages)))
		m.add(PrefixAnswered+expert.Name, Number(load.answered))
		m.add(PrefixAccuracy+expert.Name, ratio(load.right, load.answered))
		for i, class := range info.Classes {
			m.Classes = append(m.Classes, Metric{Of: class, Name: share, Value: ratio(float64(classes[stage][i].sent), classRows[i])})
		}
		for i, group := range info.Groups {
			m.Metrics = append(m.Metrics, Metric{Of: group, Name: share, Value: ratio(float64(groups[stage][i].sent), groupRows[i])})
		}
	}
	if s.Team > 1 {
		m.add(MetricUnanswered, ratio(float64(unanswered), len(stages)))
	}
}

// noteTeam says what a reader must know of the test rows before trusting a comparison of experts.
func (t *task) noteTeam(s deferral.System) {
	if s.Team < 2 {
		return
	}
	if s.Sparse() {
		t.note("some experts did not answer every test row. Each is measured alone on the rows that they did answer. Rows that a policy " +
			"sends to an expert who did not answer them are paid for, and count as the lower of the model's own accuracy on them and that " +
			"expert's on the other rows sent; for a guarantee they count as wrong. The metric unanswered gives their share")
	}
	if labelIsMajority(s) {
		t.note("the label agrees with the majority of the experts on every test row. If it was made from their answers, each has a vote in their own grade, " +
			"which flatters them and any policy that defers, and a mistake that most of them share counts as right")
	}
	const few = 2000
	if all := t.reader.data.Test.Len(); all < few {
		t.note(fmt.Sprintf("there are only %d test rows, so an accuracy is uncertain by up to %.1f points either way (95%%), and one on "+
			"the rows sent to a single expert by more. With %d held-out rows, which expert looks best may be chance. "+
			"Trust only the differences that the verdict finds", all, 98/math.Sqrt(float64(all)), t.reader.data.Holdout.Len()))
	}
}

// labelIsMajority reports whether the label always has at least half of the votes, though the experts often
// disagree. Independent labels would all but surely be outvoted somewhere.
func labelIsMajority(s deferral.System) bool {
	const fewestDisputes = 20
	disputes := 0
	for row, label := range s.Labels {
		votes, voters := map[int32]int{}, 0
		for _, member := range s.Stages[s.Deciding():] {
			if member.Answers(row) {
				votes[member.Answer[row]]++
				voters++
			}
		}
		if 2*votes[label] < voters {
			return false
		}
		if voters > 2 && votes[label] < voters {
			disputes++
		}
	}
	return disputes >= fewestDisputes
}
