package planner

import (
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/source"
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

func (s expertSource) label() string { return layout.ExpertLabel(s.OwnName(s.name)) }

// ownData returns the data with the answers or votes that are this expert's.
func (s expertSource) ownData() *source.Source { return s.source.Of(s.name) }

func (s expertSource) plan(bool) (planned, error) {
	key, err := s.answers(s.settings.Redraw)
	s.record(layout.Model{Name: s.name, Stage: key})
	s.exportable[key] = layout.Source{Kind: layout.Expert}
	return planned{stage: key}, err
}

// answers adds the job that gives the expert's answers, with one draw of those on the test rows.
func (s expertSource) answers(redraw int) (string, error) { return s.job(redraw, false) }

// confidences adds a job whose scores are the confidences of the model that plays the expert. key asks for it.
func (s expertSource) confidences(key string) (string, error) {
	if s.settings.Kind != expert.Model || !s.sourceOf(s.settings.Model).columns().Has(deferral.HasChance) {
		return "", fault.Setting(key, "needs an expert of kind model that gives probabilities")
	}
	return s.job(0, true)
}

func (s expertSource) job(redraw int, ownConfidence bool) (string, error) {
	own := s.ownData()
	spec, err := s.settings.Resolve(own.Info)
	if err != nil {
		return "", fault.Under(s.ExpertKey(s.name), err)
	}
	spec.Redraw, spec.OwnConfidence, spec.Name = redraw, ownConfidence, s.OwnName(s.name)
	need, inputs := dataset.Columns, map[string]string{}
	switch spec.Type {
	case expert.Classes:
		need = 0
	case expert.Model:
		var keys planned
		keys, err = s.model(spec.Group)
		inputs[expert.ModelInput] = keys.stage
	}
	if own != s.source {
		inputs = own.Plan(&s.builder, s.seed).Inputs(need)
	}
	return s.add(spec.Name, spec, job.Light, need, inputs), err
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
	r, e, whose := s.run, s.settings, "the expert's answers"
	if own := s.OwnName(s.name); own != "" {
		whose = "the answers of " + own
	}
	if split == "train" && e.Answered != nil && *e.Answered == 0 {
		return fault.Setting(key, "%s needs %s on training rows, and %s.answered is 0", what, whose, s.ExpertKey(s.name))
	}
	if split == "train" && r.source.Sizes.Train == 0 && !r.info.Placeholder {
		return fault.Setting(key, "%s needs %s on training rows, and the data has no such rows", what, whose)
	}
	if r.info.Placeholder || e.Kind != expert.Answers && e.Kind != expert.Votes {
		return nil
	}
	preview := r.previews[s.name]
	if preview == nil {
		var err error
		if preview, err = s.ownData().Preview(r.seed); err != nil {
			return err
		}
		r.previews[s.name] = preview
	}
	answers := expert.Spec{Type: e.Kind}.Answer(preview, preview.Splits()[split])
	if slices.ContainsFunc(answers, func(answer int32) bool { return answer != dataset.Missing }) {
		return nil
	}
	return fault.Setting(key, "%s needs %s on %s rows, and none of them has one", what, whose, split)
}
