package lower

import (
	"handoff/gpu/internal/kernel"
	"handoff/internal/nn/lowered"
)

func (l *lowering) update(op lowered.Op, in, _ []lowered.ID) bool {
	var table kernel.Table
	switch op := op.(type) {
	case lowered.Optimize:
		for i, decay := range op.Decay {
			operands := in[1+4*i:]
			table = append(table, l.chunks(operands[0], operands[1], operands[2], operands[3], decay)...)
		}
		if op.Method != lowered.SGD {
			l.overChunks("adam", table, in[0], int(op.Method), op.Beta1, op.Beta2, op.Eps)
			break
		}
		nesterov := 0
		if op.Nesterov {
			nesterov = 1
		}
		l.overChunks("sgd", table, in[0], op.Momentum, nesterov)
	case lowered.Accumulate:
		for pairs := in[1:]; len(pairs) > 0; pairs = pairs[2:] {
			table = append(table, l.conversion(pairs[1], pairs[0])...)
		}
		l.overChunks("accumulate", table, in[0])
	default:
		return false
	}
	return true
}

// chunks returns one array's rows in the table that the kernels of update.cu work through.
func (l *lowering) chunks(target, source, m, v lowered.ID, decay float32) kernel.Table {
	var rows kernel.Table
	length := l.Values[target].Len()
	for first := 0; first < length; first += kernel.Block * kernel.Vector {
		rows = append(rows, []any{target, source, m, v, first, length, decay})
	}
	return rows
}

// conversion returns the chunks of an op that has only a target and a source.
func (l *lowering) conversion(target, source lowered.ID) kernel.Table {
	return l.chunks(target, source, lowered.None, lowered.None, 0)
}

func (l *lowering) overChunks(name string, table kernel.Table, args ...any) {
	if len(table) > 0 {
		l.launch(kernel.Module{File: "update", Wide: true}, name, [2]int{len(table), 1}, append([]any{table}, args...)...)
	}
}
