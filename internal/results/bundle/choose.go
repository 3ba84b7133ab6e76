package bundle

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
	"handoff/internal/pipeline/yamltree"
)

// The names of the thresholds that belong to no target.
const (
	ownThreshold   = "own"
	givenThreshold = "given"
)

// Choice says what to export. A field may be empty if there is only one to choose from.
type Choice struct {
	Point, Seed, Method, Target string
	// Threshold, if set, takes the place of a target.
	Threshold *float64
}

// method is a cascade's rule or a method of learning to defer, within its evaluation.
type method struct {
	name       string
	diagnostic bool
	index      int // among the evaluation's methods
	names      layout.Evaluation
	spec       evaluate.Spec
}

// selection is a choice that has been resolved.
type selection struct {
	point  layout.Point
	run    layout.Run
	method method
	target string
}

// chooser gathers all the flags that are lacking, so that one message can list them.
type chooser struct{ problems []error }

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

func choose(l layout.Layout, jobs map[string]job.Job, choice Choice) (selection, error) {
	var c chooser
	var s selection
	if len(l.Points) == 0 || slices.ContainsFunc(l.Points, func(p layout.Point) bool { return len(p.Runs) == 0 }) {
		return s, errors.New("the sweep's layout has no runs")
	}
	points := layout.PointNames(l.Points)
	if at := layout.FindPoint(l.Points, choice.Point); at >= 0 {
		choice.Point = points[at]
	}
	s.point = l.Points[c.pick("point", choice.Point, points)]
	var seeds []string
	for _, run := range s.point.Runs {
		seeds = append(seeds, fmt.Sprint(run.Seed))
	}
	s.run = s.point.Runs[c.pick("seed", choice.Seed, seeds)]

	methods, err := listMethods(s.run, jobs)
	if err != nil {
		return s, err
	}
	if s.method, err = c.method(methods, choice.Method); err != nil {
		return s, err
	}
	s.target = c.target(s.method, choice)
	return s, fault.Input(errors.Join(c.problems...))
}

func listMethods(run layout.Run, jobs map[string]job.Job) ([]method, error) {
	var methods []method
	for _, names := range run.Evaluations {
		m := method{names: names}
		if err := jobs[names.Key].Decode(&m.spec); err != nil {
			return nil, err
		}
		switch c, d := m.spec.Cascade, m.spec.Defer; {
		case c != nil && len(c.Stages) == len(names.Stages):
			if !slices.ContainsFunc(c.Rules, func(r evaluate.Rule) bool { return r.Name == deferral.Confidence }) {
				c.Rules = slices.Insert(c.Rules, 0, evaluate.Rule{Name: deferral.Confidence}) // as the evaluation does
			}
			for i, listed := range c.Rules {
				rule, _ := deferral.Lookup(listed.Name)
				m.name, m.index, m.diagnostic = listed.Name, i, rule.Diagnostic
				methods = append(methods, m)
			}
		case c == nil && d != nil && len(d.Methods) == len(names.Methods) && len(names.Stages) == 2:
			for i, listed := range d.Methods {
				m.name, m.index, m.diagnostic = names.Methods[i], i, listed.Diagnostic
				methods = append(methods, m)
			}
		default:
			return nil, errors.New("the sweep's layout does not fit its evaluations")
		}
	}
	return methods, nil
}

func (c *chooser) method(methods []method, given string) (method, error) {
	deployable := slices.DeleteFunc(slices.Clone(methods), func(m method) bool { return m.diagnostic })
	var names []string
	for _, m := range deployable {
		names = append(names, m.name)
	}
	if len(names) == 0 {
		return method{}, fault.Inputf("the sweep has no method that can be deployed")
	}
	if slices.ContainsFunc(methods, func(m method) bool { return m.diagnostic && m.name == given }) {
		return method{}, fault.Inputf("%s is a diagnostic: it uses what is not known when an input arrives, so it cannot be exported. These can: %s",
			given, strings.Join(names, ", "))
	}
	return deployable[c.pick("method", given, names)], nil
}

func (c *chooser) target(m method, choice Choice) string {
	if choice.Threshold != nil {
		return givenThreshold
	}
	var names []string
	for _, target := range m.spec.Targets {
		names = append(names, target.String())
	}
	given := spellTarget(choice.Target, names)
	if m.spec.Defer != nil && (len(names) != 1 || given != "") {
		names = append(names, ownThreshold)
	}
	if len(names) == 0 {
		c.problems = append(c.problems, errors.New("the cascade has no targets, and so no threshold: run it again with one, as in "+
			"'compare --target max_deferral=0.2' or \"run --set 'cascade.targets=[{max_deferral: 0.2}]'\", or give --threshold"))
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
