package conformance

import (
	"math"

	"handoff/internal/nn/lowered"
)

func updateCases() []Case {
	meter, step := state(lowered.MeterLen).from(listed(3, 2, 0)), ints(1, 5, 100_000)
	track := func(label string, loss float64, meter operand) Case {
		return check(label, lowered.Track{Weight: 7}, 1e-7, of(floats(1).from(listed(loss)), step, meter), of(updated(2)))
	}
	accumulate := func(label string, keep float64, sum func(int) operand) Case {
		in := of(floats(2).from(listed(0.25, keep)), floats(1), sum(1), floats(5003), sum(5003))
		return check(label, lowered.Accumulate{}, rounded, in, of(updated(2), updated(4)))
	}
	return []Case{
		optimizeCase("sgd", lowered.Optimize{Method: lowered.SGD}),
		optimizeCase("momentum", lowered.Optimize{Method: lowered.SGD, Momentum: 0.9}),
		optimizeCase("nesterov", lowered.Optimize{Method: lowered.SGD, Momentum: 0.9, Nesterov: true}),
		optimizeCase("adam", lowered.Optimize{Method: lowered.Adam, Beta1: 0.9, Beta2: 0.99, Eps: 1e-2}),
		optimizeCase("adamw", lowered.Optimize{Method: lowered.AdamW, Beta1: 0.9, Beta2: 0.99, Eps: 1e-2}),
		accumulate("first", 0, func(n int) operand { return state(n).from(listed(math.NaN())) }),
		accumulate("later", 1, state),
		track("finite", 1.5, meter),
		track("nan", math.NaN(), meter),
		track("infinite", math.Inf(1), meter),
		track("keeps-first-bad-step", math.NaN(), meter.from(listed(3, 2, 4))),
	}
}

func optimizeCase(label string, op lowered.Optimize) Case {
	op.Decay = []float32{0.1, 0, 0.05, 0.2}
	in, out := of(floats(3).from(listed(0.3, 0.271, 0.0297))), of()
	for _, n := range []int{3, 16, 10, 9001} {
		at := len(in)
		in = append(in, state(n), floats(n), operand{}, operand{})
		out = append(out, updated(at), operand{}, operand{})
		if op.Method != lowered.SGD || op.Momentum != 0 {
			in[at+2], out[len(out)-2] = state(n), updated(at+2)
		}
		if op.Method != lowered.SGD {
			in[at+3], out[len(out)-1] = state(n).from(positive), updated(at+3)
		}
	}
	return check(label, op, rounded, in, out)
}
