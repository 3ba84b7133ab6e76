package evaluate

import (
	"math"
	"reflect"
	"slices"

	"handoff/internal/deferral"
)

// branchPrice is the share of the cost that a further threshold must save to be advised. Each is fitted
// on few rows, and each is one more thing to build and explain.
const branchPrice = 0.1

// Slack is how much accuracy the advice gives up, if the user has set no target.
const Slack = 0.01

// Advice is the policy to ship. It is chosen on the held-out or calibration rows, never on the test rows.
type Advice struct {
	Choice
	Method int     // an index into Task.Methods, or -1 for Task.Single
	Target *Target // nil if the evaluation has none
	Policy int     // without a target, its place in the method's Frontier
}

// Advise returns, for each target, the best operating point of those that meet it. Without targets it
// returns the cheapest simple policy that is within Slack of the best stage alone on the held-out rows, if
// the methods were compared over cost. No member of a team is meant to answer alone, so there it returns
// the most accurate of the methods' own policies.
func (t *Task) Advise() []Advice {
	var all []Advice
	for i, point := range t.Methods[t.Baseline].Points {
		best := Advice{Target: &point.Target}
		for method, o := range t.Methods {
			if i >= len(o.Points) {
				continue
			}
			p := o.Points[i]
			if p.Seen != nil && (p.Certified || p.Target.Cost != nil) && (best.Seen == nil || p.Target.prefers(*p.Seen, *best.Seen)) {
				best.Method, best.Choice = method, p.Choice
			}
		}
		if best.Seen != nil {
			all = append(all, best)
		}
	}
	if t.Single == nil || len(t.Methods[t.Baseline].Points) > 0 {
		return all
	}
	if t.Team > 1 {
		return []Advice{t.bestOwn()}
	}
	alone := t.Single.Frontier
	best := Advice{Method: slices.IndexFunc(t.Methods, func(o Outcome) bool { return o.Rule == t.Single.Rule })}
	best.Policy = argMax(len(alone), func(i int) float64 { return alone[i].Seen.Accuracy })
	best.Choice = alone[best.Policy]
	goal := best.Seen.Accuracy - Slack
	price := func(c Choice) float64 {
		policy := c.Policy(len(t.Stages))
		return c.Seen.Cost * math.Pow(1+branchPrice, float64(len(policy.Route)+len(slices.Concat(policy.Steps...))))
	}
	for method, o := range t.Methods {
		// A rule's network has learnt the held-out rows, so they flatter it. A user's rule may have too.
		if rule, builtIn := deferral.Lookup(o.Rule); rule.Trained() || o.Rule != "" && !builtIn {
			continue
		}
		for i, c := range o.Frontier {
			if c.Seen.Accuracy >= goal && price(c) < price(best.Choice)*(1-1e-9) {
				best = Advice{Choice: c, Method: method, Policy: i}
			}
		}
	}
	return []Advice{best}
}

func (t *Task) bestOwn() Advice {
	var best Advice
	for method, o := range t.Methods {
		if o.Own != nil && (best.Seen == nil || (Target{}).prefers(*o.Own.Seen, *best.Seen)) {
			same := func(c Choice) bool { return reflect.DeepEqual(c.Fitted, o.Own.Fitted) }
			best = Advice{Choice: *o.Own, Method: method, Policy: slices.IndexFunc(o.Frontier, same)}
		}
	}
	return best
}

// prefers reports whether a serves the target better than b, given that both meet it.
func (t Target) prefers(a, b Seen) bool {
	switch {
	case t.Cost != nil:
		return a.Accuracy-*t.Cost*a.Spent > b.Accuracy-*t.Cost*b.Spent
	case t.MinAccuracy != nil:
		return a.Cost < b.Cost || a.Cost == b.Cost && a.Accuracy > b.Accuracy
	}
	return a.Accuracy > b.Accuracy || a.Accuracy == b.Accuracy && a.Cost < b.Cost
}
