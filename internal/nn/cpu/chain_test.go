package cpu

import (
	"math"
	"slices"
	"strings"
	"testing"

	"handoff/internal/nn/lowered"
	"handoff/internal/nn/model"
)

func (s *sketch) constant(draw func() float64, shape ...int) lowered.ID {
	data := make([]float32, lowered.Len(shape))
	for i := range data {
		data[i] = float32(draw())
	}
	return s.Add(lowered.Value{Shape: shape, Storage: lowered.Const, Data: data})
}

// layer adds a convolution with constant weights, and mostly a batch norm, as inference has them.
// Filters of 0 make it depthwise.
func (s *sketch) layer(x lowered.ID, filters, size, stride int, residual lowered.ID) lowered.ID {
	in := s.Values[x].Shape
	shape := lowered.ConvShape{Filters: filters, Groups: 1, Window: lowered.Window{
		N: in[0], H: in[1], W: in[2], C: in[3], KH: size, KW: size, StrideH: stride, StrideW: stride, PadH: size / 2, PadW: size / 2,
	}}
	if filters == 0 {
		shape.Filters, shape.Groups = in[3], in[3]
	}
	if size > 1 && min(in[1], in[2]) >= size && s.IntN(6) == 0 {
		shape.PadH, shape.PadW = s.IntN(size+1), s.IntN(size+1)
	}
	c, depth := shape.Filters, in[3]/shape.Groups
	out := []int{in[0], shape.OutH(), shape.OutW(), c}
	weights := s.constant(func() float64 { return s.NormFloat64() / math.Sqrt(float64(size*size*depth)) }, c, size, size, depth)
	y := s.apply(lowered.Conv{ConvShape: shape}, out, x, weights)
	if s.IntN(8) == 0 {
		return y
	}
	norm := lowered.Norm{Rows: lowered.Len(out[:3]), C: c, Eps: 0.5, Act: oneOf(s, lowered.Identity, lowered.ReLU, lowered.ReLU6, lowered.SiLU)}
	if residual == lowered.None || !slices.Equal(s.Values[residual].Shape, out) {
		residual = lowered.None
	} else {
		norm.Act = lowered.Identity
	}
	return s.apply(lowered.BatchNorm{Norm: norm}, out, y, s.constant(s.Float64, 2, c), s.constant(s.NormFloat64, c), s.constant(s.NormFloat64, c), residual)
}

// block adds one of MobileNet's blocks.
func (s *sketch) block(x lowered.ID, width, stride int) {
	filtered := s.layer(s.layer(x, width, 1, 1, lowered.None), 0, s.pick(3, 5), stride, lowered.None)
	s.keep(s.layer(filtered, s.Values[x].Shape[3], 1, 1, x))
}

// oddBlock adds a block whose sizes may not suit a chain, and whose inner values may have other readers.
func (s *sketch) oddBlock(x lowered.ID) {
	expanded := s.layer(x, s.pick(8, 12, 48, 72), s.pick(1, 3), s.pick(1, 1, 2), lowered.None)
	filtered := s.layer(expanded, 0, s.pick(1, 3, 5), s.pick(1, 1, 2), oneOf(s, expanded, lowered.None, lowered.None))
	s.keep(s.layer(filtered, s.pick(5, 8, s.Values[filtered].Shape[3]), s.pick(1, 1, 3), 1, oneOf(s, x, filtered)))
	if s.IntN(4) == 0 {
		s.keep(oneOf(s, expanded, filtered))
	}
}

// A block must agree with the reference, and keep the bits that it has when a change of State rules chains out.
func TestChainsChangeNoResult(t *testing.T) {
	chains := map[int]int{} // by their length
	for seed := range rounds(150) {
		s := newSketch(seed)
		switch {
		case seed%30 == 0: // several bands to an image
			s.block(s.feed(1, 4, 40+s.IntN(9), 24+s.IntN(9), 8), 144, 1+seed/30%2)
		case seed%2 == 0:
			s.block(s.feed(1, s.pick(1, 8), 1+s.IntN(14), 1+s.IntN(14), s.pick(8, 24)), s.pick(8, 48, 72), s.pick(1, 2))
		default:
			s.oddBlock(s.feed(1, s.pick(2, 8), 1+s.IntN(14), 1+s.IntN(14), s.pick(3, 8)))
		}
		s.compare(t, 1e-5)
		chained := s.outputs(t, Backend{Profile: func(step lowered.Timing) {
			if step.Op == "conv_chain" {
				chains[1+strings.Count(step.Shape, "->")]++
			}
		}})
		total := s.Add(lowered.Value{Name: "total", Shape: []int{8}, Storage: lowered.State})
		s.Instrs = append(s.Instrs, lowered.Instr{Op: lowered.Accumulate{}, In: []lowered.ID{s.feed(1, 2), s.feed(1, 8), total}, Out: []lowered.ID{total}})
		for name, want := range s.outputs(t, Backend{}) {
			sameBits(t, chained[name], want)
		}
	}
	if chains[2] == 0 || chains[3] == 0 {
		t.Errorf("the chains, by their length, number %v", chains)
	}
}

func TestInferencePreparesAgainOnlyAfterAChange(t *testing.T) {
	p, prepared := problem{"resnet8", 2, 8}, 0
	tr := p.open(t, Backend{Profile: func(step lowered.Timing) {
		if step.Op == "prepare" {
			prepared++
		}
	}})
	logits := func(tr *trainer) []float32 {
		out := make([]float32, 2*10)
		check(t, tr.Run(tr.infer, tr.feeds))
		check(t, tr.Output(model.OutputLogits, out))
		return out
	}
	first := logits(tr)
	if sameBits(t, logits(tr), first); prepared != 1 {
		t.Errorf("two runs prepared %d times", prepared)
	}
	fresh := p.open(t, Backend{})
	check(t, tr.Run(tr.step, tr.feeds))
	check(t, fresh.Run(fresh.step, fresh.feeds))
	trained := logits(fresh)
	if sameBits(t, logits(tr), trained); slices.Equal(trained, first) {
		t.Error("a training step changed no logit")
	}
	fresh = p.open(t, Backend{})
	for _, v := range must(lowered.States(tr.infer)) {
		data := make([]float32, v.Len())
		check(t, fresh.Read(v.Name, data))
		check(t, tr.Write(v.Name, data))
	}
	sameBits(t, logits(tr), first)
}
