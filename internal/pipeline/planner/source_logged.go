package planner

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"handoff/internal/dataset/fingerprint"
	"handoff/internal/dataset/source"
	"handoff/internal/deferral"
	"handoff/internal/deferral/logged"
	"handoff/internal/fault"
	"handoff/internal/jobs/command"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/layout"
)

func init() {
	sources["columns"] = func(r *run, name string) stageSource { return logSource{r, name, r.log.stages[name]} }
}

// logSource is a model whose outcome is in columns of the data's table.
type logSource struct {
	*run
	name string
	loggedStage
}

// loggedStage is what all seeds share of a logged model.
type loggedStage struct {
	form    logged.Form
	has     deferral.Columns
	answers bool // it names classes
	upload  job.Upload
}

func (s logSource) columns() deferral.Columns { return s.has }

func (s logSource) knowsCost() bool { return s.form.Cost != "" || s.info.Placeholder }

func (logSource) logged() {}

func (s logSource) plan(trainRows bool) (planned, error) {
	if trainRows && !s.answers {
		return planned{}, fault.Setting("models."+s.name+".columns", "needs an answer column, as the model plays the expert")
	}
	inputs := map[string]string{logged.Input: s.builder.AddUpload(s.upload)}
	keys := planned{stage: s.add(s.name, logged.Spec{TrainRows: trainRows}, job.Light, 0, inputs)}
	s.record(layout.Model{Name: s.name, Stage: keys.stage})
	s.exportable[keys.stage] = layout.Source{Kind: layout.Logged, Log: new(s.form.Ungraded()), Columns: s.has}
	return keys, nil
}

// table says how the data's table is read, if it has one.
func (r *run) table() layout.Table {
	t := layout.Table{Shared: logged.Shared{ID: r.Data.ID}, Header: r.Data.Header}
	if r.log != nil {
		t.Shared = r.log.shared
	}
	if mark := r.Data.DecimalMark(); mark != 0 {
		t.Decimal = string(mark)
	}
	return t
}

// openedLog is what planning keeps of a log. Its tables are let go, as they may be large.
type openedLog struct {
	files  source.Files // the data's settings, as the log completes them
	shared logged.Shared
	stages map[string]loggedStage
	inputs *job.Upload // what a rule may route on, if the data has no examples of its own
	texts  *job.Upload // the same for commands, which get the text as it is
}

// logRequest says what a point reads from its data's table, and what else it needs of that.
func logRequest(point *config.Point, s source.Settings) (logged.Request, source.LogUse) {
	request := logged.Request{
		Shared: logged.Shared{ID: s.ID}, LabelFrom: s.LabelFrom, Others: s.SharedColumns(), SkipIncomplete: s.SkipIncomplete,
	}
	var use source.LogUse
	for _, name := range point.UsedStages() {
		if m := point.Models[name]; m != nil && m.Columns != nil {
			request.Models = append(request.Models, logged.Model{Name: name, Settings: *m.Columns, Priced: m.Cost > 0})
		} else {
			use.Classes, use.Examples = true, use.Examples || m != nil && !m.Imported()
		}
	}
	if len(s.Label) > 0 {
		request.Label = s.Label[0]
	}
	if s.Source == source.Log && !use.Examples {
		request.Text, request.Features = s.Text, s.Features
	}
	return request, use
}

// openWithLog opens a point's data by way of open, and reads the models that are columns of its table.
func (p *planner) openWithLog(ctx context.Context, point *config.Point, s source.Settings,
	open func(source.Settings) (*source.Source, error),
) (*source.Source, error) {
	request, use := logRequest(point, s)
	if s.Source == source.Log {
		s.LogUse, s.NoTraining = use, !use.Examples
	}
	key := fingerprint.Of(s.Files, request)
	if p.log = p.logs[key]; p.log != nil {
		s.Files = p.log.files
	}
	if p.log != nil || request.Models == nil {
		return open(s)
	}
	p.log = &openedLog{files: s.Files, stages: map[string]loggedStage{}}
	p.logs[key] = p.log
	tables, err := s.ReadTables(ctx.Err, request.Hints(), request.MayUse)
	if errors.Is(err, fs.ErrNotExist) {
		for _, m := range request.Models {
			absent := job.Upload{Key: fingerprint.Of("absent log", m.Name), Label: "absent log"}
			p.log.stages[m.Name] = loggedStage{has: deferral.Classifier, answers: true, upload: absent}
		}
		return open(s) // which names the file, or gives a placeholder
	}
	if err = errors.Join(fault.Under("data", err), ctx.Err()); err != nil {
		return nil, err
	}
	log, err := logged.Open(tables, request)
	if err != nil {
		return nil, err
	}
	if s.Source == source.Log && s.Classes == nil {
		if s.Classes, err = log.Classes(); err != nil {
			return nil, fault.Under("data", err)
		}
	}
	if s.Source == "csv" && s.Features == nil && s.Text+s.Image == "" { // a model's grades must not become features
		s.Ignore = slices.Concat(s.Ignore, slices.DeleteFunc(slices.Clone(tables[0].Header), func(column string) bool {
			return !slices.ContainsFunc(request.Models, func(m logged.Model) bool { return m.Owns(column) })
		}))
	}
	p.log.files, s.LogUse.Tables, s.LogUse.Labels = s.Files, tables, log.Labels
	src, err := open(s)
	if err != nil {
		return nil, err
	}
	return src, p.readLog(log, src)
}

// readLog reads the stages and inputs of a log whose data has been opened.
func (p *planner) readLog(log *logged.Log, src *source.Source) error {
	if len(src.Info.Tasks) > 1 {
		return fault.Setting("data.label", "logged models have one outcome for each row, so the data must have one task")
	}
	stages, err := log.Read(src.Info.Classes)
	if err != nil {
		return err
	}
	for i, s := range stages {
		name := log.Models[i].Name
		if s.Len() != src.Info.Rows() {
			return fault.Setting("models."+name+".columns", "has %d rows, and the data has %d", s.Len(), src.Info.Rows())
		}
		p.log.stages[name] = loggedStage{s.Form, s.Columns, s.Answer != nil, s.Upload("log of "+name, len(src.Info.Classes))}
	}
	inputs, err := log.Inputs()
	if p.log.shared = log.Shared; inputs != nil {
		p.log.inputs = new(logged.InputsUpload(inputs))
	}
	if p.commands && err == nil && log.Text != "" {
		p.log.texts = new(command.TextsUpload(log.Texts()))
	}
	p.noteReading(log.Notes, nil, log.Warnings)
	return fault.Under("data", err)
}
