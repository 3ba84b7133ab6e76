package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"gorgonia.org/gorgonia"

	"handoff/internal/nn/lowered"
)

// Lower returns a plan that computes the named outputs, and updates the running statistics of the
// batch norms on their way.
func (b *Builder) Lower(name string, outputs map[string]Tensor) (*lowered.Plan, error) {
	l, err := b.lower(name, outputs, nil)
	if err != nil {
		return nil, err
	}
	return fuse(l.Plan), nil
}

// lowering is a plan under construction.
type lowering struct {
	*lowered.Plan
	b   *Builder
	ids map[*gorgonia.Node][]lowered.ID // each node's results
}

// lower emits the instructions for the outputs and for the extra tensors.
func (b *Builder) lower(name string, outputs map[string]Tensor, extra []Tensor) (*lowering, error) {
	names := slices.Sorted(maps.Keys(outputs))
	var roots []Tensor
	for _, name := range names {
		t := outputs[name]
		if v := t.value(); v.Storage != lowered.Temp || v.Type != lowered.Float32 || isPart(t.node) {
			t = t.unary(lowered.Float32, lowered.Identity, 0, 0)
		}
		roots = append(roots, t)
	}
	if b.err != nil {
		return nil, b.err
	}
	l := &lowering{Plan: &lowered.Plan{Name: name, Outputs: map[string]lowered.ID{}}, b: b, ids: map[*gorgonia.Node][]lowered.ID{}}
	for _, node := range b.needed(slices.Concat(roots, extra)) {
		if err := l.emit(node); err != nil {
			return nil, err
		}
	}
	for i, name := range names {
		l.Outputs[name] = l.id(roots[i].node)
	}
	return l, nil
}

func isPart(node *gorgonia.Node) bool {
	if node == nil {
		return false
	}
	o, ours := node.Op().(*op)
	return ours && o.kernel.Name() == part{}.Name()
}

// needed returns the nodes that the roots depend on, in order of creation: the forward pass as it
// was written, then the backward pass in its reverse.
func (b *Builder) needed(roots []Tensor) []*gorgonia.Node {
	seen := map[*gorgonia.Node]bool{}
	var visit func(*gorgonia.Node)
	visit = func(node *gorgonia.Node) {
		if !seen[node] {
			seen[node] = true
			for _, operand := range b.operands(node) {
				visit(operand)
			}
		}
	}
	for _, t := range roots {
		visit(t.node)
	}
	return slices.SortedFunc(maps.Keys(seen), func(a, b *gorgonia.Node) int { return cmp.Compare(a.ID(), b.ID()) })
}

// id returns the value that holds a node, declaring it if it is a leaf's first use.
func (l *lowering) id(node *gorgonia.Node) lowered.ID {
	if node == nil {
		return lowered.None
	}
	if _, ok := l.ids[node]; !ok {
		l.ids[node] = []lowered.ID{l.Add(l.b.values[node])}
	}
	return l.ids[node][0]
}

func (l *lowering) append(op lowered.Op, in, out []lowered.ID) {
	l.Instrs = append(l.Instrs, lowered.Instr{Op: op, In: in, Out: out})
}

func (l *lowering) emit(node *gorgonia.Node) error {
	v := l.b.flat(node).value()
	switch o := node.Op().(type) {
	case nil:
		l.id(node)
	case *op:
		l.emitOurs(node, o, v)
	default:
		operands := l.b.operands(node)
		if name := o.String(); len(operands) != 2 || name != gorgoniaAdd {
			return fmt.Errorf("cannot lower Gorgonia's op %q", name)
		}
		l.ids[node] = []lowered.ID{l.Add(v)}
		add := lowered.Binary{View: lowered.View{Outer: 1, Mid: 1, Inner: v.Len()}, Operator: lowered.Add}
		l.append(add, []lowered.ID{l.id(operands[0]), l.id(operands[1])}, []lowered.ID{l.id(node)})
	}
	return nil
}

// gorgoniaAdd is how the addition that Gorgonia inserts prints itself; its type is not exported.
const gorgoniaAdd = "+ false"

func (l *lowering) emitOurs(node *gorgonia.Node, o *op, v lowered.Value) {
	if p, ok := o.kernel.(part); ok {
		l.ids[node] = []lowered.ID{l.ids[o.operands[0].node][p.index]}
		return
	}
	var in []lowered.ID
	for _, x := range o.operands {
		in = append(in, l.id(x.node))
	}
	for _, n := range o.results {
		id := lowered.None
		if n == v.Len() {
			id = l.Add(v)
		} else if n > 0 {
			id = l.Add(lowered.Value{Shape: []int{n}, Type: v.Type})
		}
		l.ids[node] = append(l.ids[node], id)
	}
	l.append(o.kernel, in, slices.Clone(l.ids[node]))
	if update, ok := l.b.running[node]; ok {
		running := l.id(update.running.node)
		l.append(update.kernel, []lowered.ID{l.id(node), running}, []lowered.ID{running})
	}
}
