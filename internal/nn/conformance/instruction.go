package conformance

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"handoff/internal/nn/lowered"
	"handoff/internal/nn/reference"
	"handoff/internal/rng"
)

// operand describes one operand of an instruction under test. The zero operand is absent.
type operand struct {
	n       int
	kind    lowered.Type
	storage lowered.Storage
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

func typed(kind lowered.Type, n int) operand {
	return operand{n: n, kind: kind, storage: lowered.Feed, draw: standardNormal}
}

func floats(n int) operand      { return typed(lowered.Float32, n) }
func activations(n int) operand { return typed(lowered.Activation, n) }
func state(n int) operand       { return operand{n: n, storage: lowered.State, draw: standardNormal} }
func updated(input int) operand { return operand{n: 1, storage: lowered.State, updates: input} }

func ints(n, low, high int) operand { return typed(lowered.Int32, n).from(between(low, high)) }

func (o operand) from(draw func(*rand.Rand, int) float64) operand {
	o.draw = draw
	return o
}

func of(operands ...operand) []operand { return operands }

// instruction is a plan of one instruction, with casts around it where operands are activations.
type instruction struct {
	op        lowered.Op
	in, out   []operand
	tolerance float64
	rowShape  []int // of the table, if the op reads one
}

// largeElements is the size of operand from which a case counts as large.
const largeElements = 30_000

func check(label string, op lowered.Op, tolerance float64, in, out []operand) Case {
	return instruction{op: op, in: in, out: out, tolerance: tolerance}.named(label)
}

func (c instruction) named(label string) Case {
	large := slices.ContainsFunc(slices.Concat(c.in, c.out), func(o operand) bool { return o.n >= largeElements })
	return Case{Name: c.op.Name() + "/" + label, Large: large, run: c.run}
}

func inputName(i int) string  { return fmt.Sprintf("input %d", i) }
func outputName(i int) string { return fmt.Sprintf("output %d", i) }

func (c instruction) plan() *lowered.Plan {
	p := &lowered.Plan{Name: c.op.Name(), Outputs: map[string]lowered.ID{}}
	cast := func(from lowered.ID, to lowered.Type) lowered.ID {
		n := p.Values[from].Len()
		id := p.Add(lowered.Value{Shape: []int{n}, Type: to})
		p.Instrs = append(p.Instrs, lowered.Instr{Op: lowered.Unary{N: n}, In: []lowered.ID{from}, Out: []lowered.ID{id}})
		return id
	}
	instr := lowered.Instr{Op: c.op}
	for i, o := range c.in {
		id := lowered.None
		v := lowered.Value{Name: inputName(i), Shape: []int{o.n}, Type: o.kind, Storage: o.storage}
		switch {
		case o.n == 0:
		case o.kind == lowered.Activation:
			v.Type = lowered.Float32
			id = cast(p.Add(v), lowered.Activation)
		case o.storage == lowered.Table:
			v.Shape = c.rowShape
			id = p.Add(v)
		default:
			id = p.Add(v)
		}
		instr.In = append(instr.In, id)
	}
	for _, o := range c.out {
		id := lowered.None
		if o.storage == lowered.State {
			id = instr.In[o.updates]
		} else if o.n > 0 {
			id = p.Add(lowered.Value{Shape: []int{o.n}, Type: o.kind})
		}
		instr.Out = append(instr.Out, id)
	}
	p.Instrs = append(p.Instrs, instr)
	for i, o := range c.out {
		if o.kind == lowered.Activation {
			p.Outputs[outputName(i)] = cast(instr.Out[i], lowered.Float32)
		} else if o.n > 0 && o.storage != lowered.State {
			p.Outputs[outputName(i)] = instr.Out[i]
		}
	}
	return p
}

// inputs draws the operands. For bfloat16, activations and weights are numbers that it holds
// exactly, so that only the instruction's own rounding shows.
func (c instruction) inputs(round int, precision Precision) lowered.Feeds {
	feeds := lowered.Feeds{}
	for i, o := range c.in {
		r := rng.New(int64(round), inputName(i)).Rand()
		var data lowered.Data
		for k := range o.n {
			switch v := o.draw(r, k); o.kind {
			case lowered.Int32:
				data.Ints = append(data.Ints, int32(v))
			case lowered.Uint8:
				data.Bytes = append(data.Bytes, byte(v))
			default:
				data.Floats = append(data.Floats, float32(v))
			}
		}
		if precision == BF16 && (o.kind == lowered.Activation || o.storage == lowered.State) {
			reference.RoundBFloat16(data.Floats)
		}
		feeds[inputName(i)] = data
	}
	return feeds
}

// results runs the instruction once for each set of inputs, in one session.
func (c instruction) results(backend lowered.Backend, rounds []lowered.Feeds) (all [][][]float32, err error) {
	p := c.plan()
	err = drive(backend, []*lowered.Plan{p}, nil, func(d *driver) {
		for _, feeds := range rounds {
			for i, o := range c.in {
				switch name := inputName(i); o.storage {
				case lowered.State:
					d.write(name, feeds[name].Floats)
				case lowered.Table:
					d.bind(name, feeds[name].Bytes)
				}
			}
			d.run(p, feeds)
			outputs := make([][]float32, len(c.out))
			for i, o := range c.out {
				if o.storage == lowered.State {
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
func (c instruction) run(backend lowered.Backend, j *judge) error {
	rounds := []lowered.Feeds{c.inputs(0, j.precision), c.inputs(1, j.precision)}
	got, err := c.results(backend, rounds)
	if err != nil {
		return err
	}
	want, err := c.results(reference.Backend{}, rounds)
	if err != nil {
		return err
	}
	_, weightGradient := c.op.(lowered.ConvGradWeights)
	for round := range rounds {
		for i, o := range c.out {
			tolerance := c.tolerance
			// Vendor libraries give a weight gradient in the precision of its operands.
			if j.precision == BF16 && (o.kind == lowered.Activation || weightGradient) {
				tolerance += halved
			}
			if err := j.elements(outputName(i), got[round][i], want[round][i], tolerance); err != nil {
				return fmt.Errorf("run %d of %+v: %w", round+1, c.op, err)
			}
		}
	}
	return nil
}
