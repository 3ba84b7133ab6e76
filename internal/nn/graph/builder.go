// Package graph builds Gorgonia expression graphs from a small set of coarse ops, has Gorgonia
// differentiate them, and lowers the result to a plan.
//
// Errors are sticky: after the first, every operation returns a placeholder, and lowering reports
// it. So a model or a loss reads like its formula.
package graph

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"handoff/internal/nn/lowered"
	"handoff/internal/rng"
)

// Builder holds one graph. Gorgonia sees every value as a flat vector: shapes live in Tensor, and
// dimensions in the ops.
type Builder struct {
	graph    *gorgonia.ExprGraph
	training bool
	seed     int64
	err      error

	values  map[*gorgonia.Node]lowered.Value // of the leaves and of our own ops' results
	named   map[string]Tensor
	params  []Tensor
	running map[*gorgonia.Node]runningUpdate // by the node of the batch's statistics
	serial  uint32
}

// NewTraining starts a graph in which batch norm uses the batch's statistics, and dropout draws
// from streams of the seed.
func NewTraining(seed int64) *Builder {
	b := NewInference()
	b.training, b.seed = true, seed
	return b
}

// NewInference starts a graph in which batch norm uses running statistics, and dropout is off.
func NewInference() *Builder {
	return &Builder{
		graph:   gorgonia.NewGraph(),
		values:  map[*gorgonia.Node]lowered.Value{},
		named:   map[string]Tensor{},
		running: map[*gorgonia.Node]runningUpdate{},
	}
}

// Err returns the first error, if there was one.
func (b *Builder) Err() error { return b.err }

// Fail records an error, unless there is one already, and returns a placeholder.
func (b *Builder) Fail(err error) Tensor {
	if b.err == nil {
		b.err = err
	}
	return Tensor{b: b}
}

func (b *Builder) failf(format string, args ...any) Tensor {
	return b.Fail(fmt.Errorf(format, args...))
}

// Floats returns the float feed with the given name.
func (b *Builder) Floats(name string, shape ...int) Tensor {
	return b.leaf(lowered.Value{Name: name, Shape: shape, Storage: lowered.Feed})
}

// Ints returns the integer feed with the given name.
func (b *Builder) Ints(name string, shape ...int) Tensor {
	return b.leaf(lowered.Value{Name: name, Shape: shape, Type: lowered.Int32, Storage: lowered.Feed})
}

// Param returns the state with the given name, which training updates by its gradient.
func (b *Builder) Param(name string, shape ...int) Tensor {
	_, seen := b.named[name]
	t := b.Buffer(name, shape...)
	if !seen {
		b.params = append(b.params, t)
	}
	return t
}

// Buffer returns the state with the given name, which has no gradient.
func (b *Builder) Buffer(name string, shape ...int) Tensor {
	return b.leaf(lowered.Value{Name: name, Shape: shape, Storage: lowered.State})
}

// Const returns a constant.
func (b *Builder) Const(data []float32, shape ...int) Tensor {
	if len(data) != lowered.Len(shape) {
		return b.failf("a constant of shape %v has %d elements", shape, len(data))
	}
	b.serial++
	return b.leaf(lowered.Value{Name: fmt.Sprintf("constant %d", b.serial), Shape: shape, Storage: lowered.Const, Data: data})
}

// Full returns a constant whose elements all equal v.
func (b *Builder) Full(v float64, shape ...int) Tensor {
	return b.Const(slices.Repeat([]float32{float32(v)}, max(lowered.Len(shape), 0)), shape...)
}

func (b *Builder) leaf(v lowered.Value) Tensor {
	if b.err != nil {
		return Tensor{b: b}
	}
	if !allPositive(v.Shape) {
		return b.failf("%s has the shape %v", v.Name, v.Shape)
	}
	if t, seen := b.named[v.Name]; seen {
		if old := t.value(); old.Len() != v.Len() || old.Type != v.Type || old.Storage != v.Storage {
			return b.failf("%q is declared twice, in different ways", v.Name)
		}
		return t.Reshape(v.Shape...)
	}
	dtype := [...]tensor.Dtype{lowered.Float32: tensor.Float32, lowered.Int32: tensor.Int32, lowered.Uint8: tensor.Uint8}[v.Type]
	node := gorgonia.NewVector(b.graph, dtype, gorgonia.WithShape(v.Len()), gorgonia.WithName(v.Name))
	b.values[node] = v
	b.named[v.Name] = Tensor{b: b, node: node, shape: v.Shape}
	return b.named[v.Name]
}

func allPositive(shape []int) bool {
	return !slices.ContainsFunc(shape, func(d int) bool { return d < 1 })
}

func (b *Builder) stream(name string) uint64 { return uint64(rng.New(b.seed, "dropout/"+name)) }

// Tensor is a node of a graph, with a shape. The zero Tensor is an absent operand.
type Tensor struct {
	b     *Builder
	node  *gorgonia.Node
	shape []int
}

// Builder returns the builder that t belongs to.
func (t Tensor) Builder() *Builder { return t.b }

// Shape returns t's dimensions.
func (t Tensor) Shape() []int { return slices.Clone(t.shape) }

// Len returns the number of elements.
func (t Tensor) Len() int { return lowered.Len(t.shape) }

// Dim returns the size of an axis; -1 is the last. It is 1 for an axis that t lacks.
func (t Tensor) Dim(axis int) int {
	if axis < 0 {
		axis += len(t.shape)
	}
	if axis < 0 || axis >= len(t.shape) {
		return 1
	}
	return t.shape[axis]
}

// Reshape returns the same elements in another shape. One dimension may be -1, for "the rest".
func (t Tensor) Reshape(shape ...int) Tensor {
	shape = slices.Clone(shape)
	if at := slices.Index(shape, -1); at >= 0 && lowered.Len(shape) != 0 {
		shape[at] = t.Len() / -lowered.Len(shape)
	}
	if lowered.Len(shape) != t.Len() || !allPositive(shape) {
		return t.b.failf("cannot reshape %v to %v", t.shape, shape)
	}
	t.shape = shape
	return t
}

// value describes t's node. Gorgonia's own additions, which it inserts where gradients meet, are
// like their operands.
func (t Tensor) value() lowered.Value {
	if v, ours := t.b.values[t.node]; ours || t.node == nil {
		return v
	}
	return lowered.Value{Shape: []int{t.node.Shape()[0]}, Type: t.b.flat(t.b.operands(t.node)[0]).kind()}
}

func (t Tensor) kind() lowered.Type { return t.value().Type }

func (t Tensor) floating() bool { return t.kind() == lowered.Float32 || t.kind() == lowered.Activation }

// rows returns the product of every dimension but the last.
func (t Tensor) rows() int { return t.Len() / t.Dim(-1) }

// leading returns every dimension but the last, followed by more.
func (t Tensor) leading(more ...int) []int {
	return slices.Concat(t.shape[:max(len(t.shape)-1, 0)], more)
}

func (b *Builder) flat(node *gorgonia.Node) Tensor {
	return Tensor{b: b, node: node, shape: []int{node.Shape()[0]}}
}

func (b *Builder) operands(node *gorgonia.Node) gorgonia.Nodes {
	var operands gorgonia.Nodes
	for children := b.graph.From(node.ID()); children.Next(); {
		operands = append(operands, children.Node().(*gorgonia.Node))
	}
	return operands
}
