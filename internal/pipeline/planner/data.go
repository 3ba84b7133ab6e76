package planner

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"handoff/internal/dataset/source"
	"handoff/internal/deferral/expert"
	"handoff/internal/deferral/imported"
	"handoff/internal/fault"
	"handoff/internal/pipeline/config"
)

// openData opens a point's data, in the light of the predictions that it imports for a seed.
func (p *planner) openData(ctx context.Context, point *config.Point, seed int64) (*source.Source, error) {
	names := importedNames(point)
	var guide *imported.File // the first file whose shape tells the classes
	settings, err := dataSettings(point)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		file, err := p.openPredictions(point, forSeed(point.Models[name].Predictions.Test, seed))
		if err != nil {
			return nil, fault.Under(predictionsKey(name), err)
		}
		if file != nil && (guide == nil || guide.Classes(max(1, len(settings.Label))) == 0) {
			guide = file
		}
	}
	return p.openWithLog(ctx, point, settings, func(s source.Settings) (*source.Source, error) {
		src, err := p.openSource(ctx, s, guide)
		return src, blameData(point, err)
	})
}

// dataSettings returns a point's data section, with what the other sections add to it.
func dataSettings(p *config.Point) (source.Settings, error) {
	s := p.Data
	s.HasTargets = p.Cascade != nil && len(p.Cascade.Targets) > 0 || p.Defer != nil && len(p.Defer.Targets) > 0
	e := p.Expert
	if e == nil {
		return s, nil
	}
	file, columns := &s.AnswersFile, &s.Answers
	switch e.Kind {
	case expert.Votes:
		file, columns = &s.VotesFile, &s.Votes
	case expert.Groups:
		file, columns = &s.GroupFile, new([]string)
		if s.Group != "" {
			*columns = []string{s.Group}
		}
	}
	switch key := "data." + sideKey(e.Kind); {
	case e.File != "" && *file != "" && e.File != *file:
		return s, fault.Setting("expert.file", "differs from %s_file; give one of the two", key)
	case len(e.Column) > 0 && len(*columns) > 0 && !slices.Equal(e.Column, *columns):
		return s, fault.Setting("expert.column", "differs from %s; give one of the two", key)
	}
	*file = cmp.Or(e.File, *file)
	if len(e.Column) > 0 {
		if *columns = e.Column; e.Kind == expert.Groups {
			s.Group = e.Column[0]
		}
	}
	return s, nil
}

// sideKey returns the key of the data section that names what an expert of the kind reads.
func sideKey(kind string) string {
	return map[string]string{expert.Answers: "answers", expert.Votes: "votes", expert.Groups: "group"}[kind]
}

// blameData moves an error from the data to the place where its setting was written.
func blameData(p *config.Point, err error) error {
	if !fault.IsInput(err) {
		return err
	}
	if blamed, ok := errors.AsType[*fault.SettingError](err); ok && p.Expert != nil {
		key := sideKey(p.Expert.Kind)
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
		} else if spec, _ := r.Experts[name].Resolve(r.info); spec.Classes != nil {
			return spec.Classes
		}
	}
	return r.source.Focus
}
