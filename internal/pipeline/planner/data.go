package planner

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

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
		file, err := p.openPredictions(ctx, point, forSeed(point.Models[name].Predictions.Test, seed))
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

// noteReading keeps what a reader says of its files, for the terminal and the report.
func (p *planner) noteReading(notes, leftOut, warnings []string) {
	for _, text := range notes {
		note(&p.Notes, text)
	}
	for _, text := range leftOut {
		p.leftOut[text] = true
	}
	for _, text := range warnings {
		note(&p.Warnings, text)
	}
}

// reading returns all that the report lists of how the files were read.
func (p *planner) reading() []string {
	lines := slices.Concat(p.Notes, slices.Sorted(maps.Keys(p.leftOut)))
	for _, text := range p.Warnings {
		lines = append(lines, "warning: "+text)
	}
	return lines
}

// dataSettings returns a point's data section, with what the other sections add to it.
func dataSettings(p *config.Point) (source.Settings, error) {
	s := p.Data
	s.HasTargets = p.Cascade != nil && len(p.Cascade.Targets) > 0 || p.Defer != nil && len(p.Defer.Targets) > 0
	for _, name := range p.Team {
		if recorded, own := recordedFor(p, name); own {
			s.Recorded = append(s.Recorded, recorded)
		} else if err := shareSides(&s, p.Experts[name]); err != nil {
			return s, fault.Under(p.ExpertKey(name), err)
		}
	}
	return s, nil
}

// recordedFor says where an expert's answers or votes are, unless they have none or read the data's own.
// One of several who names no column or file has the column of their name.
func recordedFor(p *config.Point, name string) (_ source.Recorded, own bool) {
	e := p.Experts[name]
	recorded := source.Recorded{Name: name, Key: p.ExpertKey(name), Votes: e.Kind == expert.Votes, File: e.File, Columns: e.Column, Long: e.Long}
	switch {
	case e.Kind != expert.Answers && e.Kind != expert.Votes, p.OwnName(name) == "" && e.Long == nil:
		return recorded, false
	case recorded.Votes:
		return recorded, e.File != "" || e.Column != nil
	case e.File == "" && e.Column == nil && (p.Data.Answers != nil || p.Data.AnswersFile != ""):
		return recorded, false
	}
	if e.File == "" && e.Column == nil {
		recorded.Columns = []string{name}
	}
	return recorded, true
}

// shareSides makes the file or the columns that an expert names those of the data.
func shareSides(s *source.Settings, e *expert.Settings) error {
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
		return fault.Setting("file", "differs from %s_file; give one of the two", key)
	case len(e.Column) > 0 && len(*columns) > 0 && !slices.Equal(e.Column, *columns):
		return fault.Setting("column", "differs from %s; give one of the two", key)
	}
	*file = cmp.Or(e.File, *file)
	if len(e.Column) > 0 {
		if *columns = e.Column; e.Kind == expert.Groups {
			s.Group = e.Column[0]
		}
	}
	return nil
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
	blamed, ok := errors.AsType[*fault.SettingError](err)
	for i := 0; ok && i < len(p.Team); i++ {
		e, section := p.Experts[p.Team[i]], p.ExpertKey(p.Team[i])
		switch key := sideKey(e.Kind); {
		case strings.HasPrefix(blamed.Key+".", section+"."):
			return err
		case p.OwnName(p.Team[i]) != "" && e.Kind != expert.Groups: // the data's file or columns are not theirs
		case blamed.Key == key+"_file" && e.File != "":
			return fault.Setting(section+".file", "%s", blamed.Problem)
		case blamed.Key == key && e.Column != nil:
			return fault.Setting(section+".column", "%s", blamed.Problem)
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
