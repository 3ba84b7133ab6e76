package planner

import (
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/expert"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/layout"
)

func init() {
	sources[config.ExpertSource] = func(r *run, name string) stageSource { return r.expert(name) }
}

// expertSource is a person, real or simulated.
type expertSource struct {
	*run
	name     string
	settings *expert.Settings
}

func (r *run) expert(name string) expertSource { return expertSource{r, name, r.Experts[name]} }

func (expertSource) columns() deferral.Columns { return deferral.PlainAnswers }

func (s expertSource) label() string { return s.name }

func (s expertSource) plan(bool) (planned, error) {
	key, err := s.answers(s.settings.Redraw)
	s.record(layout.Model{Name: s.name, Stage: key})
	s.exportable[key] = layout.Source{Kind: layout.Expert}
	return planned{stage: key}, err
}

// answers adds the job that gives the expert's answers, with one draw of those on the test rows.
func (s expertSource) answers(redraw int) (string, error) {
	spec, err := s.settings.Resolve(s.info)
	if err != nil {
		return "", fault.Under("expert", err)
	}
	spec.Redraw = redraw
	need, inputs := dataset.Columns, map[string]string{}
	switch spec.Type {
	case expert.Classes:
		need = 0
	case expert.Model:
		var keys planned
		keys, err = s.model(spec.Group)
		inputs[expert.ModelInput] = keys.stage
	}
	return s.add("", spec, job.Light, need, inputs), err
}

// model plans the model that plays the expert, trained on one group if that is given.
func (s expertSource) model(group *int) (planned, error) {
	if group == nil {
		return s.sourceOf(s.settings.Model).plan(true)
	}
	n, err := s.plainNet(s.settings.Model)
	if err != nil {
		return planned{}, err
	}
	n.trainRows, n.name, n.spec.Group = true, n.name+"-on-"+s.info.Groups[*group], group
	return s.addNet(n)
}

func (s expertSource) need(key, what, split string) error {
	r, e := s.run, s.settings
	if split == "train" && e.Answered != nil && *e.Answered == 0 {
		return fault.Setting(key, "%s needs the expert's answers on training rows, and expert.answered is 0", what)
	}
	if split == "train" && r.source.Sizes.Train == 0 && !r.info.Placeholder {
		return fault.Setting(key, "%s needs the expert's answers on training rows, and the data has no such rows", what)
	}
	if r.info.Placeholder || e.Kind != expert.Answers && e.Kind != expert.Votes {
		return nil
	}
	if r.preview == nil {
		var err error
		if r.preview, err = r.source.Preview(r.seed); err != nil {
			return err
		}
	}
	answers := expert.Spec{Type: e.Kind}.Answer(r.preview, r.preview.Splits()[split])
	if slices.ContainsFunc(answers, func(answer int32) bool { return answer != dataset.Missing }) {
		return nil
	}
	return fault.Setting(key, "%s needs the expert's answers on %s rows, and none of them has one", what, split)
}
