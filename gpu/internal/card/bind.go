//go:build gpu

package card

import (
	"fmt"

	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/driver"
	"handoff/gpu/internal/kernel"
	"handoff/gpu/internal/lower"
	"handoff/internal/nn/lowered"
)

// Step is an instruction with its operands in place.
type Step struct {
	Name, Shape string
	Queue       func() error
}

// Steps is a list of steps that run in order.
type Steps []Step

// Queue queues every step.
func (steps Steps) Queue() error {
	for _, step := range steps {
		if err := step.Queue(); err != nil {
			return err
		}
	}
	return nil
}

// Placed is a program whose values have addresses.
type Placed struct {
	*lower.Program
	Addresses []driver.Pointer              // by ID
	Plans     map[cudnn.Problem]*cudnn.Plan // for its convolutions
}

// operands implements kernel.Memory. It gathers the launches' tables, for one copy to base.
type operands struct {
	Placed
	base   driver.Pointer
	tables []byte
}

func (o *operands) Locate(id lowered.ID) (uint64, string) {
	return uint64(o.Addresses[id]), o.Elements[id]
}

func (o *operands) Keep(table []byte) uint64 {
	address := uint64(o.base) + uint64(len(o.tables))
	o.tables = append(o.tables, table...)
	o.tables = append(o.tables, make([]byte, -len(o.tables)&15)...)
	return address
}

// Bind makes steps of some of a program's instructions, all on the card's stream. They are good
// until scope is closed.
func (c *Card) Bind(scope *driver.Scope, p Placed, instrs []lowered.Instr) (Steps, error) {
	return c.bind(scope, p, instrs, nil)
}

func (c *Card) bind(scope *driver.Scope, p Placed, instrs []lowered.Instr, side *branch) (Steps, error) {
	// The first pass finds the size of the tables, and the second knows their addresses.
	sizing := &operands{Placed: p}
	for _, instr := range instrs {
		if launch, ok := instr.Op.(kernel.Launch); ok {
			if _, err := c.launch(c.Stream, launch, sizing); err != nil {
				return nil, err
			}
		}
	}
	base, err := scope.Alloc(len(sizing.tables))
	if err != nil {
		return nil, err
	}
	memory := &operands{Placed: p, base: base}
	var steps Steps
	lastAside := -1
	for i, instr := range instrs {
		step, on := Step{Name: instr.Op.Name()}, c.Queue
		if i <= lastAside {
			on = side.Queue
		}
		switch op := instr.Op.(type) {
		case kernel.Launch:
			step.Shape = op.Shape
			step.Queue, err = c.launch(on.Stream, op, memory)
		case lower.Convolution:
			step.Shape = op.String()
			step.Queue, err = p.Plans[op.Problem].Bind(on.CuDNN,
				[3]uintptr{p.address(instr.In[0]), p.address(instr.In[1]), p.address(instr.In[2])}, p.address(instr.In[3]))
		case lower.Fork:
			if side == nil {
				continue
			}
			step.Queue, lastAside = side.fork, i+op.Count
		case lower.Join:
			if side == nil {
				continue
			}
			step.Queue = side.join
		default:
			err = fmt.Errorf("%s has not been lowered", op.Name())
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	return steps, c.Stream.Upload(base, memory.tables)
}

func (p Placed) address(id lowered.ID) uintptr {
	if id == lowered.None {
		return 0
	}
	return uintptr(p.Addresses[id])
}

func (c *Card) launch(stream driver.Stream, launch kernel.Launch, memory kernel.Memory) (func() error, error) {
	k, parameters, err := c.kernel(launch)
	if err != nil {
		return nil, err
	}
	args, err := launch.Encode(parameters, memory)
	grid := launch.Grid
	return func() error { return stream.Launch(k, grid, kernel.Block, args) }, err
}
