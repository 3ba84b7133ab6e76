package planner

import (
	"errors"
	"slices"

	"handoff/internal/config"
	"handoff/internal/dataset/source"
	"handoff/internal/expert"
	"handoff/internal/fault"
)

// dataSettings returns a point's data section, with what the other sections add to it.
func dataSettings(p *config.Point) source.Settings {
	s := p.Data
	if p.Cascade != nil && len(p.Cascade.Targets) > 0 || p.Defer != nil && len(p.Defer.Targets) > 0 {
		s.WithCalibration()
	}
	e := p.Expert
	if e == nil {
		return s
	}
	file, columns := &s.AnswersFile, &s.Answers
	switch e.Kind {
	case expert.Votes:
		file, columns = &s.VotesFile, &s.Votes
	case expert.Groups:
		file, columns = &s.GroupFile, new([]string)
		if len(e.Column) > 0 {
			s.Group = e.Column[0]
		}
	}
	if e.File != "" {
		*file = e.File
	}
	if e.Column != nil {
		*columns = e.Column
	}
	return s
}

// blameData moves an error from the data to the place where its setting was written.
func blameData(p *config.Point, err error) error {
	if !fault.IsInput(err) {
		return err
	}
	if blamed, ok := errors.AsType[*fault.SettingError](err); ok && p.Expert != nil {
		key := map[string]string{expert.Answers: "answers", expert.Votes: "votes", expert.Groups: "group"}[p.Expert.Kind]
		switch {
		case blamed.Key == key+"_file" && p.Expert.File != "":
			return fault.Setting("expert.file", "%s", blamed.Problem)
		case blamed.Key == key && p.Expert.Column != nil:
			return fault.Setting("expert.column", "%s", blamed.Problem)
		}
	}
	return fault.Under("data", err)
}

// focus returns the classes that the confidence histograms set apart: those of the last specialist
// among the models, or else those that the data or the expert treat specially.
func (r *run) focus(models ...string) []int {
	for _, name := range slices.Backward(models) {
		if m := r.Models[name]; m != nil {
			if spec, _ := m.Data.Specialist.Resolve(r.info); spec != nil { // planning the model reports any error
				return spec.Classes
			}
		} else if spec, _ := r.Expert.Resolve(r.info); spec.Classes != nil {
			return spec.Classes
		}
	}
	return r.source.Focus
}
