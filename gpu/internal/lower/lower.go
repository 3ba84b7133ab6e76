// Package lower turns a plan into kernel launches and calls to cuDNN. It needs no GPU.
package lower

import (
	"fmt"
	"slices"

	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/kernel"
	"handoff/internal/fault"
	"handoff/internal/nn/lowered"
)

// MaxElements leaves the kernels' 32-bit indices room to step past the end of an array.
const MaxElements = 1<<31 - 1<<26

// Options says how to lower.
type Options struct {
	// BF16 holds activations in bfloat16.
	BF16 bool
	// Way returns one of a problem's Ways.
	Way func(cudnn.Problem) Way
}

// Program is a plan whose ops are all kernel.Launch, Convolution, Fork or Join. It keeps the IDs of
// the plan that it came from, and lists all of an instruction's operands as inputs.
type Program struct {
	lowered.Plan
	Elements []string // of each value, as package kernel names them
}

// Convolution is a call to cuDNN, with the plan that was chosen for the problem.
//
//	In: the three operands of the problem as it was posed, and workspace or None
type Convolution struct{ cudnn.Problem }

// Name implements lowered.Op.
func (c Convolution) Name() string { return "cudnn " + c.Direction.String() }

// Bytes returns the size of a value.
func (p *Program) Bytes(id lowered.ID) int {
	switch n := p.Values[id].Len(); p.Elements[id] {
	case kernel.Byte:
		return n
	case kernel.BFloat16:
		return 2 * n
	default:
		return 4 * n
	}
}

// Modules returns the modules that the programs launch kernels from, each once.
func Modules(programs ...*Program) []kernel.Module {
	var modules []kernel.Module
	for _, p := range programs {
		for _, instr := range p.Instrs {
			if launch, ok := instr.Op.(kernel.Launch); ok && !slices.Contains(modules, launch.Module) {
				modules = append(modules, launch.Module)
			}
		}
	}
	return modules
}

// lowering is a Program that is being made.
type lowering struct {
	*Program
	Options
	source  *lowered.Plan
	readers [][]int

	shape   string                    // of the instruction that is being lowered
	written map[lowered.ID]bool       // by the instructions lowered so far
	halves  map[lowered.ID]lowered.ID // the bfloat16 copies of weights that are up to date
	hoisted kernel.Table              // the copies that one launch makes before all else
	pads    map[lowered.ID]lowered.ID // the copies with padded channels that are up to date
	tickets map[string]lowered.ID     // by the name of their state

	aside  bool    // the instruction that is being lowered is forked
	branch *branch // nil if there is none to join
}

func start(source *lowered.Plan, options Options) *lowering {
	l := &lowering{
		Program: &Program{Plan: lowered.Plan{Name: source.Name, Values: slices.Clone(source.Values), Outputs: source.Outputs}},
		Options: options, source: source, readers: source.Readers(),
		written: map[lowered.ID]bool{}, halves: map[lowered.ID]lowered.ID{},
		pads: map[lowered.ID]lowered.ID{}, tickets: map[string]lowered.ID{},
	}
	for _, v := range source.Values {
		l.Elements = append(l.Elements, l.elementOf(v.Type))
	}
	return l
}

// Lower lowers a plan.
func Lower(p *lowered.Plan, options Options) (*Program, error) {
	for _, v := range p.Values {
		if v.Len() > MaxElements {
			return nil, fault.Inputf("an array of shape %v has more elements than the GPU's kernels can index; "+
				"set train.micro_batch to fewer examples", v.Shape)
		}
	}
	l := start(fuse(p), options)
	for _, instr := range l.source.Instrs {
		l.shape = l.shapeOf(instr)
		if err := l.branching(instr); err != nil {
			return nil, fmt.Errorf("plan %q: %w", p.Name, err)
		}
		for _, id := range instr.Out {
			l.written[id] = true
			delete(l.halves, id)
			delete(l.pads, id)
		}
	}
	l.join()
	if len(l.hoisted) > 0 {
		body := l.Instrs
		l.Instrs, l.shape = nil, "weights"
		l.overChunks("convert", l.hoisted)
		l.Instrs = append(l.Instrs, body...)
	}
	return l.Program, nil
}

// instruction asks each family in turn, which lowers the op if it is one of its own, and reports whether it was.
func (l *lowering) instruction(instr lowered.Instr) error {
	for _, family := range []func(op lowered.Op, in, out []lowered.ID) bool{l.dense, l.norm, l.pool, l.elementwise, l.rows, l.inputs, l.update} {
		if family(instr.Op, instr.In, instr.Out) {
			return nil
		}
	}
	return fmt.Errorf("the CUDA backend has no kernel for %s", instr.Op.Name())
}

// shapeOf describes the largest of an instruction's operands.
func (l *lowering) shapeOf(instr lowered.Instr) string {
	var largest []int
	for _, id := range slices.Concat(instr.In, instr.Out) {
		if id != lowered.None && l.Values[id].Len() >= lowered.Len(largest) {
			largest = l.Values[id].Shape
		}
	}
	return fmt.Sprint(largest)
}

func (l *lowering) elementOf(t lowered.Type) string {
	switch {
	case t == lowered.Int32:
		return kernel.Int
	case t == lowered.Uint8:
		return kernel.Byte
	case t == lowered.Activation && l.BF16:
		return kernel.BFloat16
	}
	return kernel.Float
}

func (l *lowering) add(v lowered.Value, element string) lowered.ID {
	l.Elements = append(l.Elements, element)
	return l.Add(v)
}

func (l *lowering) scratch(n int, element string) lowered.ID {
	return l.add(lowered.Value{Shape: []int{n}}, element)
}

func (l *lowering) constant(data []float32) lowered.ID {
	return l.add(lowered.Value{Shape: []int{len(data)}, Storage: lowered.Const, Data: data}, kernel.Float)
}

func (l *lowering) launch(module kernel.Module, name string, grid [2]int, args ...any) {
	launch := kernel.Launch{Module: module, Kernel: name, Shape: l.shape, Grid: grid, Args: args}
	l.Instrs = append(l.Instrs, lowered.Instr{Op: launch, In: launch.Operands()})
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// threads returns a grid of at least n threads.
func threads(n int) [2]int { return [2]int{ceilDiv(n, kernel.Block), 1} }

// vectored returns the variant of a file that moves whole vectors if they divide all the sizes.
func vectored(file string, sizes ...int) kernel.Module {
	ragged := slices.ContainsFunc(sizes, func(n int) bool { return n%kernel.Vector != 0 })
	return kernel.Module{File: file, Wide: !ragged}
}

// typed returns the variant of a file for activations with the given number of channels.
func (l *lowering) typed(file string, channels int) kernel.Module {
	m := vectored(file, channels)
	m.BF16 = l.BF16
	return m
}

// vectors returns the number of a module's vectors in n elements.
func vectors(m kernel.Module, n int) int {
	if m.Wide {
		return n / kernel.Vector
	}
	return n
}

func window(w lowered.Window) kernel.Table {
	return kernel.Table{{w.N, w.H, w.W, w.C, w.KH, w.KW, w.StrideH, w.StrideW, w.PadH, w.PadW, w.OutH(), w.OutW()}}
}
