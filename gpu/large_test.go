//go:build gpu

package gpu

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"handoff/gpu/internal/gputest"
	"handoff/internal/plan"
	"handoff/internal/reference"
	"handoff/internal/rng"
)

// columnSums returns a plan with each kind of sum down the columns of an array that is fed as "x".
func columnSums(images, side, channels int) *plan.Plan {
	p := &plan.Plan{Name: "sums", Outputs: map[string]plan.ID{}}
	rows := images * side * side
	output := func(name string, n int) plan.ID {
		p.Outputs[name] = p.Add(plan.Value{Shape: []int{n}})
		return p.Outputs[name]
	}
	emit := func(op plan.Op, in []plan.ID, out ...plan.ID) {
		p.Instrs = append(p.Instrs, plan.Instr{Op: op, In: in, Out: out})
	}
	fed := p.Add(plan.Value{Name: "x", Shape: []int{rows, channels}, Storage: plan.Feed})
	x, stats := p.Add(plan.Value{Shape: []int{rows, channels}, Type: plan.Activation}), output("stats", 2*channels)
	means := output("means", channels)
	window := plan.Window{N: images, H: side, W: side, C: channels, KH: 3, KW: 3, StrideH: 1, StrideW: 1, PadH: 1, PadW: 1}

	emit(plan.Unary{N: rows * channels}, []plan.ID{fed}, x)
	emit(plan.BatchStats{Rows: rows, C: channels}, []plan.ID{x}, stats)
	emit(plan.Sum{View: plan.View{Outer: 1, Mid: rows, Inner: channels}, Scale: 1 / float32(rows)}, []plan.ID{x, plan.None}, means)
	emit(plan.BatchNormGradParams{Norm: plan.Norm{Rows: rows, C: channels, Eps: 1e-5}},
		[]plan.ID{x, x, stats, means, means, plan.None}, output("dgamma", channels), output("dbeta", channels))
	emit(plan.ConvGradWeights{ConvShape: plan.ConvShape{Window: window, Filters: channels, Groups: channels}},
		[]plan.ID{x, x}, output("dw", 9*channels))
	return p
}

func outputsOf(t *testing.T, b plan.Backend, p *plan.Plan, x []float32) map[string][]float32 {
	session, err := b.Open([]*plan.Plan{p}, nil)
	gputest.Must(t, err)
	err = session.Run(p, plan.Feeds{"x": {Floats: x}})
	outputs := map[string][]float32{}
	for name, id := range p.Outputs {
		outputs[name] = make([]float32, p.Values[id].Len())
		err = errors.Join(err, session.Output(name, outputs[name]))
	}
	gputest.Must(t, errors.Join(err, session.Close()))
	return outputs
}

// At the sizes of real training a grid is capped, so that each thread goes round its loop again,
// and the last block has more shares to add than rows of threads. The conformance suite is smaller.
func TestSumsAtFullSize(t *testing.T) {
	b := backendOf(t, open(t), "bf16")
	for _, size := range [][3]int{{281, 31, 8}, {33, 27, 136}} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			p := columnSums(size[0], size[1], size[2])
			x, draws := make([]float32, size[0]*size[1]*size[1]*size[2]), rng.New(0, "x").Rand()
			for i := range x {
				x[i] = 1 + draws.Float32() // no sum cancels, so each has a relative error
			}
			reference.RoundBFloat16(x)
			got := outputsOf(t, b, p, x)
			for name, want := range outputsOf(t, reference.Backend{}, p, x) {
				for i := range want {
					if near := math.Abs(float64(got[name][i]/want[i])-1) < 2e-5; !near {
						t.Fatalf("%s[%d] is %v, want %v", name, i, got[name][i], want[i])
					}
				}
			}
		})
	}
}
