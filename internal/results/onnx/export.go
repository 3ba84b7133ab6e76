// Package onnx writes a bundle as ONNX models, one for each stage, with the normalisation and the decision
// inside the graph. docs/deploying.md specifies their inputs and outputs.
package onnx

import (
	"context"
	"encoding/json"
	"math"
	"reflect"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/bundle"
	"handoff/internal/results/destination"
)

// routerName is what the file that chooses the first stage is called.
const routerName = "router"

// File is one model.
type File struct {
	Name  string `json:"name"`
	Takes string `json:"takes"` // its input, in words
	Data  []byte `json:"-"`
}

// file builds one File.
type file struct {
	*builder
	*bundle.Bundle
	name     string
	takes    string
	metadata map[string]any
	classes  int              // of the output probabilities
	examples value            // as networks take them, if they are the input
	networks map[string]value // the logits of each model, once it has been added
}

// Export returns a file for each stage that is a network or that decides, and one for a router.
func Export(b *bundle.Bundle) ([]File, error) {
	var files []File
	names := layout.SafeNames(append(slices.Clone(b.Stages), routerName))
	for stage := deferral.BeforeAnyStage; stage < len(b.Stages); stage++ {
		f := &file{builder: &builder{}, Bundle: b, name: routerName, metadata: map[string]any{}, classes: len(b.Classes), networks: map[string]value{}}
		name, added := names[len(b.Stages)], false
		if stage == deferral.BeforeAnyStage {
			added = f.addRouter()
		} else {
			name, f.name = names[stage], b.Stages[stage]
			added = f.addStage(stage)
		}
		if !added && f.err == nil {
			continue
		}
		data, err := f.finish(stage)
		if err != nil {
			return nil, err
		}
		files = append(files, File{name + ".onnx", f.takes, data})
	}
	if p := b.Policies[0]; files == nil {
		return nil, fault.Inputf("the policy is to %s, so there is neither a network nor a decision to write as ONNX", p.Describe(b.Stages, p.Units))
	}
	return files, nil
}

// addRouter adds the choice of the first stage, and reports whether there is one.
func (f *file) addRouter() bool {
	at := slices.IndexFunc(f.Policies, func(p bundle.Policy) bool { return len(p.Route) > 0 })
	if at < 0 {
		return false
	}
	var features value
	switch p := &f.Policies[at]; {
	case f.Table.Text != "" || f.Table.Features == nil && f.Preprocessing.Input.Kind != dataset.Features:
		f.fail(fault.Inputf("%s routes on the input's text, which cannot be exported as ONNX; export a bundle", f.Origin.Method))
		return false
	case f.Table.Features != nil:
		var columns []column
		for _, name := range f.Table.Features {
			columns = append(columns, column{Name: name})
		}
		features = f.takeNumbers("features", len(p.Scorers[p.Route[0].Score].Router.Mean), columns)
	default:
		features = f.takeExamples()
	}
	f.addOutputs(func(p *bundle.Policy) (probabilities, score, next value) {
		score, next = f.decide(p.Route, func(i int) value { return f.routerScore(p.Scorers[i].Router, features) }, p.First, features)
		return "", score, next
	})
	return true
}

// addStage adds a stage, and reports whether it is a network or decides.
func (f *file) addStage(stage int) bool {
	var replyTo func(p *bundle.Policy) reply
	first := &f.Policies[0]
	switch m := f.Models[first.Stages[stage]]; {
	case m.Kind == layout.Network:
		f.examples = f.takeExamples()
		replyTo = func(p *bundle.Policy) reply { return f.classifierReply(f.probabilities(p.Stages[stage], p.Task)) }
	case !slices.ContainsFunc(f.Policies, func(p bundle.Policy) bool { return len(p.Branches(stage)) > 0 }):
		return false
	case m.Kind == layout.Imported && m.Form != nil && !m.Form.Columns().Has(deferral.HasProbabilities):
		input := f.takeNumbers("confidences", len(f.Tasks), nil)
		replyTo = func(p *bundle.Policy) reply { return reply{signals: []value{f.slice(input, 1, p.Task, p.Task+1)}} }
	case m.Kind == layout.Imported:
		of := f.takeProbabilities()
		replyTo = func(p *bundle.Policy) reply { return f.classifierReply(of(p.Task)) }
	case m.Kind == layout.Logged && len(m.Log.AllSignals()) > 0:
		r := f.takeSignals(m.Log, f.UseOf(first, first.Stages[stage]))
		replyTo = func(*bundle.Policy) reply { return r }
	default:
		f.fail(fault.Inputf("%s gives no probabilities or signals, so the step after it cannot be exported as ONNX; export a bundle", f.name))
		return false
	}
	var combined []value
	f.addOutputs(func(p *bundle.Policy) (probabilities, score, next value) {
		r := replyTo(p)
		if p.Combiner != nil && p.Combiner.Model == stage && r.probabilities != "" {
			combined = append(combined, f.combined(p.Combiner, r.probabilities))
		}
		score, next = f.decide(p.Branches(stage), func(i int) value { return f.score(p, p.Scorers[i], r) }, deferral.Answer, r.signals[0])
		return r.probabilities, score, next
	})
	if shape := []int{len(combined), len(f.Classes)}; combined != nil {
		if len(f.Tasks) == 1 {
			shape = shape[1:]
		}
		f.output("combined", f.reshape(f.concat(1, combined...), shape...), int64Type, shape...)
	}
	return true
}

// addOutputs declares the outputs, given those of one policy. They have an axis of tasks if the data has several.
func (f *file) addOutputs(of func(p *bundle.Policy) (probabilities, score, next value)) {
	var probabilities, scores, nexts []value
	var tasks []string
	for i := range f.Policies {
		p := &f.Policies[i]
		if !reflect.DeepEqual(p.Policy, deferral.Policy{First: p.First, Route: p.Route, Steps: p.Steps, Limits: p.Limits}) {
			f.refuse() // it has more to it than branches, whose thresholds hold the prices of any capacities
		}
		own, score, next := of(p)
		if scores, nexts, tasks = append(scores, score), append(nexts, next), append(tasks, f.Tasks[p.Task]); own != "" {
			probabilities = append(probabilities, own)
		}
	}
	var row []int
	if len(f.Tasks) > 1 {
		row, f.metadata["tasks"] = []int{len(tasks)}, tasks
	}
	if shape := append(slices.Clone(row), f.classes); probabilities != nil && row == nil {
		f.output("probabilities", probabilities[0], float32Type, shape...)
	} else if probabilities != nil {
		f.output("probabilities", f.reshape(f.concat(1, probabilities...), shape...), float32Type, shape...)
	}
	f.output("score", f.reshape(f.concat(1, scores...), row...), float32Type, row...)
	f.output("next", f.reshape(f.concat(1, nexts...), row...), int64Type, row...)
}

// finish encodes the model, with what a caller needs to know as JSON in its metadata.
func (f *file) finish(stage int) ([]byte, error) {
	if f.err != nil {
		return nil, f.err
	}
	var firsts []int
	for _, p := range f.Policies {
		firsts = append(firsts, p.First)
	}
	f.metadata["origin"], f.metadata["stages"], f.metadata["stage"], f.metadata["first"] = f.Origin, f.Stages, stage, firsts
	if len(f.Tasks) == 1 {
		f.metadata["first"] = firsts[0]
	}
	if len(f.Classes) > 0 {
		f.metadata["classes"] = f.Classes
	}
	texts := map[string]string{}
	for key, v := range f.metadata {
		text, err := json.Marshal(v)
		if err != nil {
			return nil, err
		}
		texts[key] = string(text)
	}
	data := f.encode(f.name, texts)
	if len(data) >= math.MaxInt32 {
		return nil, fault.Inputf("%s has more weights than the 2 GiB that an ONNX file holds; export a bundle", f.name)
	}
	return data, nil
}

// Save writes the files into a folder, in place of those of an earlier export. It replaces no other file.
func Save(ctx context.Context, dir string, files []File) error {
	folder, err := destination.OpenFolder(ctx, dir, "onnx")
	if err != nil {
		return err
	}
	defer folder.Close()
	for _, f := range files {
		if err := folder.Write(f.Name, f.Data); err != nil {
			return err
		}
	}
	return folder.Commit("", nil)
}
