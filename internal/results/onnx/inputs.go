package onnx

import (
	"fmt"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/deferral/logged"
	"handoff/internal/fault"
)

// reply is what a stage says on one task. Each value has a row for each input.
type reply struct {
	probabilities value   // [rows, classes]; empty if there are none
	signals       []value // as deferral.Outcome.AllSignals, as far as the policy reads them; each [rows, 1]
}

func (g *builder) classifierReply(probabilities value) reply {
	return reply{probabilities, []value{g.max(probabilities, 1)}}
}

// column describes one number, or a run of numbers, in a row of a file's input.
type column struct {
	Name string `json:"name"`
	// Categories says that the number is a position in this list. Any other number is a category that training never saw.
	Categories []string `json:"categories,omitempty"`
}

// takeExamples declares the input of a network, and returns the examples as its plan takes them.
func (f *file) takeExamples() value {
	switch d := f.Preprocessing; d.Input.Kind {
	case dataset.Image:
		in := d.Input
		f.takes = fmt.Sprintf("uint8 images, rows x %d x %d x %d", in.StoredHeight, in.StoredWidth, in.Channels)
		return f.input(uint8Type, in.StoredHeight, in.StoredWidth, in.Channels)
	case dataset.Tokens:
		f.takes, f.metadata["words"] = fmt.Sprintf("int64 tokens, rows x %d", d.Input.Length), d.Words
		return f.input(int64Type, d.Input.Length)
	default:
		var columns []column
		for _, c := range d.Columns {
			if c.Name != "" {
				columns = append(columns, column{c.Name, c.Values})
			}
		}
		return f.features(d, f.takeNumbers("features", len(d.Columns), columns))
	}
}

// takeNumbers declares an input of float32.
func (f *file) takeNumbers(what string, width int, columns []column) value {
	if f.takes = fmt.Sprintf("float32 %s, rows x %d", what, width); width == unknown {
		f.takes = "float32 " + what
	}
	var names []string
	for _, c := range columns {
		if names = append(names, c.Name); c.Categories != nil {
			names[len(names)-1] += " (a category's position)"
		}
	}
	if columns != nil {
		f.takes, f.metadata["columns"] = f.takes+": "+dataset.Abbreviate(names, ", "), columns
	}
	return f.input(float32Type, width)
}

// features is preprocess.Encoder for a row of raw features.
func (g *builder) features(d *preprocess.Description, raw value) value {
	var from []int
	var fill, shift, scale, category, isCategory []float64
	for i, c := range d.Columns {
		for position := range c.Values {
			from, fill, shift, scale = append(from, i), append(fill, -1), append(shift, 0), append(scale, 1)
			category, isCategory = append(category, float64(position)), append(isCategory, 1)
		}
		if c.Categorical {
			continue
		}
		mean, std := c.Mean, c.Std
		if d.Unscaled {
			mean = 0
		}
		if d.Unscaled || !(std > 0) {
			std = 1
		}
		from, fill, shift, scale = append(from, i), append(fill, c.Mean), append(shift, mean), append(scale, std)
		category, isCategory = append(category, 0), append(isCategory, 0)
	}
	if !slices.ContainsFunc(d.Columns, func(c preprocess.Column) bool { return c.Categorical }) {
		return g.standardize(raw, fill, shift, scale)
	}
	x := g.standardize(g.with(attributes{"axis": 1}, "Gather", raw, g.ints(from...)), fill, shift, scale)
	oneHot := g.cast(g.op("Equal", x, vector(g, category)), float32Type)
	return g.op("Where", g.op("Greater", vector(g, isCategory), g.scalar(0)), oneHot, x)
}

// standardize returns (x - shift) / scale, where fill stands in for NaN.
func (g *builder) standardize(x value, fill, shift, scale []float64) value {
	// What float32 loses of a mean is taken off apart, as it matters if the mean is many deviations from 0.
	rest, filled := make([]float64, len(shift)), make([]float64, len(shift))
	for i, v := range shift {
		rest[i], filled[i] = v-float64(float32(v)), (fill[i]-v)/scale[i]
	}
	scaled := g.op("Div", g.sub(g.sub(x, vector(g, shift)), vector(g, rest)), vector(g, scale))
	return g.op("Where", g.op("IsNaN", x), vector(g, filled), scaled)
}

// takeProbabilities declares the input of an imported model, and returns its probabilities for each task.
func (f *file) takeProbabilities() func(task int) value {
	if len(f.Tasks) == 1 {
		input := f.takeNumbers("probabilities", len(f.Classes), nil)
		return func(int) value { return input }
	}
	f.takes = fmt.Sprintf("float32 probabilities, rows x %d x %d", len(f.Tasks), len(f.Classes))
	input := f.input(float32Type, len(f.Tasks), len(f.Classes))
	return func(task int) value { return f.ofTask(input, task, len(f.Classes)) }
}

// ofTask returns one task's part of [rows, tasks, n].
func (g *builder) ofTask(x value, task, n int) value {
	return g.reshape(g.slice(x, 1, task, task+1), n)
}

// takeSignals declares the input of a logged model: its probabilities, and then the other signals, as far
// as the policy reads them. They are in the log's own units.
func (f *file) takeSignals(form *logged.Form, use logged.Use) (r reply) {
	signals := form.AllSignals()
	if !use.Signals {
		signals = slices.DeleteFunc(signals, func(s logged.Signal) bool { return s != signals[0] && (!s.Largest || !use.Probabilities) })
	}
	var columns []column
	for _, s := range signals {
		if name := s.Column; s.Column == form.TokenLogprobs {
			columns = append(columns, column{Name: name + ": " + strings.Replace(s.Name, " token logprob", "", 1)})
		} else if !s.Largest {
			columns = append(columns, column{Name: name})
		}
	}
	others := len(columns)
	var input value
	switch {
	case len(signals) == 0:
		f.fail(fault.Inputf("%s has no signal to decide by", f.name))
	case others == len(signals):
		input = f.takeNumbers("signals", others, columns)
	default:
		width := unknown // a list does not say how long it is
		if f.classes = len(f.Classes); f.classes == 0 && form.Classes != nil {
			f.classes, f.metadata["classes"] = len(form.Classes), form.Classes
		}
		if f.classes > 0 {
			width = f.classes + others
		}
		if others == 0 {
			input = f.takeNumbers("probabilities", width, nil)
			return f.classifierReply(input)
		}
		input = f.takeNumbers("probabilities and signals", width, append([]column{{Name: form.Probabilities}}, columns...))
		r.probabilities = f.slice(input, 1, 0, -others)
	}
	for _, s := range signals {
		var x value
		switch {
		case s.Largest:
			x = f.max(r.probabilities, 1)
		case s.Negated:
			x, others = f.neg(f.fromEnd(input, others)), others-1
		default:
			x, others = f.fromEnd(input, others), others-1
		}
		r.signals = append(r.signals, x)
	}
	return r
}

// fromEnd returns the n-th column from the end.
func (g *builder) fromEnd(x value, n int) value {
	if n == 1 {
		return g.slice(x, 1, -1, toEnd)
	}
	return g.slice(x, 1, -n, 1-n)
}
