package planner

import (
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/expert"
	"handoff/internal/deferral/methods"
	"handoff/internal/fault"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/config"
)

// plainInput is the input of the evaluation that holds the plain classifier. The experts' are those of a train job.
const plainInput = "model"

// comparison is the `defer:` section of a run, while it is being planned.
type comparison struct {
	*run
	plain planned
	// trainAnswers holds, by input, each expert's job without any redraw, so that a redraw trains nothing again.
	trainAnswers map[string]string
	inputs       map[string]string // of the evaluation
	starts       map[string]start  // by the name of each method so far that trains one network with a deferral loss
}

// deferral plans the methods of `defer:` and their evaluation.
func (r *run) deferral() error {
	d := r.Defer
	if d == nil {
		return nil
	}
	c, err := r.newComparison()
	if err != nil {
		return err
	}
	stages, team := append([]string{d.Model}, r.Team...), make([]evaluate.Stage, len(r.Team))
	for i, name := range r.Team {
		team[i] = r.evaluated(name, train.ExpertInputAt(i))
	}
	spec := evaluate.Spec{Targets: resolveTargets(d.Targets), Focus: r.focus(stages...), Defer: &evaluate.Defer{
		Model: r.evaluated(d.Model, plainInput), Expert: team[0], Others: team[1:], Baseline: d.Baseline(),
	}}
	if d.Negative != "" && !r.info.Placeholder {
		class, err := dataset.NewClassIndex(r.info.Classes).Find(d.Negative)
		if err != nil {
			return fault.Under("defer.negative", err)
		}
		if len(r.info.Groups) < 2 {
			return fault.Setting("defer.negative", "has no effect, as the data has no groups to compare; name their column or file")
		}
		spec.Negative = r.info.Classes[class]
	}
	names := r.nameStages(stages...)
	for i := range d.Methods {
		method, err := c.method(fmt.Sprint("defer.methods.", i), &d.Methods[i])
		if err != nil {
			return err
		}
		spec.Defer.Methods, names.Methods = append(spec.Defer.Methods, method), append(names.Methods, d.Methods[i].Name)
	}
	if err := r.needSharing("defer", stages); err != nil {
		return err
	}
	return r.addEvaluation(evaluation{section: "defer", spec: spec, inputs: c.inputs, names: names})
}

func (r *run) newComparison() (*comparison, error) {
	plain, err := r.stage(r.Defer.Model)
	if err != nil {
		return nil, err
	}
	if wanted := deferral.HasConfidence | deferral.HasChance; !r.sourceOf(r.Defer.Model).columns().Has(wanted) {
		return nil, fault.Setting("defer.model", "%s must give %s; for other signals, use a cascade that ends with the expert", r.Defer.Model, deferral.HasChance)
	}
	c := &comparison{
		run: r, plain: plain, inputs: map[string]string{plainInput: plain.stage},
		starts: map[string]start{}, trainAnswers: map[string]string{},
	}
	for i, name := range r.Team {
		answers, err := r.stage(name)
		if err != nil {
			return nil, err
		}
		input, person := train.ExpertInputAt(i), r.expert(name)
		if c.trainAnswers[input], err = person.answers(0); err != nil {
			return nil, err
		}
		if err := person.need(r.ExpertKey(name), "evaluation", "test"); err != nil {
			return nil, err
		}
		c.inputs[input] = answers.stage
	}
	return c, nil
}

// need refuses the setting at key if an expert has no answers on a split.
func (c *comparison) need(key, what, split string) error {
	return c.needOutcomes(key, what, split, c.Team...)
}

// several returns the number of experts if they are several, and else 0.
func (c *comparison) several() int {
	if len(c.Team) == 1 {
		return 0
	}
	return len(c.Team)
}

// input adds a job's result to the evaluation's inputs, under a name that the user did not choose.
func (c *comparison) input(key string) string {
	name := fmt.Sprint("net.", len(c.inputs))
	c.inputs[name] = key
	return name
}

// method plans the method written at key.
func (c *comparison) method(key string, m *config.Method) (evaluate.Method, error) {
	build := c.joint
	if m.Own() {
		build = c.ownMethod
	} else if m.Kind().Loss == "" {
		build = c.baseline
	}
	method, err := build(key, m)
	if err != nil {
		return method, err
	}
	for i := range method.Candidates {
		method.Candidates[i].Each = c.several() > 0 && (m.Own() || m.Kind().Team == methods.Each)
	}
	if m.Threshold.Tuned {
		method.TuneThreshold, method.Threshold = true, nil
	} else if m.Threshold.Value != nil {
		method.TuneThreshold, method.Threshold = false, &deferral.Threshold{Value: *m.Threshold.Value}
	}
	if !method.TuneThreshold && len(method.Candidates) == 1 {
		if m.TuneFor != "" {
			return method, fault.Setting(key+".tune_for", "has no effect, as %s tunes nothing without threshold: tuned or several values of alpha", m.Name)
		}
		return method, nil
	}
	method.Objective, _ = evaluate.ParseObjective(m.TuneFor) // the config has checked it
	switch tuned := method.Objective.Metric(); {
	case method.Objective == evaluate.AUROC && len(c.info.Classes) != 2:
		return method, fault.Setting(key+".tune_for", "auroc is for two classes, and the data has %d", len(c.info.Classes))
	case method.Objective.OnCurve() && len(method.Candidates) == 1:
		return method, fault.Setting(key+".tune_for", "%s does not depend on the threshold, and so needs several values of alpha to choose from", tuned)
	case len(method.Candidates) > 1 && tuned != c.metric:
		c.warn("%s chooses alpha for %s, but the verdict compares %s; make its tune_for and report.metric the same", m.Name, tuned, c.metric)
	}
	if err := c.needHoldout(key, "tuning "+m.Name); err != nil {
		return method, err
	}
	return method, c.need(key, "tuning "+m.Name, "holdout")
}

// baseline plans a method that keeps the plain classifier, and decides apart from it.
func (c *comparison) baseline(key string, m *config.Method) (evaluate.Method, error) {
	kind, first := m.Kind(), c.Experts[c.Team[0]].Kind
	method := evaluate.Method{Threshold: kind.Threshold, TuneThreshold: kind.Threshold == nil, Diagnostic: kind.Accuracy}
	candidate := evaluate.Candidate{Classifier: plainInput, MinusConfidence: kind.MinusConfidence, Lottery: kind.Lottery}
	if kind.NeedsGroups() && first != expert.Classes && len(c.info.Groups) == 0 && !c.info.Placeholder {
		return method, fault.Setting(key, "%s needs an expert of kind classes, or data with groups", m.Method)
	}
	var err error
	if kind.Accuracy {
		if candidate.Scores = train.ExpertInput; first != expert.Classes && first != expert.Groups { // its accuracy is measured
			err = c.need(key, m.Name, "train")
		}
	}
	if m.OwnConfidence { // a diagnostic, as it asks the expert before deciding
		var scores string
		scores, err = c.expert(c.Team[0]).confidences(key + ".own_confidence")
		candidate.Scores, method.Diagnostic = c.input(scores), true
	}
	if kind.SecondNet != train.Labels {
		var rejector string
		rejector, err = c.secondNet(key, m, kind.SecondNet, false)
		candidate.Rejector = c.input(rejector)
	}
	method.Candidates = []evaluate.Candidate{candidate}
	return method, err
}
