package onnx

import (
	"fmt"
	"slices"

	"handoff/internal/dataset/augment"
	"handoff/internal/fault"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
)

// network adds a network to a graph, and returns its logits, [rows, tasks, outputs].
//
// It translates the plan for a single row, and gives every value of that plan a first axis for the rows.
// That is right for any architecture, since in inference no row affects another.
func (g *builder) network(n *model.Network, weights model.Weights, input value) value {
	plan, err := n.InferencePlan(1)
	if err != nil {
		return g.fail(err)
	}
	t := translation{builder: g, plan: plan, weights: weights, input: input, done: map[lowered.ID]tensor{}}
	for _, instr := range plan.Instrs {
		t.done[instr.Out[0]] = t.instruction(instr)
		if t.done[instr.Out[0]].value == "" {
			return g.fail(fault.Inputf("%s cannot be exported as ONNX, as it has the operation %s", n.Spec.Arch, instr.Op.Name()))
		}
	}
	return t.shaped(plan.Outputs[model.OutputLogits], n.Tasks, n.Outputs())
}

// tensor is a value of a plan, as the graph holds it.
type tensor struct {
	value
	shape []int // of a row
	// image says that the shape is channels x height x width, as ONNX needs it, while the plan means
	// channels last. Images stay so from one operation to the next, which lets a runtime fuse them.
	image bool
}

// fits reports whether the tensor is an image that a view takes for its pixels by its channels.
func (x tensor) fits(v lowered.View) bool {
	return x.image && v.Outer == 1 && v.Inner == x.shape[0]
}

type translation struct {
	*builder
	plan    *lowered.Plan
	weights model.Weights
	input   value
	done    map[lowered.ID]tensor
}

// data returns the content of a weight or a constant, or nil.
func (t *translation) data(id lowered.ID) []float32 {
	if v := t.plan.Values[id]; v.Storage != lowered.State {
		return v.Data
	}
	return t.weights[t.plan.Values[id].Name]
}

// fixed is data for an operand that ONNX needs to know beforehand.
func (t *translation) fixed(id lowered.ID) []float32 {
	data := t.data(id)
	if data == nil {
		t.fail(fmt.Errorf("value %d of the plan is computed, and must be a weight", id))
		return make([]float32, t.plan.Values[id].Len())
	}
	return data
}

func (t *translation) get(id lowered.ID) tensor {
	if x, ok := t.done[id]; ok {
		return x
	}
	v := t.plan.Values[id]
	if v.Storage == lowered.Feed {
		return tensor{value: t.input, shape: []int{v.Len()}}
	}
	return tensor{value: t.repeat(t.floats(t.fixed(id), 1, v.Len()), t.input, 1), shape: []int{v.Len()}}
}

// shaped returns a value with its elements in the plan's order, and rows of some shape.
func (t *translation) shaped(id lowered.ID, row ...int) value {
	x := t.get(id)
	switch {
	case x.image && lowered.Len(x.shape[1:]) > 1:
		x.value = t.transpose(x.value, 0, 2, 3, 1)
	case !x.image && slices.Equal(x.shape, row):
		return x.value
	}
	return t.reshape(x.value, row...)
}

// operand is shaped for a value that may be broadcast over the rows.
func (t *translation) operand(id lowered.ID, row ...int) value {
	if data := t.data(id); data != nil {
		return t.floats(data, row...)
	}
	return t.shaped(id, row...)
}

// image returns a value as channels x height x width.
func (t *translation) image(id lowered.ID, shape ...int) value {
	if x := t.get(id); x.image && slices.Equal(x.shape, shape) {
		return x.value
	}
	return t.transpose(t.shaped(id, shape[1], shape[2], shape[0]), 0, 3, 1, 2)
}

// alike returns a value in the layout of a tensor of the same length.
func (t *translation) alike(id lowered.ID, x tensor) value {
	if x.image {
		return t.image(id, x.shape...)
	}
	return t.operand(id, x.shape...)
}

// instruction returns an instruction's output, which has no value if there is no translation.
func (t *translation) instruction(instr lowered.Instr) tensor {
	switch in := instr.In; op := instr.Op.(type) {
	case lowered.Images:
		return t.images(op)
	case lowered.Embedding:
		table := t.floats(t.fixed(in[0]), op.Vocabulary, op.Dim)
		return tensor{value: t.op("Gather", table, t.shaped(in[1], op.N)), shape: []int{op.N, op.Dim}}
	case lowered.Conv:
		return t.window("Conv", op.Window, op.Filters, attributes{"group": op.Groups}, in[0], t.filters(op, in[1]))
	case lowered.MaxPool:
		return t.window("MaxPool", op.Window, op.C, attributes{}, in[0])
	case lowered.AvgPool:
		return t.window("AveragePool", op.Window, op.C, attributes{"count_include_pad": 1}, in[0])
	case lowered.MatMul:
		if op.M == 1 && op.TransB {
			product := t.with(attributes{"transB": 1}, "Gemm", t.shaped(in[0], op.K), t.floats(t.fixed(in[1]), op.N, op.K))
			return tensor{value: product, shape: []int{op.N}}
		}
	case lowered.BatchNorm:
		return t.batchNorm(op, in)
	case lowered.Unary:
		x := t.get(in[0])
		x.value = t.unary(op.Func, x.value)
		return x
	case lowered.Binary:
		return t.binary(op, in[0], in[1])
	case lowered.Sum:
		if in[1] == lowered.None {
			return t.reduce(op.View, in[0], func(x value, axes ...int) value { return t.mul(t.sum(x, axes...), t.scalar(float64(op.Scale))) })
		}
	case lowered.Max:
		return t.reduce(op.View, in[0], t.max)
	case lowered.Concat:
		if a := t.get(in[0]); a.fits(lowered.View{Outer: 1, Inner: op.A}) {
			return tensor{t.concat(1, a.value, t.image(in[1], op.B, a.shape[1], a.shape[2])), []int{op.A + op.B, a.shape[1], a.shape[2]}, true}
		}
		return tensor{value: t.concat(2, t.shaped(in[0], op.Rows, op.A), t.shaped(in[1], op.Rows, op.B)), shape: []int{op.Rows, op.A + op.B}}
	}
	return tensor{}
}

// images cuts the centre out of the stored images, and normalises it.
func (t *translation) images(op lowered.Images) tensor {
	x := t.input
	if top, left := augment.Margin(op.SrcH, op.H), augment.Margin(op.SrcW, op.W); op.SrcH != op.H || op.SrcW != op.W {
		x = t.op("Slice", x, t.ints(top, left), t.ints(top+op.H, left+op.W), t.ints(1, 2))
	}
	x = t.op("Div", t.sub(t.op("Div", t.cast(x, float32Type), t.scalar(255)), vector(t.builder, op.Mean)), vector(t.builder, op.Std))
	return tensor{t.transpose(x, 0, 3, 1, 2), []int{op.C, op.H, op.W}, true}
}

func (t *translation) window(kind string, w lowered.Window, channels int, a attributes, x lowered.ID, more ...value) tensor {
	if w.N != 1 {
		return tensor{}
	}
	a["kernel_shape"], a["strides"], a["pads"] = []int{w.KH, w.KW}, []int{w.StrideH, w.StrideW}, []int{w.PadH, w.PadW, w.PadH, w.PadW}
	return tensor{t.with(a, kind, append([]value{t.image(x, w.C, w.H, w.W)}, more...)...), []int{channels, w.OutH(), w.OutW()}, true}
}

// filters returns a convolution's weights with the channels before the taps.
func (t *translation) filters(op lowered.Conv, id lowered.ID) value {
	from, taps, channels := t.fixed(id), op.KH*op.KW, op.C/op.Groups
	to := make([]float32, len(from))
	for i, v := range from {
		filter, tap, channel := i/(taps*channels), i/channels%taps, i%channels
		to[(filter*channels+channel)*taps+tap] = v
	}
	return t.floats(to, op.Filters, channels, op.KH, op.KW)
}

func (t *translation) batchNorm(op lowered.BatchNorm, in []lowered.ID) tensor {
	x, stats := t.get(in[0]), t.fixed(in[1])
	if !x.fits(lowered.View{Outer: 1, Inner: op.C}) {
		x = tensor{t.image(in[0], op.C, op.Rows, 1), []int{op.C, op.Rows, 1}, true}
	}
	x.value = t.with(attributes{"epsilon": op.Eps}, "BatchNormalization", x.value,
		t.floats(t.fixed(in[2]), op.C), t.floats(t.fixed(in[3]), op.C), t.floats(stats[:op.C], op.C), t.floats(stats[op.C:], op.C))
	if in[4] != lowered.None {
		x.value = t.add(x.value, t.alike(in[4], x))
	}
	x.value = t.unary(op.Act, x.value)
	return x
}

func (t *translation) unary(f lowered.Func, x value) value {
	switch f {
	case lowered.Identity:
		return x
	case lowered.ReLU:
		return t.op("Relu", x)
	case lowered.ReLU6:
		return t.op("Clip", x, t.scalar(0), t.scalar(6))
	case lowered.SiLU:
		return t.mul(x, t.op("Sigmoid", x))
	case lowered.Sigmoid:
		return t.op("Sigmoid", x)
	default: // only losses use the others
		return ""
	}
}

func (t *translation) binary(op lowered.Binary, a, b lowered.ID) tensor {
	kind, known := map[lowered.Operator]string{lowered.Add: "Add", lowered.Sub: "Sub", lowered.Mul: "Mul", lowered.Div: "Div"}[op.Operator]
	switch x := t.get(a); {
	case !known:
		return tensor{}
	case op.Mid == 1:
		x.value = t.op(kind, x.value, t.alike(b, x))
		return x
	case x.fits(op.View):
		x.value = t.op(kind, x.value, t.operand(b, op.Inner, 1, 1))
		return x
	}
	shape := []int{op.Outer, op.Mid, op.Inner}
	return tensor{value: t.op(kind, t.shaped(a, shape...), t.operand(b, op.Outer, 1, op.Inner)), shape: shape}
}

func (t *translation) reduce(v lowered.View, id lowered.ID, over func(x value, axes ...int) value) tensor {
	if x := t.get(id); x.fits(v) {
		return tensor{value: over(x.value, 2, 3), shape: []int{v.Inner, 1, 1}}
	}
	return tensor{value: over(t.shaped(id, v.Outer, v.Mid, v.Inner), 2), shape: []int{v.Outer, 1, v.Inner}}
}
