package planner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
	"handoff/internal/dataset/join"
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
	scores  map[string][]job.Upload            // likewise
	current map[string]*importedModel          // the models of the run that is being planned, by name
	lent    map[string]join.IDs                // by input: those of that run's first file that has any
}

// predictionsFile is a file, and the decimal mark that the data's settings give its numbers.
type predictionsFile struct {
	name    string
	decimal rune
}

// importedModel is an import job, but for the data.
type importedModel struct {
	spec    imported.Spec
	uploads map[string]job.Upload // by input
	order   []string              // as layout.Source.HeaderOrder
}

func predictionsKey(model string) string { return "models." + model + ".predictions" }

// importedNames lists the imported models that a point uses, the first stage first.
func importedNames(point *config.Point) []string {
	return slices.DeleteFunc(point.UsedStages(), func(name string) bool { return !point.Models[name].Imported() })
}

// openPredictions returns nil for a file that is absent, if that is allowed.
func (p *planner) openPredictions(ctx context.Context, point *config.Point, name string) (*imported.File, error) {
	key := predictionsFile{name, point.Data.DecimalMark()}
	if file, seen := p.imports.files[key]; seen {
		return file, nil
	}
	file, err := imported.Open(ctx, name, key.decimal)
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
	s.Guide = source.Guide{Rows: guide.Rows(), Classes: guide.Classes(max(1, len(s.Label))), HasColumnsFor: guide.HasColumnsFor}
	if names := guide.ClassNames(); len(names) == s.Guide.Classes {
		s.Guide.Names = names
	}
	return p.sources.Open(ctx, s)
}

// forSeed fills a seed into the name of a file.
func forSeed(name string, seed int64) string {
	return strings.ReplaceAll(name, "{seed}", fmt.Sprint(seed))
}

// dataFile is a user's file that has a row for each row of one of the data's files.
type dataFile struct {
	input string // imported.TrainInput or imported.TestInput
	name  string
	want  imported.Expected
	known string // differs if the labels or IDs that it must fit do, and is empty if the data is absent
}

// dataFiles says which rows the files of a setting must have. train may be empty.
func (r *run) dataFiles(train, test string) ([]dataFile, error) {
	info := r.info
	file := func(input, name string, rows int, rowsOf string) dataFile {
		known, lent := r.source.Known(input == imported.TestInput), r.imports.lent[input]
		if known.Key != "" {
			known.Key += lent.File()
		}
		return dataFile{input, forSeed(name, r.seed), imported.Expected{
			Classes: info.Classes, Tasks: len(info.Tasks), Rows: rows, RowsOf: rowsOf,
			IDs: known.IDs, Lent: lent, Labels: known.Labels, Declared: r.Data.Classes != nil,
		}, known.Key}
	}
	switch {
	case train != "" && (info.TrainRows == 0 || info.TestRows == 0):
		return nil, fault.Setting("train", "the data has one file of rows, so its predictions are one file too")
	case info.TrainRows == 0:
		return []dataFile{file(imported.TestInput, test, info.TestRows, "labels in "+r.Data.Path)}, nil
	case info.TestRows == 0:
		return []dataFile{file(imported.TrainInput, test, info.TrainRows, "rows in the data")}, nil
	case train == "" && r.source.TestFromTrain:
		return nil, errors.New("data.test_from draws the test rows from the training data; give {train: FILE, test: FILE}")
	}
	files := []dataFile{file(imported.TestInput, test, info.TestRows, "test rows in the data")}
	if train != "" {
		files = append(files, file(imported.TrainInput, train, info.TrainRows, "training rows in the data"))
	}
	return files, nil
}

// readPredictions checks some files of predictions against the data. They are a model's, or else a method's.
func (r *run) readPredictions(settings imported.Settings, model string) (*importedModel, error) {
	files, err := r.dataFiles(settings.Train, settings.Test)
	if err != nil {
		return nil, err
	}
	m := &importedModel{uploads: map[string]job.Upload{}}
	forms := map[string]*imported.Form{}
	for _, file := range files {
		if file.want.As, file.want.Order = settings.As, settings.Classes; model != "" {
			file.want.Last, file.want.OrderSetting = !decides(r.Point, model), predictionsKey(model)+".classes"
			file.want.SetsClasses = r.Data.Source == "labels" && len(r.imports.current) == 0
		}
		checked, err := r.checkPredictions(file)
		switch {
		case err != nil:
			return nil, err
		case checked == nil:
			forms[file.input] = new(imported.Form)
			m.uploads[file.input] = job.Upload{Key: fingerprint.Of("absent predictions", file.name), Label: "absent predictions"}
			continue
		case file.want.Lent.IsZero():
			r.imports.lent[file.input] = checked.IDs()
		}
		forms[file.input], m.uploads[file.input] = new(checked.Form), checked.Upload()
		if m.order == nil {
			m.order = checked.HeaderOrder()
		}
	}
	m.spec.Train, m.spec.Test = forms[imported.TrainInput], forms[imported.TestInput]
	return m, nil
}

// importModels reads the predictions of the models that the run imports.
func (r *run) importModels() (err error) {
	r.imports.current, r.imports.lent = map[string]*importedModel{}, map[string]join.IDs{}
	for _, name := range importedNames(r.Point) {
		if r.imports.current[name], err = r.importModel(name); err != nil {
			return fault.Under(predictionsKey(name), err)
		}
	}
	return nil
}

func (r *run) importModel(name string) (*importedModel, error) {
	m, err := r.readPredictions(*r.Models[name].Predictions, name)
	if err != nil {
		return nil, err
	}
	if src := r.source; !src.HoldoutFromTest && src.Sizes.Holdout+src.Sizes.Calibration > 0 {
		if m.spec.Train == nil {
			return nil, errors.New("the held-out rows come from the training data; give {train: FILE, test: FILE}, or set data.holdout_from: test")
		}
		if m.spec.Test != nil {
			r.warn("%s is imported, and the held-out rows come from training data that it may have seen; if so, set data.holdout_from: test", name)
		}
	}
	return m, checkRole(r.Point, name, m.spec, r.info)
}

// checkPredictions reads a file, once for all runs that have the same data. It returns nil if either is absent.
func (r *run) checkPredictions(given dataFile) (*imported.Predictions, error) {
	file, err := r.openPredictions(r.ctx, r.Point, given.name)
	if err != nil || file == nil || given.known == "" {
		return nil, err
	}
	key := fingerprint.Of(given.name, r.Data.Decimal, given.want, given.known)
	if checked := r.imports.checked[key]; checked != nil {
		return checked, nil
	}
	checked, err := file.Check(r.ctx, given.want)
	if err != nil {
		return nil, err
	}
	r.imports.checked[key] = checked
	r.noteReading([]string{checked.String()}, checked.LeftOut(), checked.Warnings)
	return checked, nil
}

// decides reports whether a model may pass an input on.
func decides(point *config.Point, name string) bool {
	c, d := point.Cascade, point.Defer
	return c != nil && slices.Contains(c.Models[:len(c.Models)-max(point.TeamSize(c.Models), 1)], name) || d != nil && d.Model == name
}

// checkRole refuses predictions that lack what the model's part in the sweep needs.
func checkRole(point *config.Point, name string, spec imported.Spec, info dataset.Info) error {
	d := point.Defer
	if decides(point, name) && spec.AnswersOnly() {
		return fmt.Errorf("%s holds plain answers, which only the last stage may; a stage that can defer needs probabilities, logits or a confidence",
			point.Models[name].Predictions.Test)
	}
	plays := func(expert string) bool { return point.Experts[expert].Model == name }
	if d == nil || !slices.ContainsFunc(point.Team, plays) || spec.Train != nil || info.TrainRows == 0 {
		return nil
	}
	if i := slices.IndexFunc(d.Methods, func(m config.Method) bool { return m.Kind().Trains() || m.Kind().Accuracy }); i >= 0 {
		return fmt.Errorf("%s needs the expert's answers on training rows; give {train: FILE, test: FILE}", d.Methods[i].Name)
	}
	return nil
}

// importStage adds the job that makes a stage of a model's predictions.
func (r *run) importStage(name string, trainRows bool) planned {
	m := *r.imports.current[name]
	m.spec.TrainRows = trainRows
	keys := planned{stage: r.addImport(name, &m)}
	file := r.Models[name].Predictions.Test
	r.record(layout.Model{Name: name, Stage: keys.stage, PerSeed: forSeed(file, r.seed) != file})
	return keys
}

func (r *run) addImport(name string, m *importedModel) string {
	inputs := map[string]string{}
	for _, input := range slices.Sorted(maps.Keys(m.uploads)) {
		inputs[input] = r.builder.AddUpload(m.uploads[input])
	}
	return r.add(name, m.spec, job.Light, 0, inputs)
}
