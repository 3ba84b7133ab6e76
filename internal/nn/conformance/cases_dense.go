package conformance

import (
	"fmt"
	"math"
	"math/rand/v2"

	"handoff/internal/nn/lowered"
)

func window(n, h, w, c, size, stride, pad int) lowered.Window {
	return lowered.Window{N: n, H: h, W: w, C: c, KH: size, KW: size, StrideH: stride, StrideW: stride, PadH: pad, PadW: pad}
}

func denseCases() []Case {
	var cases []Case
	for _, c := range []struct {
		label           string
		window          lowered.Window
		filters, groups int
	}{
		{"3x3-odd", window(3, 7, 5, 5, 3, 1, 1), 7, 1},
		{"3x3-unpadded", window(2, 6, 7, 8, 3, 1, 0), 8, 1},
		{"3x3-stride-2-odd", window(3, 7, 9, 6, 3, 2, 1), 10, 1},
		{"3x3-stride-2", window(2, 8, 8, 16, 3, 2, 1), 32, 1},
		{"3x3-one-pixel", window(5, 1, 1, 24, 3, 1, 1), 16, 1},
		{"3x3-grey-stem", window(3, 9, 9, 1, 3, 1, 1), 16, 1},
		{"3x3-colour-stem", window(2, 12, 10, 3, 3, 1, 1), 16, 1},
		{"3x3-colour-stem-stride-2", window(2, 13, 12, 3, 3, 2, 1), 32, 1},
		{"7x7-stem", window(2, 15, 14, 3, 7, 2, 3), 16, 1},
		{"1x1-odd", window(3, 5, 3, 13, 1, 1, 0), 19, 1},
		{"1x1-stride-2", window(3, 8, 7, 16, 1, 2, 0), 32, 1},
		{"1x1-one-image", window(1, 4, 4, 24, 1, 1, 0), 144, 1},
		{"grouped", window(2, 6, 5, 12, 3, 1, 1), 18, 3},
		{"depthwise-multiplier", window(2, 5, 5, 4, 3, 2, 1), 8, 4},
		{"depthwise-3x3-odd", window(3, 7, 6, 11, 3, 1, 1), 11, 11},
		{"depthwise-3x3-stride-2", window(2, 9, 8, 24, 3, 2, 1), 24, 24},
		{"depthwise-5x5", window(2, 7, 7, 40, 5, 1, 2), 40, 40},
		{"depthwise-5x5-stride-2", window(3, 8, 9, 16, 5, 2, 2), 16, 16},
		{"depthwise-5x5-one-pixel", window(3, 1, 1, 48, 5, 1, 2), 48, 48},
		{"text", lowered.Window{N: 3, H: 1, W: 11, C: 20, KH: 1, KW: 4, StrideH: 1, StrideW: 1}, 30, 1},
		{"uneven", lowered.Window{N: 2, H: 7, W: 9, C: 4, KH: 2, KW: 3, StrideH: 1, StrideW: 2, PadW: 1}, 6, 1},
		{"3x3-16-channels", window(3, 32, 32, 16, 3, 1, 1), 16, 1},
		{"3x3-64-channels", window(5, 10, 9, 64, 3, 1, 1), 64, 1},
		{"3x3-128-to-32-channels", window(3, 7, 7, 128, 3, 1, 1), 32, 1},
		{"1x1-wide", window(3, 7, 7, 328, 1, 1, 0), 136, 1},
		{"depthwise-wide", window(3, 14, 14, 96, 3, 1, 1), 96, 96},
	} {
		s := lowered.ConvShape{Window: c.window, Filters: c.filters, Groups: c.groups}
		x, y := activations(s.N*s.H*s.W*s.C), activations(s.N*s.OutH()*s.OutW()*s.Filters)
		weights := s.Filters * s.KH * s.KW * s.C / s.Groups
		cases = append(cases,
			check(c.label, lowered.Conv{ConvShape: s}, transformed, of(x, state(weights)), of(y)),
			check(c.label, lowered.ConvGradData{ConvShape: s}, transformed, of(y, state(weights)), of(x)),
			check(c.label, lowered.ConvGradWeights{ConvShape: s}, transformed, of(y, x), of(floats(weights))))
	}
	return append(append(cases, matMulCases()...), poolCases()...)
}

func matMulCases() []Case {
	var cases []Case
	for _, size := range [][3]int{{1, 1, 1}, {7, 5, 3}, {13, 1, 16}, {1, 10, 64}, {33, 17, 50}, {70, 40, 784}} {
		m, n, k := size[0], size[1], size[2]
		label := fmt.Sprintf("%dx%dx%d", m, n, k)
		in, out := of(floats(m*k), state(k*n)), of(floats(m*n))
		cases = append(cases,
			check(label, lowered.MatMul{M: m, N: n, K: k}, summed, in, out),
			check(label+"-trans-a", lowered.MatMul{M: m, N: n, K: k, TransA: true}, summed, of(in[0], floats(k*n)), out),
			check(label+"-trans-b", lowered.MatMul{M: m, N: n, K: k, TransB: true}, summed, in, out))
	}
	return cases
}

func poolCases() []Case {
	var cases []Case
	for _, w := range []lowered.Window{
		window(3, 7, 9, 5, 3, 2, 1), window(2, 8, 8, 16, 3, 2, 1), window(2, 1, 1, 8, 3, 2, 1),
		window(3, 7, 5, 3, 2, 2, 0), window(3, 20, 20, 32, 2, 2, 0),
	} {
		label := fmt.Sprintf("%dx%dx%d-by-%d", w.H, w.W, w.C, w.KH)
		x, y := activations(w.N*w.H*w.W*w.C), activations(w.N*w.OutH()*w.OutW()*w.C)
		cases = append(cases,
			check(label, lowered.MaxPool{Window: w}, exact, of(x), of(y)),
			check(label, lowered.MaxPoolGrad{Window: w}, rounded, of(y, x.from(tied)), of(x)),
			check(label, lowered.AvgPool{Window: w}, rounded, of(x), of(y)),
			check(label, lowered.AvgPoolGrad{Window: w}, rounded, of(y), of(x)))
	}
	return cases
}

func inputCases() []Case {
	var cases []Case
	for _, e := range []lowered.EmbeddingGrad{
		{N: 37, Vocabulary: 11, Dim: 5, Padding: -1},
		{N: 60, Vocabulary: 9, Dim: 16, Padding: 0},
		{N: 300, Vocabulary: 500, Dim: 100, Padding: 1},
	} {
		label := fmt.Sprintf("%dx%d", e.Vocabulary, e.Dim)
		table, ids, y := e.Vocabulary*e.Dim, ints(e.N, 0, e.Vocabulary-1), activations(e.N*e.Dim)
		cases = append(cases,
			check(label, lowered.Embedding{N: e.N, Vocabulary: e.Vocabulary, Dim: e.Dim}, exact, of(state(table), ids), of(y)),
			check(label, e, rounded, of(y, ids), of(floats(table))))
	}
	cropsAndFlips := listed(1, 0, 0, 0, 1, 0, 1, 0, -3, 0, 1, 2, -1, 0, 8, 0, 1, -4, 1, 0, 40, 0, 1, 0, 0, 1, 0, 1, 0, 0)
	warps := func(r *rand.Rand, i int) float64 {
		return []float64{1, 0, 0, 0, 1, 0}[i%6] + math.Round(r.NormFloat64()*300)/1000
	}
	return append(cases,
		imagesCase("crop-and-flip", 5, 9, 9, 3, lowered.Table, cropsAndFlips, rounded),
		imagesCase("grey", 7, 10, 7, 1, lowered.Table, cropsAndFlips, rounded),
		imagesCase("streamed", 5, 9, 6, 4, lowered.Feed, cropsAndFlips, rounded),
		imagesCase("warped", 6, 11, 8, 3, lowered.Table, warps, summed),
		imagesCase("warped-streamed", 12, 36, 30, 3, lowered.Feed, warps, transformed))
}

// imagesCase reads source images of side x (side+1) pixels into ones of out x out.
func imagesCase(label string, n, side, out, c int, storage lowered.Storage, affine func(*rand.Rand, int) float64, tolerance float64) Case {
	op := lowered.Images{
		N: n, H: out, W: out, C: c, SrcH: side, SrcW: side + 1,
		Mean: []float32{0.5, 0.4, 0.3, 0}[:c], Std: []float32{0.2, 0.25, 0.3, 1}[:c],
	}
	row, rows := []int{op.SrcH, op.SrcW, c}, n
	if storage == lowered.Table {
		rows = 3 * n
	}
	table := operand{n: rows * lowered.Len(row), kind: lowered.Uint8, storage: storage, draw: between(0, 255)}
	return instruction{
		op: op, tolerance: tolerance, rowShape: row,
		in:  of(table, ints(n, 0, rows-1), floats(6*n).from(affine)),
		out: of(activations(n * out * out * c)),
	}.named(label)
}
