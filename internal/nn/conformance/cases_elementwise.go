package conformance

import (
	"fmt"
	"math"
	"math/rand/v2"

	"handoff/internal/nn/lowered"
)

func funcName(f lowered.Func) string {
	return [...]string{"identity", "relu", "relu6", "silu", "sigmoid", "softplus", "exp", "log", "abs", "affine", "clamp"}[f]
}

func typeName(kind lowered.Type) string { return [...]string{"float", "activation"}[kind] }

func viewName(v lowered.View) string { return fmt.Sprintf("%dx%dx%d", v.Outer, v.Mid, v.Inner) }

func floatTypes() []lowered.Type { return []lowered.Type{lowered.Float32, lowered.Activation} }

// views are those of a scalar, a mean loss, a row of logits, a bias, and pooling in three sizes.
func views() []lowered.View {
	var all []lowered.View
	for _, v := range [][3]int{{1, 1, 1}, {1, 301, 1}, {37, 11, 1}, {1, 45, 10}, {3, 7, 5}, {3, 1, 16}, {5, 196, 40}} {
		all = append(all, lowered.View{Outer: v[0], Mid: v[1], Inner: v[2]})
	}
	return all
}

func elementwiseCases() []Case {
	cases := []Case{
		check("odd", lowered.Select{N: 45}, exact, of(floats(45).from(tied), floats(45), floats(45)), of(floats(45))),
		check("large", lowered.Unary{N: 70_001, Func: lowered.SiLU}, rounded, of(activations(70_001)), of(activations(70_001))),
	}
	for f := lowered.Identity; f <= lowered.Clamp; f++ {
		cases = append(cases, unaryCases(f)...)
	}
	for _, kind := range floatTypes() {
		for _, d := range []lowered.Dropout{{N: 1001, Block: 1, Rate: 0.5}, {N: 40 * 24, Block: 24, Rate: 0.2}, {N: 150, Block: 3, Rate: 0.3}} {
			d.Stream = 0xfeedfacecafebeef
			label := fmt.Sprintf("%s-blocks-of-%d", typeName(kind), d.Block)
			cases = append(cases, check(label, d, rounded, of(typed(kind, d.N), ints(1, 0, 1<<20)), of(typed(kind, d.N))))
		}
		cases = append(cases, binaryCases(kind)...)
	}
	return cases
}

func unaryCases(f lowered.Func) []Case {
	const n = 203
	op, name := lowered.Unary{N: n, Func: f, A: -1.5, B: 2}, funcName(f)
	draw := func(r *rand.Rand, _ int) float64 { return 3 * r.NormFloat64() }
	corners := listed(0, 6, -1.5, 2, 1, -1)
	extremes := listed(-80, 80, -30, 30, -1e4, 1e4)
	switch f {
	case lowered.Log:
		draw, corners, extremes = positive, listed(1, 2), listed(1e-30, 1e30)
	case lowered.Exp:
		extremes = listed(-80, 80, -1e9)
	}
	var cases []Case
	add := func(label string, x operand) {
		y := typed(x.kind, n)
		cases = append(cases, check(label, op, rounded, of(x), of(y)), check(label, lowered.UnaryGrad(op), rounded, of(y, x), of(y)))
	}
	add(name, floats(n).from(draw))
	add(name+"-activation", activations(n).from(draw))
	add(name+"-corners", floats(n).from(corners))
	add(name+"-extremes", floats(n).from(extremes))
	return append(cases, check(name+"-keeps-nan", op, rounded, of(floats(n).from(listed(1, math.NaN(), 2))), of(floats(n))))
}

func binaryCases(kind lowered.Type) []Case {
	var cases []Case
	for operator, name := range []string{"add", "sub", "mul", "div", "greater"} {
		for _, v := range append(views(), lowered.View{Outer: 1, Mid: 1, Inner: 1003}) {
			if v.Mid == 1 {
				v = lowered.View{Outer: 1, Mid: 1, Inner: v.Len()}
			}
			op := lowered.Binary{View: v, Operator: lowered.Operator(operator)}
			a, b := typed(kind, v.Len()), floats(v.Outer*v.Inner)
			if v.Inner == 1003 {
				b.kind = kind
			}
			switch op.Operator {
			case lowered.Div:
				b = b.from(positive)
			case lowered.Greater:
				a, b = a.from(tied), b.from(tied)
			}
			cases = append(cases, check(name+"-"+typeName(kind)+"-"+viewName(v), op, rounded, of(a, b), of(a)))
		}
	}
	return cases
}

func rowCases() []Case {
	var cases []Case
	for _, v := range views() {
		small := floats(v.Outer * v.Inner)
		for _, kind := range floatTypes() {
			label, full := typeName(kind)+"-"+viewName(v), typed(kind, v.Len())
			// A lone sum has no neighbours to set its scale, so its terms must not cancel.
			terms := full.from(positive)
			cases = append(cases,
				check(label, lowered.Sum{View: v, Scale: 0.3}, summed, of(terms, operand{}), of(small)),
				check(label+"-weighted", lowered.Sum{View: v, Scale: -1}, summed, of(terms, terms), of(small)),
				check(label, lowered.Broadcast{View: v, Scale: 0.3}, rounded, of(small), of(full)),
				check(label, lowered.Max{View: v}, exact, of(full.from(between(-200, -1))), of(small)),
				check(label, lowered.MaxGrad{View: v}, exact, of(small, full.from(tied)), of(full)))
		}
		cases = append(cases, check(viewName(v), lowered.Rank{View: v}, exact, of(floats(v.Len()).from(tied)), of(floats(v.Len()))))
	}
	for _, size := range [][2]int{{1, 1}, {7, 2}, {37, 11}, {5, 1000}} {
		rows, k := size[0], size[1]
		label, full, index := fmt.Sprintf("%dx%d", rows, k), floats(rows*k), ints(rows, -1, k)
		logProbabilities := full.from(func(r *rand.Rand, _ int) float64 { return math.Log(r.Float64() / float64(k)) })
		cases = append(cases,
			check(label, lowered.LogSoftmax{Rows: rows, K: k}, rounded, of(full), of(full)),
			check(label+"-extremes", lowered.LogSoftmax{Rows: rows, K: k}, rounded, of(full.from(between(-200, 200))), of(full)),
			check(label, lowered.LogSoftmaxGrad{Rows: rows, K: k}, summed, of(full, logProbabilities), of(full)),
			check(label, lowered.Gather{Rows: rows, K: k}, exact, of(full, index), of(floats(rows))),
			check(label, lowered.Scatter{Rows: rows, K: k}, exact, of(floats(rows), index), of(full)))
	}
	for _, c := range []lowered.Concat{{Rows: 7, A: 10, B: 1}, {Rows: 33, A: 3, B: 5}, {Rows: 400, A: 64, B: 32}} {
		for _, kind := range floatTypes() {
			label, k := fmt.Sprintf("%s-%d+%d", typeName(kind), c.A, c.B), c.A+c.B
			a, b, both := typed(kind, c.Rows*c.A), typed(kind, c.Rows*c.B), typed(kind, c.Rows*k)
			cases = append(cases,
				check(label, c, exact, of(a, b), of(both)),
				check(label+"-first", lowered.Slice{Rows: c.Rows, K: k, To: c.A}, exact, of(both), of(a)),
				check(label+"-last", lowered.Slice{Rows: c.Rows, K: k, From: c.A, To: k}, exact, of(both), of(b)))
		}
	}
	return cases
}
