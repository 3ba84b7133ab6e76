package onnx

import (
	"math"

	"handoff/internal/deferral/combine"
	"handoff/internal/fault"
	"handoff/internal/nn/loss"
)

// mostCombinedClasses bounds the output combined, which takes the square of the classes for each row.
const mostCombinedClasses = 256

// expertGain is one expert's score in loss.Loss.Decide.
func (f *file) expertGain(model string, task, expert int) value {
	n, _ := f.Network(model)
	g, all := f.logits(model, task)
	deferring, top := f.slice(all, 1, n.Classes+expert, n.Classes+expert+1), f.max(g, 1)
	switch f.Models[model].Loss.Name {
	case loss.LCE:
		total := f.with(attributes{"axes": []int{1}}, "ReduceLogSumExp", g)
		t := f.sub(deferring, total)
		return f.sub(f.add(f.op("Exp", f.op("Min", t, f.scalar(0))), f.op("Relu", t)), f.op("Exp", f.sub(top, total)))
	case loss.OneVsAll:
		ahead := func(a, b value) value { return f.mul(f.op("Sigmoid", a), f.op("Sigmoid", f.neg(b))) }
		return f.sub(ahead(deferring, top), ahead(top, deferring))
	}
	return f.refuse()
}

// combined returns, for each row and each answer that the expert might give, the class that combine then
// answers. So the caller needs no second graph.
func (f *file) combined(c *combine.Combiner, probabilities value) value {
	classes := len(f.Classes)
	if classes > mostCombinedClasses {
		return f.fail(fault.Inputf("combine cannot be exported as ONNX for more than %d classes; export a bundle", mostCombinedClasses))
	}
	var confusion []float32
	for answer := range classes {
		for label := range classes {
			confusion = append(confusion, float32(math.Log(c.Confusion(int32(answer), int32(label)))))
		}
	}
	tempered := f.mul(f.op("Log", f.op("Max", probabilities, f.scalar(combine.LeastProbability))), f.scalar(1/c.Temperature))
	posterior := f.add(f.reshape(tempered, 1, classes), f.floats(confusion, classes, classes))
	return f.reshape(f.with(attributes{"axis": 2}, "ArgMax", posterior), classes)
}
