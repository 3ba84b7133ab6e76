package planner

import (
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral/expert"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

// expert adds the job that gives the expert's answers, with one draw of those on the test rows.
func (r *run) expert(redraw int) (string, error) {
	spec, err := r.Expert.Resolve(r.info)
	if err != nil {
		return "", fault.Under("expert", err)
	}
	spec.Redraw = redraw
	need, inputs := dataset.Columns, map[string]string{}
	switch spec.Type {
	case expert.Classes:
		need = 0
	case expert.Model:
		inputs[expert.ModelInput], err = r.modelExpert(spec)
	}
	return r.add("", spec, job.Light, need, inputs), err
}

func (r *run) modelExpert(spec expert.Spec) (string, error) {
	n, err := r.plainNet(r.Expert.Model)
	if err != nil {
		return "", err
	}
	n.trainRows = true
	if spec.Group != nil {
		n.name, n.spec.Group = n.name+"-on-"+r.info.Groups[*spec.Group], spec.Group
	}
	keys, err := r.addNet(n)
	return keys.stage, err
}

// needAnswers refuses a setting that needs the expert's answers on a split where there are none.
func (r *run) needAnswers(key, what, split string) error {
	e := r.Expert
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
