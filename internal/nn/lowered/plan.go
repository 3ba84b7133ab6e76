// Package lowered defines the static programs that backends run, and the interface of a backend.
//
// A Plan is a straight list of instructions over flat, dense, row-major buffers. Images are
// channels-last, [N, H, W, C]. An instruction carries its own dimensions, so a reshape costs
// nothing and a backend needs only the length of a value. The comment on each op is its
// specification, and package reference is that specification as code.
//
// Arithmetic is float32 or better throughout. Sums may be taken in any order, as long as it is
// the same on every run and for any number of threads.
package lowered

import (
	"fmt"
	"slices"
)

// ID is the index of a value in Plan.Values.
type ID int

// None stands in an instruction for an optional operand that is absent.
const None ID = -1

// Type is the type of a value's elements.
type Type uint8

// The element types.
const (
	Float32    Type = iota
	Activation      // a float that a backend may hold in bfloat16; only ever a Temp
	Int32           // only ever a Feed
	Uint8           // only ever a Feed or a Table
)

// Storage says where a value lives and who fills it.
type Storage uint8

// The kinds of storage.
const (
	// Temp is written by one instruction and lives in the arena until its last reader has run.
	Temp Storage = iota
	// State is a parameter, a running statistic, an optimiser's moment or a meter. It is Float32,
	// starts as zeros, and is shared by name between the plans of a session.
	State
	// Feed is given by name to each Session.Run.
	Feed
	// Table is given by name to Session.Bind. Its Shape is that of one row, and it has any number
	// of rows.
	Table
	// Const is Float32, and holds Value.Data.
	Const
)

// Value describes one buffer.
type Value struct {
	Name    string // set for State, Feed and Table
	Shape   []int
	Type    Type
	Storage Storage
	Data    []float32 // set for Const
}

// Len returns the number of elements.
func (v Value) Len() int { return Len(v.Shape) }

// Len returns the number of elements of an array with the given shape.
func Len(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

// Op is what an instruction does: one of this package's op structs, held by value. A backend that
// fuses instructions further may define ops of its own, and still use Assign.
type Op interface {
	// Name identifies the kind of op in profiles and errors.
	Name() string
}

// Instr applies an op. In and Out list the operands in the order that the op documents, with None
// for those that are absent. An output is written in full and overlaps no input, except for State
// that is updated in place, which stands in both lists.
type Instr struct {
	Op      Op
	In, Out []ID
}

// Plan is a program. It is not changed once made, so a backend that rewrites it works on a copy.
type Plan struct {
	Name    string
	Values  []Value
	Instrs  []Instr
	Outputs map[string]ID // Float32 temporaries that Session.Output can read
}

// Add appends a value and returns its ID.
func (p *Plan) Add(v Value) ID {
	p.Values = append(p.Values, v)
	return ID(len(p.Values) - 1)
}

// Readers returns, for each value, the indices of the instructions that read it, in order.
func (p *Plan) Readers() [][]int {
	readers := make([][]int, len(p.Values))
	for i, instr := range p.Instrs {
		for _, id := range instr.In {
			if id != None {
				readers[id] = append(readers[id], i)
			}
		}
	}
	return readers
}

// Writers returns, for each value, the index of the last instruction that writes it, or -1.
func (p *Plan) Writers() []int {
	writers := slices.Repeat([]int{-1}, len(p.Values))
	for i, instr := range p.Instrs {
		for _, id := range instr.Out {
			if id != None {
				writers[id] = i
			}
		}
	}
	return writers
}

// States returns the State values of the plans, each once, in order of first appearance.
func States(plans ...*Plan) ([]Value, error) {
	var states []Value
	lengths := map[string]int{}
	for _, p := range plans {
		for _, v := range p.Values {
			if v.Storage != State {
				continue
			}
			n, seen := lengths[v.Name]
			if seen && n != v.Len() {
				return nil, fmt.Errorf("state %q has %d elements in plan %q and %d in another", v.Name, v.Len(), p.Name, n)
			}
			if !seen {
				lengths[v.Name] = v.Len()
				states = append(states, v)
			}
		}
	}
	return states, nil
}
