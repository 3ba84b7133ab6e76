package planner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
	"handoff/internal/dataset/source"
	"handoff/internal/deferral/imported"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/layout"
)

// imports is the files of predictions that a sweep has read.
type imports struct {
	files   map[predictionsFile]*imported.File // nil for one that is absent
	checked map[string]*imported.Predictions   // by file and what they must fit
	current map[string]*importedModel          // the models of the point that is being planned, by name
}

// predictionsFile is a file, and the decimal mark that the data's settings give its numbers.
type predictionsFile struct {
	name    string
	decimal rune
}

// importedModel is the part of an import job that all seeds share.
type importedModel struct {
	spec    imported.Spec
	uploads map[string]job.Upload // by input
}

func predictionsKey(model string) string { return "models." + model + ".predictions" }

// importedNames lists the imported models that a point uses, the first stage first.
func importedNames(point *config.Point) []string {
	return slices.DeleteFunc(point.UsedStages(), func(name string) bool { return !point.Models[name].Imported() })
}

// openPredictions returns nil for a file that is absent, if that is allowed.
func (p *planner) openPredictions(point *config.Point, name string) (*imported.File, error) {
	key := predictionsFile{name, point.Data.DecimalMark()}
	if file, seen := p.imports.files[key]; seen {
		return file, nil
	}
	file, err := imported.Open(name, key.decimal)
	if errors.Is(err, fs.ErrNotExist) && p.AllowAbsent {
		p.warn("%s is absent", name)
		p.Provisional, err = true, nil
	}
	if err != nil {
		return nil, err
	}
	p.imports.files[key] = file
	return file, nil
}

// openSource opens the data. Labels alone may not show every class, or whether their first line is
// a header, so they are read in the light of the predictions.
func (p *planner) openSource(ctx context.Context, s source.Settings, guide *imported.File) (*source.Source, error) {
	if s.Source != "labels" || guide == nil {
		return p.sources.Open(ctx, s)
	}
	s.Guide = source.Guide{Rows: guide.Rows(), Classes: guide.Classes(max(1, len(s.Label)))}
	if names := guide.ClassNames(); len(names) == s.Guide.Classes {
		s.Guide.Names = names
	}
	return p.sources.Open(ctx, s)
}

// importModel reads the files of one model.
func (p *planner) importModel(ctx context.Context, point *config.Point, name string, src *source.Source) (*importedModel, error) {
	settings, info := point.Models[name].Predictions, src.Info
	m := &importedModel{uploads: map[string]job.Upload{}}
	add := func(input, file string, rows int, rowsOf string) (*imported.Form, error) {
		want := imported.Expected{Classes: info.Classes, Tasks: len(info.Tasks), Rows: rows, RowsOf: rowsOf, As: settings.As}
		form, upload, err := p.checkPredictions(ctx, point, file, want, info.Placeholder)
		m.uploads[input] = upload
		return &form, err
	}
	var err error
	switch {
	case settings.Train != "" && (info.TrainRows == 0 || info.TestRows == 0):
		return nil, fault.Setting("train", "the data has one file of rows, so its predictions are one file too")
	case info.TrainRows == 0:
		m.spec.Test, err = add(imported.TestInput, settings.Test, info.TestRows, "labels in "+point.Data.Path)
	case info.TestRows == 0:
		m.spec.Train, err = add(imported.TrainInput, settings.Test, info.TrainRows, "rows in the data")
	default:
		m.spec.Test, err = add(imported.TestInput, settings.Test, info.TestRows, "test rows in the data")
		if err == nil && settings.Train != "" {
			m.spec.Train, err = add(imported.TrainInput, settings.Train, info.TrainRows, "training rows in the data")
		}
	}
	if err != nil {
		return nil, err
	}
	if src.TestFromTrain && info.TestRows > 0 && m.spec.Train == nil {
		return nil, errors.New("data.test_from draws the test rows from the training data; give {train: FILE, test: FILE}")
	}
	if !src.HoldoutFromTest && src.Sizes.Holdout+src.Sizes.Calibration > 0 {
		if m.spec.Train == nil {
			return nil, errors.New("the held-out rows come from the training data; give {train: FILE, test: FILE}, or set data.holdout_from: test")
		}
		if m.spec.Test != nil {
			p.warn("%s is imported, and the held-out rows come from training data that it may have seen; if so, set data.holdout_from: test", name)
		}
	}
	return m, checkRole(point, name, m.spec, info)
}

func (p *planner) checkPredictions(ctx context.Context, point *config.Point, name string, want imported.Expected, placeholder bool) (imported.Form, job.Upload, error) {
	file, err := p.openPredictions(point, name)
	if err != nil || file == nil || placeholder {
		return imported.Form{}, job.Upload{Key: fingerprint.Of("absent predictions", name), Label: "absent predictions"}, err
	}
	key := fingerprint.Of(name, point.Data.Decimal, want)
	checked := p.imports.checked[key]
	if checked == nil {
		if checked, err = file.Check(ctx, want); err != nil {
			return imported.Form{}, job.Upload{}, err
		}
		p.imports.checked[key] = checked
		note(&p.Notes, checked.String())
	}
	return checked.Form, checked.Upload(), nil
}

// checkRole refuses predictions that lack what the model's part in the sweep needs.
func checkRole(point *config.Point, name string, spec imported.Spec, info dataset.Info) error {
	c, d := point.Cascade, point.Defer
	decides := c != nil && slices.Contains(c.Models[:len(c.Models)-1], name) || d != nil && d.Model == name
	if decides && spec.AnswersOnly() {
		return fmt.Errorf("%s holds plain answers, which only the last stage may; a stage that can defer needs probabilities or logits",
			point.Models[name].Predictions.Test)
	}
	if d == nil || point.Expert.Model != name || spec.Train != nil || info.TrainRows == 0 {
		return nil
	}
	if i := slices.IndexFunc(d.Methods, func(m config.Method) bool { return m.Method != config.ModelConfidence }); i >= 0 {
		return fmt.Errorf("%s needs the expert's answers on training rows; give {train: FILE, test: FILE}", d.Methods[i].Name)
	}
	return nil
}

// importStage adds the job that makes a stage of a model's predictions.
func (r *run) importStage(name string, trainRows bool) planned {
	m := r.imports.current[name]
	spec, inputs := m.spec, map[string]string{}
	spec.TrainRows = trainRows
	for _, input := range slices.Sorted(maps.Keys(m.uploads)) {
		inputs[input] = r.builder.AddUpload(m.uploads[input])
	}
	keys := planned{stage: r.add(name, spec, job.Light, 0, inputs)}
	r.record(layout.Model{Name: name, Stage: keys.stage})
	return keys
}
