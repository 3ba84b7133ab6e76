package conformance

import "handoff/internal/nn/lowered"

// fullCases are the long sums of training at a real batch size. A GPU shares such a sum between as
// many blocks as it ever does, so each thread goes round its loop again, and the last block has more
// shares to add than it has rows of threads. A sum that is kept in bfloat16 shows here too.
func fullCases() []Case {
	const rows, channels = 33_000, 64
	x, perChannel, none := activations(rows*channels), floats(channels), operand{}
	norm := lowered.Norm{Rows: rows, C: channels, Eps: 1e-5}
	weights := func(label string, w lowered.Window, groups int) Case {
		both, op := activations(w.N*w.H*w.W*w.C), lowered.ConvGradWeights{ConvShape: lowered.ConvShape{Window: w, Filters: w.C, Groups: groups}}
		return check(label, op, transformed, of(both, both), of(floats(w.C*w.KH*w.KW*w.C/groups)))
	}
	return []Case{
		check("full-batch", lowered.BatchStats{Rows: rows, C: channels}, summed, of(x), of(floats(2*channels))),
		check("full-batch", lowered.BatchNormGradParams{Norm: norm}, summed,
			of(x, x, floats(2*channels).from(positive), state(channels), state(channels), none), of(perChannel, perChannel)),
		// These channels are not whole vectors.
		check("full-batch", lowered.Sum{View: lowered.View{Outer: 1, Mid: 8300, Inner: 31}, Scale: 0.3}, summed,
			of(activations(8300*31).from(positive), none), of(floats(31))),
		weights("full-batch", window(128, 12, 11, 8, 3, 1, 1), 1),
		weights("full-batch-depthwise", window(128, 17, 5, 31, 3, 1, 1), 31),
	}
}
