package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"handoff/internal/nn/lowered"
	"handoff/internal/nn/reference"
)

// sketch builds a plan on random feeds.
type sketch struct {
	lowered.Plan
	*rand.Rand
	feeds lowered.Feeds
}

func newSketch(seed int) *sketch {
	return &sketch{lowered.Plan{Outputs: map[string]lowered.ID{}}, rand.New(rand.NewPCG(uint64(seed), 0)), lowered.Feeds{}}
}

func oneOf[T any](s *sketch, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *sketch) pick(choices ...int) int { return oneOf(s, choices...) }

func (s *sketch) feed(scale float64, shape ...int) lowered.ID {
	name, data := fmt.Sprint(len(s.Values)), make([]float32, lowered.Len(shape))
	for i := range data {
		data[i] = float32(scale * s.NormFloat64())
	}
	s.feeds[name] = lowered.Data{Floats: data}
	return s.Add(lowered.Value{Name: name, Shape: shape, Storage: lowered.Feed})
}

func (s *sketch) apply(op lowered.Op, shape []int, in ...lowered.ID) lowered.ID {
	out := s.Add(lowered.Value{Shape: shape})
	s.Instrs = append(s.Instrs, lowered.Instr{Op: op, In: in, Out: []lowered.ID{out}})
	return out
}

func (s *sketch) keep(id lowered.ID) { s.Outputs[fmt.Sprint(id)] = id }

func (s *sketch) outputs(t *testing.T, backend lowered.Backend) map[string][]float32 {
	session := must(backend.Open([]*lowered.Plan{&s.Plan}, nil))
	defer func() { check(t, session.Close()) }()
	if _, ours := backend.(Backend); ours { // leave stale numbers in the arena and in scratch
		check(t, session.Run(&s.Plan, s.feeds))
	}
	check(t, session.Run(&s.Plan, s.feeds))
	all := map[string][]float32{}
	for name, id := range s.Outputs {
		all[name] = make([]float32, s.Values[id].Len())
		check(t, session.Output(name, all[name]))
	}
	return all
}

// compare allows an error relative to the largest number of each output, or to 1.
func (s *sketch) compare(t *testing.T, tolerance float64) {
	t.Helper()
	got := s.outputs(t, Backend{})
	for name, want := range s.outputs(t, reference.Backend{}) {
		largest := 1.0
		for _, v := range want {
			largest = max(largest, math.Abs(float64(v)))
		}
		for i, v := range want {
			if !(math.Abs(float64(got[name][i]-v)) <= tolerance*largest) {
				t.Fatalf("value %s[%d] is %v, want %v, in %+v", name, i, got[name][i], v, s.Instrs)
			}
		}
	}
}

func rounds(n int) int {
	if testing.Short() {
		return n / 10
	}
	return n
}

// convolve adds all three directions, with the gradients paired or apart.
func (s *sketch) convolve(shape lowered.ConvShape) {
	in, out := []int{shape.N, shape.H, shape.W, shape.C}, []int{shape.N, shape.OutH(), shape.OutW(), shape.Filters}
	filters := []int{shape.Filters, shape.KH, shape.KW, shape.C / shape.Groups}
	x, w, dy := s.feed(1, in...), s.feed(1, filters...), s.feed(1, out...)
	y := s.apply(lowered.Conv{ConvShape: shape}, out, x, w)
	s.keep(y)
	s.keep(s.apply(lowered.BatchStats{Rows: lowered.Len(out[:3]), C: shape.Filters}, []int{2, shape.Filters}, y))
	s.keep(s.apply(lowered.ConvGradData{ConvShape: shape}, in, dy, w))
	if s.IntN(3) == 0 {
		dy = s.feed(1, out...)
	}
	s.keep(s.apply(lowered.ConvGradWeights{ConvShape: shape}, filters, dy, x))
}

func (s *sketch) convShape() lowered.ConvShape {
	w := lowered.Window{N: s.pick(1, 2, 3, 9), H: 1 + s.IntN(s.pick(6, 20, 60)), W: 1 + s.IntN(s.pick(6, 20, 60))}
	w.KH, w.KW, w.StrideH, w.StrideW = s.pick(1, 1, 2, 3, 5), s.pick(1, 1, 2, 3, 5), s.pick(1, 1, 2, 3), s.pick(1, 1, 2, 3)
	w.PadH, w.PadW = s.IntN(w.KH+1), s.IntN(w.KW+1)
	shape := lowered.ConvShape{Window: w, Groups: s.pick(1, 1, 1, 2, 3)}
	shape.C, shape.Filters = shape.Groups*s.pick(1, 3, 8, 20, 64, 300), shape.Groups*s.pick(1, 5, 16, 24, 130, 272)
	switch s.IntN(4) {
	case 0:
		shape.Groups = s.pick(2, 8, 20, 64, 150, 320)
		shape.C, shape.Filters = shape.Groups, shape.Groups
	case 1: // for Winograd
		shape.KH, shape.KW, shape.StrideH, shape.StrideW, shape.PadH, shape.PadW = 3, 3, 1, 1, s.IntN(3), s.IntN(3)
		shape.C, shape.Filters, shape.Groups = s.pick(16, 24, 64, 136), s.pick(16, 40, 128, 264), 1
	case 2:
		shape.KH, shape.KW, shape.StrideH, shape.StrideW, shape.PadH, shape.PadW = 1, 1, 1, 1, 0, 0
	}
	return shape
}

func TestRandomConvolutions(t *testing.T) {
	for seed := range rounds(150) {
		s := newSketch(seed)
		shape := s.convShape()
		for shape.H+2*shape.PadH < shape.KH || shape.W+2*shape.PadW < shape.KW ||
			shape.MultiplyAdds() > 8e6 || shape.N*shape.H*shape.W*(shape.C+shape.Filters) > 3e5 {
			shape = s.convShape()
		}
		s.convolve(shape)
		s.compare(t, 1e-5)
	}
}

// grow adds a random instruction on x, which is [images, side, side, channels], and perhaps on an
// earlier value. Every function is smooth, so that rounding cannot flip a branch.
func (s *sketch) grow(x lowered.ID, earlier []lowered.ID) lowered.ID {
	shape := s.Values[x].Shape
	rows, c, n := lowered.Len(shape[:3]), shape[3], lowered.Len(shape)
	wide := func(c int) []int { return []int{shape[0], shape[1], shape[2], c} }
	other, alike := earlier[s.IntN(len(earlier))], x
	for _, id := range earlier {
		if s.Values[id].Len() == n && s.IntN(2) == 0 {
			alike = id
		}
	}
	norm, perImage := lowered.Norm{Rows: rows, C: c, Eps: 0.1}, lowered.View{Outer: shape[0], Mid: rows / shape[0], Inner: c}
	switch s.IntN(11) {
	case 0, 1, 2:
		size, filters := s.pick(1, 3), s.pick(5, 16, 16, c)
		w := lowered.Window{N: shape[0], H: shape[1], W: shape[2], C: c, KH: size, KW: size, StrideH: 1, StrideW: 1}
		w.PadH, w.PadW = size/2, size/2
		weights := s.feed(1/math.Sqrt(float64(size*size*c)), filters, size, size, c)
		return s.apply(lowered.Conv{ConvShape: lowered.ConvShape{Window: w, Filters: filters, Groups: 1}}, wide(filters), x, weights)
	case 3:
		return s.apply(lowered.Unary{N: n, Func: oneOf(s, lowered.Identity, lowered.SiLU, lowered.Affine), A: 0.5, B: 1}, shape, x)
	case 4:
		return s.apply(lowered.Binary{View: lowered.View{Outer: 1, Mid: 1, Inner: n}}, shape, alike, x)
	case 5:
		gate := s.apply(lowered.Sum{View: perImage, Scale: 1 / float32(perImage.Mid)}, []int{shape[0], c}, x, oneOf(s, alike, lowered.None))
		gate = s.apply(lowered.Unary{N: shape[0] * c, Func: lowered.Sigmoid}, []int{shape[0], c}, gate)
		if s.IntN(2) == 0 {
			return s.apply(lowered.Broadcast{View: perImage, Scale: 2}, shape, gate)
		}
		return s.apply(lowered.Binary{View: perImage, Operator: lowered.Mul}, shape, x, gate)
	case 6:
		added := s.Values[other].Shape[3]
		return s.apply(lowered.Concat{Rows: rows, A: c, B: added}, wide(c+added), x, other)
	case 7:
		from := s.IntN(c)
		to := from + 1 + s.IntN(c-from)
		return s.apply(lowered.Slice{Rows: rows, K: c, From: from, To: to}, wide(to-from), x)
	case 8, 9:
		stats := s.apply(lowered.BatchStats{Rows: rows, C: c}, []int{2, c}, oneOf(s, x, alike))
		return s.apply(lowered.BatchNorm{Norm: norm}, shape, x, stats, s.feed(0.5, c), s.feed(1, c), oneOf(s, alike, lowered.None))
	}
	norm.Act = oneOf(s, lowered.Identity, lowered.SiLU)
	stats := s.apply(lowered.BatchStats{Rows: rows, C: c}, []int{2, c}, alike)
	in := []lowered.ID{x, alike, stats, s.feed(0.5, c), s.feed(1, c), lowered.None}
	sums := []lowered.ID{s.Add(lowered.Value{Shape: []int{c}}), s.Add(lowered.Value{Shape: []int{c}})}
	dx := s.Add(lowered.Value{Shape: shape})
	s.Instrs = append(s.Instrs,
		lowered.Instr{Op: lowered.BatchNormGradParams{Norm: norm}, In: in, Out: sums},
		lowered.Instr{Op: lowered.BatchNormGradData{Norm: norm}, In: append(in, sums...), Out: []lowered.ID{dx, lowered.None}})
	return dx
}

// Fusion must be right for any graph, not only for those that the models make.
func TestRandomGraphs(t *testing.T) {
	for seed := range rounds(400) {
		s := newSketch(seed)
		side := s.pick(3, 8)
		values := []lowered.ID{s.feed(1, s.pick(1, 3), side, side, 16)}
		for range 12 {
			x := values[max(len(values)-s.pick(1, 1, 1, 2, 3), 0)]
			if values = append(values, s.grow(x, values)); s.IntN(8) == 0 {
				s.keep(values[len(values)-1])
			}
		}
		s.keep(values[len(values)-1])
		s.compare(t, 1e-4)
	}
}
