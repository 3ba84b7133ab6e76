package lower

import "handoff/internal/nn/lowered"

func (l *lowering) pool(op lowered.Op, in, out []lowered.ID) bool {
	run := func(w lowered.Window, arrays ...any) {
		m := l.typed("pool", w.C)
		l.launch(m, op.Name(), threads(vectors(m, l.Values[out[0]].Len())), append([]any{window(w)}, arrays...)...)
	}
	switch op := op.(type) {
	case lowered.MaxPool:
		run(op.Window, in[0], out[0])
	case lowered.MaxPoolGrad:
		run(op.Window, in[0], in[1], out[0])
	case lowered.AvgPool:
		run(op.Window, in[0], out[0])
	case lowered.AvgPoolGrad:
		run(op.Window, in[0], out[0])
	default:
		return false
	}
	return true
}
