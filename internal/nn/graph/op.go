package graph

import (
	"fmt"
	"hash"
	"slices"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"handoff/internal/nn/lowered"
	"handoff/internal/nn/reference"
)

// gradient builds the gradient with respect to one operand from dy, the gradient of the result y.
// Both have y's shape, and the answer has the operand's length and type.
type gradient func(dy, y Tensor) Tensor

// operand is an input of an op, with its gradient if it has one.
type operand struct {
	Tensor
	grad gradient
}

func (t Tensor) with(grad gradient) operand { return operand{t, grad} }

// fixed makes operands that have no gradient.
func fixed(tensors ...Tensor) []operand {
	operands := make([]operand, len(tensors))
	for i, t := range tensors {
		operands[i].Tensor = t
	}
	return operands
}

// part selects one of the results that an op packs end to end. With one result it is a copy, and
// in a plan it costs nothing either way.
type part struct{ index int }

func (part) Name() string { return "part" }

// op presents a plan's op to Gorgonia, as a gorgonia.SDOp.
type op struct {
	b        *Builder
	kernel   lowered.Op
	operands []operand // in the kernel's order, the absent ones included
	shape    []int
	results  []int // the length of each of the kernel's outputs, or 0 if it is absent

	// Gorgonia merges nodes by a 32-bit hash, without comparing operands. A number of its own
	// keeps each op apart from all others.
	serial uint32
}

// apply adds an op with one result.
func (b *Builder) apply(kernel lowered.Op, kind lowered.Type, shape []int, operands ...operand) Tensor {
	return b.applyPacked(kernel, kind, shape, []int{lowered.Len(shape)}, operands)
}

func (b *Builder) applyPacked(kernel lowered.Op, kind lowered.Type, shape, results []int, operands []operand) Tensor {
	if b.err != nil {
		return Tensor{b: b}
	}
	b.serial++
	o := &op{b: b, kernel: kernel, operands: operands, shape: shape, results: results, serial: b.serial}
	var children gorgonia.Nodes
	for _, x := range o.present() {
		children = append(children, x.node)
	}
	node, err := gorgonia.ApplyOp(o, children...)
	if err != nil {
		return b.failf("adding %s: %w", kernel.Name(), err)
	}
	b.values[node] = lowered.Value{Shape: shape, Type: kind}
	return Tensor{b: b, node: node, shape: shape}
}

func (o *op) present() []operand {
	return slices.DeleteFunc(slices.Clone(o.operands), func(x operand) bool { return x.node == nil })
}

func (o *op) Arity() int            { return len(o.present()) }
func (o *op) ReturnsPtr() bool      { return false }
func (o *op) CallsExtern() bool     { return false }
func (o *op) OverwritesInput() int  { return -1 }
func (o *op) Hashcode() uint32      { return o.serial }
func (o *op) WriteHash(h hash.Hash) { _, _ = fmt.Fprint(h, o) } // a hash never fails
func (o *op) String() string        { return fmt.Sprintf("%s#%d", o.kernel.Name(), o.serial) }

func (o *op) Type() hm.Type {
	var types []hm.Type
	for _, x := range o.present() {
		types = append(types, x.node.Type())
	}
	return hm.NewFnType(append(types, gorgonia.TensorType{Dims: 1, Of: tensor.Float32})...)
}

func (o *op) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) {
	return tensor.Shape{lowered.Len(o.shape)}, nil
}

// Do runs the reference, so that Gorgonia's own machine can run any of our graphs.
func (o *op) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	in := make([]lowered.Data, len(o.operands))
	for i, x := range o.operands {
		if x.node != nil {
			in[i], values = dataOf(values[0]), values[1:]
		}
	}
	packed := make([]float32, lowered.Len(o.shape))
	result := tensor.New(tensor.WithShape(len(packed)), tensor.WithBacking(packed))
	if p, ok := o.kernel.(part); ok {
		copy(packed, in[0].Floats[p.index*len(packed):])
		return result, nil
	}
	out := make([][]float32, len(o.results))
	for i, n := range o.results {
		if n > 0 {
			out[i], packed = packed[:n], packed[n:]
		}
	}
	return result, reference.Eval(o.kernel, in, out)
}

func dataOf(v gorgonia.Value) lowered.Data {
	dense := v.(*tensor.Dense)
	switch dense.Dtype() {
	case tensor.Int32:
		return lowered.Data{Ints: dense.Int32s()}
	case tensor.Uint8:
		return lowered.Data{Bytes: dense.Uint8s()}
	}
	return lowered.Data{Floats: dense.Float32s()}
}

func (o *op) DiffWRT(int) []bool {
	var differentiable []bool
	for _, x := range o.present() {
		differentiable = append(differentiable, x.grad != nil)
	}
	return differentiable
}

// SymDiff adds the gradient of every differentiable operand. Lowering drops those that no parameter
// needs, such as that of the images.
func (o *op) SymDiff(_ gorgonia.Nodes, output, grad *gorgonia.Node) (gorgonia.Nodes, error) {
	dy, y := Tensor{b: o.b, node: grad, shape: o.shape}, Tensor{b: o.b, node: output, shape: o.shape}
	var grads gorgonia.Nodes
	for _, x := range o.present() {
		var dx Tensor
		if x.grad != nil {
			dx = x.grad(dy, y).cast(x.kind())
		}
		grads = append(grads, dx.node)
	}
	return grads, o.b.err
}

// Gradients has Gorgonia derive the gradient of a loss of one element with respect to each of wrt,
// which are parameters or feeds. It may be called once.
func (b *Builder) Gradients(loss Tensor, wrt ...Tensor) []Tensor {
	grads := slices.Repeat([]Tensor{{b: b}}, len(wrt))
	if loss.Len() != 1 {
		b.failf("a loss must be one number, not of shape %v", loss.shape)
	}
	one := b.Full(1, 1)
	if b.err != nil {
		return grads
	}
	nodes := make(gorgonia.Nodes, len(wrt))
	for i, t := range wrt {
		nodes[i] = t.node
	}
	derived, err := gorgonia.Backpropagate(gorgonia.Nodes{loss.node}, gorgonia.Nodes{one.node}, nodes)
	if err != nil {
		b.failf("differentiating: %w", err)
		return grads
	}
	for i, node := range derived {
		grads[i] = Tensor{b: b, node: node, shape: wrt[i].shape}
	}
	return grads
}
