//go:build gpu

package gpu

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"handoff/gpu/internal/gputest"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/reference"
	"handoff/internal/rng"
)

// columnSums returns a plan with each kind of sum down the columns of an array that is fed as "x".
func columnSums(images, side, channels int) *lowered.Plan {
	p := &lowered.Plan{Name: "sums", Outputs: map[string]lowered.ID{}}
	rows := images * side * side
	output := func(name string, n int) lowered.ID {
		p.Outputs[name] = p.Add(lowered.Value{Shape: []int{n}})
		return p.Outputs[name]
	}
	emit := func(op lowered.Op, in []lowered.ID, out ...lowered.ID) {
		p.Instrs = append(p.Instrs, lowered.Instr{Op: op, In: in, Out: out})
	}
	fed := p.Add(lowered.Value{Name: "x", Shape: []int{rows, channels}, Storage: lowered.Feed})
	x, stats := p.Add(lowered.Value{Shape: []int{rows, channels}, Type: lowered.Activation}), output("stats", 2*channels)
	means := output("means", channels)
	window := lowered.Window{N: images, H: side, W: side, C: channels, KH: 3, KW: 3, StrideH: 1, StrideW: 1, PadH: 1, PadW: 1}

	emit(lowered.Unary{N: rows * channels}, []lowered.ID{fed}, x)
	emit(lowered.BatchStats{Rows: rows, C: channels}, []lowered.ID{x}, stats)
	emit(lowered.Sum{View: lowered.View{Outer: 1, Mid: rows, Inner: channels}, Scale: 1 / float32(rows)}, []lowered.ID{x, lowered.None}, means)
	emit(lowered.BatchNormGradParams{Norm: lowered.Norm{Rows: rows, C: channels, Eps: 1e-5}},
		[]lowered.ID{x, x, stats, means, means, lowered.None}, output("dgamma", channels), output("dbeta", channels))
	emit(lowered.ConvGradWeights{ConvShape: lowered.ConvShape{Window: window, Filters: channels, Groups: channels}},
		[]lowered.ID{x, x}, output("dw", 9*channels))
	return p
}

func outputsOf(t *testing.T, b lowered.Backend, p *lowered.Plan, x []float32) map[string][]float32 {
	session, err := b.Open([]*lowered.Plan{p}, nil)
	gputest.Must(t, err)
	err = session.Run(p, lowered.Feeds{"x": {Floats: x}})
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
