package planner

import (
	"fmt"
	"maps"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
)

// evaluation is an evaluate job, while it is being planned.
type evaluation struct {
	section string // of the config
	spec    evaluate.Spec
	need    dataset.Need // besides the side columns
	inputs  map[string]string
	names   layout.Evaluation
}

// addEvaluation adds the job, and records what its stages and methods are called.
func (r *run) addEvaluation(e evaluation) error {
	key := e.section + ".targets"
	if len(e.spec.Targets) > 0 {
		if r.source.Sizes.Calibration == 0 && !r.info.Placeholder {
			return fault.Setting(key, "need calibration rows, and data.calibration is 0")
		}
		if err := r.needOutcomes(key, "a target", "calibration", e.names.Stages...); err != nil {
			return err
		}
	}
	for i, target := range e.spec.Targets {
		if err := r.checkTarget(fmt.Sprint(key, ".", i), target, e.names.Stages); err != nil {
			return err
		}
	}
	if err := r.addDraws(&e); err != nil {
		return err
	}
	e.names.Agreement = r.Data.LabelFrom != ""
	e.names.Key = r.add(e.section, e.spec, job.Light, e.need|dataset.Columns, e.inputs)
	r.tables[e.names.Key] = r.table()
	r.result.Evaluations = append(r.result.Evaluations, e.names)
	return nil
}

func (r *run) checkTarget(key string, target evaluate.Target, stages []string) error {
	if target.MinAccuracy != nil {
		return r.needHoldout(key, "min_accuracy")
	}
	if target.MaxCost == nil {
		return nil
	}
	if r.TeamSize(stages) == len(stages)-1 { // beside a team, a model without a cost is free
		stages = stages[1:]
	}
	for _, name := range stages {
		if priced, ok := r.sourceOf(name).(pricedSource); r.Cost(name) == 0 && (!ok || !priced.knowsCost()) {
			return fault.Setting(key, "max_cost needs the cost of every stage, and %s has none", name)
		}
	}
	return r.needHoldout(key, "max_cost")
}

func resolveTargets(targets []evaluate.Target) []evaluate.Target {
	var resolved []evaluate.Target
	for _, target := range targets {
		resolved = append(resolved, target.Resolved())
	}
	return resolved
}

// addDraws has an evaluation average over further draws of its experts' answers on the test rows. The
// i-th draws of several experts go together, and one who has fewer starts over.
func (r *run) addDraws(e *evaluation) error {
	experts, most := map[string]expertSource{}, 1 // by input
	for _, name := range e.names.Stages {
		for input, key := range e.inputs {
			if s := r.Experts[name]; s != nil && s.Draws > 1 && key == r.stages[name].stage {
				experts[input], most = r.expert(name), max(most, s.Draws)
			}
		}
	}
	for draw := 1; draw < most; draw++ {
		swapped := map[string]string{}
		for _, input := range slices.Sorted(maps.Keys(experts)) {
			s := experts[input]
			key, err := s.answers(s.settings.Redraw + draw%s.settings.Draws)
			if err != nil {
				return err
			}
			swapped[input] = fmt.Sprint(input, ".draw.", draw)
			e.inputs[swapped[input]] = key
		}
		e.spec.Draws = append(e.spec.Draws, swapped)
	}
	return nil
}

// evaluated describes a stage to an evaluation, which has it as an input.
func (r *run) evaluated(name, input string) evaluate.Stage {
	s := evaluate.Stage{Input: input, Cost: r.Cost(name), Name: r.OwnName(name)}
	if e := r.Experts[name]; e != nil {
		s.Capacity = e.Limit()
	}
	return s
}

// nameStages returns what the results of an evaluation call its stages.
func (r *run) nameStages(stages ...string) layout.Evaluation {
	labels := make([]string, len(stages))
	for i, name := range stages {
		labels[i] = layout.ModelLabel(name)
		if labelled, ok := r.sourceOf(name).(labelledSource); ok {
			labels[i] = labelled.label()
		}
	}
	return layout.NewEvaluation(stages, labels)
}

// sharing names what makes an evaluation share the rows out among some stages, if anything does.
func (r *run) sharing(stages []string) string {
	switch {
	case r.TeamSize(stages) > 0:
		return "choosing among experts"
	case r.limited(stages):
		return "a capacity"
	}
	return ""
}

// limited reports whether one of some stages has a capacity.
func (r *run) limited(stages []string) bool {
	return slices.ContainsFunc(stages, func(name string) bool { return r.evaluated(name, "").Capacity != nil })
}

// needSharing refuses the setting at key if rows must be shared out among some stages, and no held-out rows can show how.
func (r *run) needSharing(key string, stages []string) error {
	what := r.sharing(stages)
	if what == "" {
		return nil
	}
	if err := r.needHoldout(key, what); err != nil {
		return err
	}
	return r.needOutcomes(key, what, "holdout", stages...)
}
