package planner

import (
	"fmt"
	"path/filepath"
	"slices"

	"handoff/internal/dataset/fingerprint"
	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/imported"
	"handoff/internal/fault"
	"handoff/internal/jobs/command"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/layout"
)

// ownRule plans the user's rule written at key, and returns the job with the scores of each stage that decides.
func (r *run) ownRule(key string, rule *config.Rule, stages []string) (keys []string, err error) {
	names := r.Cascade.Models
	deciding := len(names) - max(r.TeamSize(names), 1)
	for i := 0; rule.Command != nil && i < deciding; i++ {
		spec := command.Spec{Role: command.Rule, Deciding: names[i]}
		for k, name := range names {
			spec.Stages = append(spec.Stages, command.Stage{Name: name, Asked: k <= i, Expert: r.Experts[name] != nil})
		}
		scores, err := r.addCommand(key, fmt.Sprintf("%s %s->%s", rule.Name, names[i], names[i+1]), &rule.Program, spec, stages)
		if keys = append(keys, scores); err != nil {
			return nil, err
		}
	}
	if n := len(rule.Scores); rule.Command == nil && n != 1 && n != deciding {
		return nil, fault.Setting(key+".scores", "lists %d files, and %d stage(s) decide", n, deciding)
	}
	for _, files := range rule.Scores {
		if err := r.needHeldOutFile(key+".scores", files.Train, r.cascadeFits()); err != nil {
			return nil, err
		}
		scores, err := r.addScores(rule.Name, files, 1, deciding/len(rule.Scores))
		if keys = append(keys, scores...); err != nil {
			return nil, fault.Under(key+".scores", err)
		}
	}
	return keys, nil
}

// cascadeFits names what makes the cascade choose policies for all its rules on the held-out rows, if anything does.
func (r *run) cascadeFits() string {
	if what := r.heldOutUse(r.Cascade.Models, r.Cascade.Targets); what != "" {
		return what
	}
	for _, listed := range r.Cascade.Rules {
		if rule, _ := deferral.Lookup(listed.Name); rule.Fit != nil {
			return "comparing with " + rule.Name
		}
	}
	return ""
}

// heldOutUse names what makes an evaluation of some stages read every score on the held-out rows, if anything does.
func (r *run) heldOutUse(stages []string, targets []evaluate.Target) string {
	if len(targets) > 0 {
		return "a target"
	}
	return r.sharing(stages)
}

// heldOutUncovered reports whether there are held-out rows that a user's files, with this one for the
// training file, leave out.
func (r *run) heldOutUncovered(train string) bool {
	sizes := r.source.Sizes
	return train == "" && r.info.TestRows > 0 && r.info.TrainRows > 0 && !r.source.HoldoutFromTest && sizes.Holdout+sizes.Calibration > 0
}

// needHeldOutFile refuses the files at key if they leave out the held-out rows, and something needs those.
func (r *run) needHeldOutFile(key, train, what string) error {
	if what == "" || r.info.Placeholder || !r.heldOutUncovered(train) {
		return nil
	}
	return fault.Setting(key, "%s needs them on the held-out rows, which come from the training data; "+
		"give {train: FILE, test: FILE}, or set data.holdout_from: test", what)
}

// addScores adds a job for each of the deciding stages whose scores are in some files. A task has one
// for each of some experts.
func (r *run) addScores(name string, files imported.ScoreFiles, experts, stages int) ([]string, error) {
	given, err := r.dataFiles(files.Train, files.Test)
	if err != nil {
		return nil, err
	}
	inputs := make([]map[string]string, stages)
	for i := range inputs {
		inputs[i] = map[string]string{}
	}
	for _, file := range given {
		file.want.Tasks *= experts
		uploads, err := r.readScores(file, stages)
		if err != nil {
			return nil, err
		}
		for i, upload := range uploads {
			inputs[i][file.input] = r.builder.AddUpload(upload)
		}
	}
	keys := make([]string, stages)
	for i := range keys {
		keys[i] = r.add(name, imported.ScoresSpec{Experts: experts}, job.Light, 0, inputs[i])
	}
	return keys, nil
}

func (r *run) readScores(given dataFile, stages int) ([]job.Upload, error) {
	file, err := r.openPredictions(r.ctx, r.Point, given.name)
	if err != nil || file == nil || r.info.Placeholder {
		return slices.Repeat([]job.Upload{{Key: fingerprint.Of("absent scores", given.name), Label: "absent scores"}}, stages), err
	}
	key := fingerprint.Of(given.name, r.Data.Decimal, given.want, given.known, stages)
	if r.imports.scores[key] == nil {
		r.imports.scores[key], err = file.Scores(given.want, stages)
		note(&r.Notes, fmt.Sprintf("%s was read as deferral scores: %d rows", filepath.Base(given.name), given.want.Rows))
	}
	return r.imports.scores[key], err
}

// ownMethod plans a method that is the user's program, or files of its outputs. It defers from a score of 0.
func (c *comparison) ownMethod(key string, m *config.Method) (evaluate.Method, error) {
	plan := c.methodFiles
	if m.Command != nil {
		plan = c.methodCommand
	}
	classifier, scores, err := plan(key, m)
	candidate := evaluate.Candidate{Classifier: plainInput, Scores: c.input(scores)}
	if classifier != "" {
		candidate.Classifier = c.input(classifier)
		c.record(layout.Model{Name: m.Name, Stage: classifier})
	}
	return evaluate.Method{Candidates: []evaluate.Candidate{candidate}, Threshold: &deferral.Threshold{Inclusive: true}}, err
}

func (c *comparison) methodCommand(key string, m *config.Method) (classifier, scores string, err error) {
	spec := command.Spec{Role: command.Method, Stages: []command.Stage{{Name: c.Defer.Model, Asked: true}}}
	stages := []string{c.plain.stage}
	for i, name := range c.Team {
		spec.Stages, stages = append(spec.Stages, command.Stage{Name: name, Expert: true}), append(stages, c.trainAnswers[train.ExpertInputAt(i)])
	}
	if spec.Specialist, err = c.specialist(c.Defer.Model); err == nil {
		scores, err = c.addCommand(key, m.Name, &m.Program, spec, stages)
	}
	return scores, scores, err
}

// methodFiles returns no classifier for a method that keeps the plain one.
func (c *comparison) methodFiles(key string, m *config.Method) (classifier, scores string, err error) {
	fits := c.heldOutUse(append([]string{c.Defer.Model}, c.Team...), c.Defer.Targets)
	if m.Threshold.Tuned {
		fits = "tuning the threshold"
	}
	if err := c.needHeldOutFile(key+".scores", m.Scores.Train, fits); err != nil {
		return "", "", err
	}
	keys, err := c.addScores(m.Name, *m.Scores, len(c.Team), 1)
	if err != nil {
		return "", "", fault.Under(key+".scores", err)
	}
	if m.Predictions == nil {
		return "", keys[0], nil
	}
	model, err := c.readPredictions(*m.Predictions, "")
	if err != nil {
		return "", "", fault.Under(key+".predictions", err)
	}
	if model.spec.TestOnly = c.heldOutUncovered(m.Predictions.Train); m.Scores.Train != "" {
		err = c.needHeldOutFile(key+".predictions", m.Predictions.Train, "having scores there")
	}
	return c.addImport(m.Name, model), keys[0], err
}
