package bundle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
	"handoff/internal/pipeline/layout"
	"handoff/internal/pipeline/yamltree"
)

// What Origin.Target calls the policies that belong to no target.
const (
	ownThreshold   = "own"
	givenThreshold = "given"
	givenPolicy    = "policy"
	advisedPolicy  = "advised"
)

// Choice says what to export. A field may be empty if there is only one to choose from.
type Choice struct {
	Point, Seed, Method, Target string
	// Any one of these takes the place of a target: the number of a policy in frontier.csv, a threshold
	// on the score, or the confidence below which to defer.
	Policy                *int
	Threshold, Confidence *float64
}

// method is a cascade's rule or a method of learning to defer, within its evaluation.
type method struct {
	name   string
	index  int // among each task's methods; or advisedMethod
	names  layout.Evaluation
	result *evaluate.Result
}

// advisedMethod stands for whichever method the evaluation advises for each task.
const advisedMethod = -1

// outcome returns how the method did on the first task. All tasks have the same targets.
func (m method) outcome() evaluate.Outcome {
	first := m.result.Tasks[0]
	if m.index == advisedMethod {
		return first.Methods[first.Baseline]
	}
	return first.Methods[m.index]
}

// selection is a choice that has been resolved.
type selection struct {
	point  layout.Point
	run    layout.Run
	method method
	target string
}

// chooser gathers all the flags that are lacking, so that one message can list them.
type chooser struct {
	Choice
	problems []error
}

// pick returns the place of the given name. Where it cannot, it notes why and goes on with the first.
func (c *chooser) pick(flag, given string, names []string) int {
	at := slices.Index(names, given)
	switch {
	case at >= 0:
		return at
	case given != "":
		c.problems = append(c.problems, fmt.Errorf("--%s: %s", flag, yamltree.Unknown(flag, given, names)))
	case len(names) > 1:
		c.problems = append(c.problems, fmt.Errorf("choose with --%s: %s", flag, strings.Join(names, "  ")))
	}
	return 0
}

func choose(ctx context.Context, sweep Sweep, l layout.Layout, choice Choice) (s selection, err error) {
	c := chooser{Choice: choice}
	if len(l.Points) == 0 || slices.ContainsFunc(l.Points, func(p layout.Point) bool { return len(p.Runs) == 0 }) {
		return s, errors.New("the sweep's layout has no runs")
	}
	points := layout.PointNames(l.Points)
	if at := layout.FindPoint(l.Points, c.Point); at >= 0 {
		c.Point = points[at]
	}
	s.point = l.Points[c.pick("point", c.Point, points)]
	var seeds []string
	for _, run := range s.point.Runs {
		seeds = append(seeds, fmt.Sprint(run.Seed))
	}
	s.run = s.point.Runs[c.pick("seed", c.Seed, seeds)]

	methods, err := listMethods(ctx, sweep, s.run)
	if errors.Is(err, fs.ErrNotExist) && slices.ContainsFunc(methods, func(m method) bool { return m.name == c.Method }) {
		err = nil // only the method's own evaluation need have finished
	}
	if err == nil {
		s.method, err = c.method(methods)
	}
	if err == nil {
		s.target = c.target(s.method)
	} else if len(c.problems) == 0 {
		return s, err
	}
	return s, fault.Input(errors.Join(c.problems...))
}

// listMethods returns the methods of the evaluations that it can read, and an error for the others.
func listMethods(ctx context.Context, sweep Sweep, run layout.Run) (methods []method, unread error) {
	for _, names := range run.Evaluations {
		m := method{names: names}
		in, err := sweep.open(ctx, names.Key)
		if err == nil {
			m.result, err = evaluate.ReadResult(ctx, in, names.Key)
		}
		if err == nil && len(m.result.Tasks) == 0 {
			err = errUnfit
		}
		if err != nil {
			unread = err
			continue
		}
		for i, outcome := range m.result.Tasks[0].Methods {
			if m.name, m.index = outcome.Rule, i; i < len(names.Methods) {
				m.name = names.Methods[i]
			}
			methods = append(methods, m)
		}
	}
	return methods, unread
}

func (c *chooser) method(methods []method) (method, error) {
	deployable := slices.DeleteFunc(slices.Clone(methods), func(m method) bool { return m.outcome().Diagnostic })
	var names []string
	for _, m := range deployable {
		names = append(names, m.name)
	}
	switch {
	case len(names) == 0:
		return method{}, fault.Inputf("the sweep has no method that can be deployed")
	case !slices.Contains(names, c.Method) && slices.ContainsFunc(methods, func(m method) bool { return m.name == c.Method }):
		return method{}, fault.Inputf("%s is a diagnostic: it uses what is not known when an input arrives, so it cannot be exported. These can: %s",
			c.Method, strings.Join(names, ", "))
	case c.Method != "" || c.Policy != nil || c.Threshold != nil:
	case c.Confidence != nil:
		if at := slices.Index(names, deferral.Confidence); at >= 0 {
			return deployable[at], nil
		}
	case deployable[0].result.Tasks[0].Single != nil && deployable[0].result == deployable[len(names)-1].result:
		return method{index: advisedMethod, names: deployable[0].names, result: deployable[0].result}, nil
	}
	return deployable[c.pick("method", c.Method, names)], nil
}

func (c *chooser) target(m method) string {
	switch {
	case c.Policy != nil:
		return fmt.Sprint(givenPolicy, "=", *c.Policy)
	case c.Threshold != nil:
		return givenThreshold
	case c.Confidence != nil:
		return fmt.Sprint(deferral.Confidence, "=", *c.Confidence)
	}
	var names []string
	for _, point := range m.outcome().Points {
		names = append(names, point.Target.String())
	}
	given := spellTarget(c.Target, names)
	switch {
	case (m.outcome().Rule == "" || m.outcome().Own != nil && (given == ownThreshold || m.result.Tasks[0].Single == nil)) && (len(names) != 1 || given != ""):
		names = append(names, ownThreshold)
	case len(names) == 0 && m.result.Tasks[0].Single != nil:
		names = append(names, advisedPolicy)
	case len(names) == 0:
		c.problems = append(c.problems, errors.New("the cascade has no targets, and so no threshold: run it again with one, as in "+
			"'compare --target max_deferral=0.2' or \"run --set 'cascade.targets=[{max_deferral: 0.2}]'\", "+
			"or give --policy, --confidence or --threshold"))
		return ""
	}
	return names[c.pick("target", given, names)]
}

// spellTarget lets "cost=.50" stand for "cost=0.5", and "cost" for the only target of that kind.
func spellTarget(given string, names []string) string {
	kind, number, hasNumber := strings.Cut(given, "=")
	if v, err := strconv.ParseFloat(number, 64); err == nil {
		return fmt.Sprint(kind, "=", v)
	}
	ofKind := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, kind+"=") })
	if !hasNumber && len(ofKind) == 1 {
		return ofKind[0]
	}
	return given
}
