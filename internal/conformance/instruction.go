package conformance

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"handoff/internal/plan"
	"handoff/internal/reference"
	"handoff/internal/rng"
)

// operand describes one operand of an instruction under test. The zero operand is absent.
type operand struct {
	n       int
	kind    plan.Type
	storage plan.Storage
	draw    func(r *rand.Rand, i int) float64 // the i-th element of an input
	updates int                               // for State among the outputs, its index among the inputs
}

func standardNormal(r *rand.Rand, _ int) float64 { return r.NormFloat64() }

// positive draws from [0.5, 2).
func positive(r *rand.Rand, _ int) float64 { return 0.5 + 1.5*r.Float64() }

// tied draws from so few numbers that maxima are seldom unique.
func tied(r *rand.Rand, _ int) float64 { return float64(r.IntN(5) - 3) }

func between(low, high int) func(*rand.Rand, int) float64 {
	return func(r *rand.Rand, _ int) float64 { return float64(low + r.IntN(high-low+1)) }
}

func listed(values ...float64) func(*rand.Rand, int) float64 {
	return func(_ *rand.Rand, i int) float64 { return values[i%len(values)] }
}

func typed(kind plan.Type, n int) operand {
	return operand{n: n, kind: kind, storage: plan.Feed, draw: standardNormal}
}

func floats(n int) operand      { return typed(plan.Float32, n) }
func activations(n int) operand { return typed(plan.Activation, n) }
func state(n int) operand       { return operand{n: n, storage: plan.State, draw: standardNormal} }
func updated(input int) operand { return operand{n: 1, storage: plan.State, updates: input} }

func ints(n, low, high int) operand { return typed(plan.Int32, n).from(between(low, high)) }

func (o operand) from(draw func(*rand.Rand, int) float64) operand {
	o.draw = draw
	return o
}

func of(operands ...operand) []operand { return operands }

// instruction is a plan of one instruction, with casts around it where operands are activations.
type instruction struct {
	op        plan.Op
	in, out   []operand
	tolerance float64
	rowShape  []int // of the table, if the op reads one
}

// largeElements is the size of operand from which a case counts as large.
const largeElements = 30_000

func check(label string, op plan.Op, tolerance float64, in, out []operand) Case {
	return instruction{op: op, in: in, out: out, tolerance: tolerance}.named(label)
}

func (c instruction) named(label string) Case {
	large := slices.ContainsFunc(slices.Concat(c.in, c.out), func(o operand) bool { return o.n >= largeElements })
	return Case{Name: c.op.Name() + "/" + label, Large: large, run: c.run}
}

func inputName(i int) string  { return fmt.Sprintf("input %d", i) }
func outputName(i int) string { return fmt.Sprintf("output %d", i) }

func (c instruction) plan() *plan.Plan {
	p := &plan.Plan{Name: c.op.Name(), Outputs: map[string]plan.ID{}}
	cast := func(from plan.ID, to plan.Type) plan.ID {
		n := p.Values[from].Len()
		id := p.Add(plan.Value{Shape: []int{n}, Type: to})
		p.Instrs = append(p.Instrs, plan.Instr{Op: plan.Unary{N: n}, In: []plan.ID{from}, Out: []plan.ID{id}})
		return id
	}
	instr := plan.Instr{Op: c.op}
	for i, o := range c.in {
		id := plan.None
		v := plan.Value{Name: inputName(i), Shape: []int{o.n}, Type: o.kind, Storage: o.storage}
		switch {
		case o.n == 0:
		case o.kind == plan.Activation:
			v.Type = plan.Float32
			id = cast(p.Add(v), plan.Activation)
		case o.storage == plan.Table:
			v.Shape = c.rowShape
			id = p.Add(v)
		default:
			id = p.Add(v)
		}
		instr.In = append(instr.In, id)
	}
	for _, o := range c.out {
		id := plan.None
		if o.storage == plan.State {
			id = instr.In[o.updates]
		} else if o.n > 0 {
			id = p.Add(plan.Value{Shape: []int{o.n}, Type: o.kind})
		}
		instr.Out = append(instr.Out, id)
	}
	p.Instrs = append(p.Instrs, instr)
	for i, o := range c.out {
		if o.kind == plan.Activation {
			p.Outputs[outputName(i)] = cast(instr.Out[i], plan.Float32)
		} else if o.n > 0 && o.storage != plan.State {
			p.Outputs[outputName(i)] = instr.Out[i]
		}
	}
	return p
}

// inputs draws the operands. For bfloat16, activations and weights are numbers that it holds
// exactly, so that only the instruction's own rounding shows.
func (c instruction) inputs(round int, precision Precision) plan.Feeds {
	feeds := plan.Feeds{}
	for i, o := range c.in {
		r := rng.New(int64(round), inputName(i)).Rand()
		var data plan.Data
		for k := range o.n {
			switch v := o.draw(r, k); o.kind {
			case plan.Int32:
				data.Ints = append(data.Ints, int32(v))
			case plan.Uint8:
				data.Bytes = append(data.Bytes, byte(v))
			default:
				data.Floats = append(data.Floats, float32(v))
			}
		}
		if precision == BF16 && (o.kind == plan.Activation || o.storage == plan.State) {
			reference.RoundBFloat16(data.Floats)
		}
		feeds[inputName(i)] = data
	}
	return feeds
}

// results runs the instruction once for each set of inputs, in one session.
func (c instruction) results(backend plan.Backend, rounds []plan.Feeds) (all [][][]float32, err error) {
	p := c.plan()
	err = drive(backend, []*plan.Plan{p}, nil, func(d *driver) {
		for _, feeds := range rounds {
			for i, o := range c.in {
				switch name := inputName(i); o.storage {
				case plan.State:
					d.write(name, feeds[name].Floats)
				case plan.Table:
					d.bind(name, feeds[name].Bytes)
				}
			}
			d.run(p, feeds)
			outputs := make([][]float32, len(c.out))
			for i, o := range c.out {
				if o.storage == plan.State {
					outputs[i] = d.read(inputName(o.updates), c.in[o.updates].n)
				} else if o.n > 0 {
					outputs[i] = d.output(outputName(i), o.n)
				}
			}
			all = append(all, outputs)
		}
	})
	return all, err
}

// run uses two sets of inputs, so that an output that is not cleared, or a stale copy of a weight,
// a table or a feed, shows in the second.
func (c instruction) run(backend plan.Backend, j *judge) error {
	rounds := []plan.Feeds{c.inputs(0, j.precision), c.inputs(1, j.precision)}
	got, err := c.results(backend, rounds)
	if err != nil {
		return err
	}
	want, err := c.results(reference.Backend{}, rounds)
	if err != nil {
		return err
	}
	_, weightGradient := c.op.(plan.ConvGradWeights)
	for round := range rounds {
		for i, o := range c.out {
			tolerance := c.tolerance
			// Vendor libraries give a weight gradient in the precision of its operands.
			if j.precision == BF16 && (o.kind == plan.Activation || weightGradient) {
				tolerance += halved
			}
			if err := j.elements(outputName(i), got[round][i], want[round][i], tolerance); err != nil {
				return fmt.Errorf("run %d of %+v: %w", round+1, c.op, err)
			}
		}
	}
	return nil
}
