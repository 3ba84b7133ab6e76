package lower

import (
	"handoff/gpu/internal/kernel"
	"handoff/internal/nn/lowered"
)

func (l *lowering) norm(op lowered.Op, in, out []lowered.ID) bool {
	switch op := op.(type) {
	case lowered.BatchStats:
		l.batchStats(trackedStats{BatchStats: op}, in[0], out[0], lowered.None)
	case trackedStats:
		l.batchStats(op, in[0], out[0], out[1])
	case lowered.RunningStats:
		l.launch(l.typed("norm", op.C), "running_stats", threads(op.C), in[0], in[1], op.Momentum, op.Rows, op.C)
	case lowered.BatchNorm:
		m, c := l.normColumns(op.Rows, op.C)
		l.launch(m, "batch_norm", c.grid(streamingBlocks, rowsPerThread),
			in[0], in[1], in[2], in[3], in[4], out[0], op.Eps, int(op.Act), op.Rows, op.C, c.lanes)
	case normSums:
		m, c := l.normColumns(op.Rows, op.C)
		l.sum(m, "batch_norm_grad_params", c, 2, rowsPerThread,
			in[0], in[6], in[1], in[2], in[3], in[4], in[5], out[0], out[1], out[2], op.Eps, int(op.Act), op.Rows, op.C)
	case lowered.BatchNormGradData:
		m, c := l.normColumns(op.Rows, op.C)
		l.launch(m, "batch_norm_grad_data", c.grid(streamingBlocks, rowsPerThread),
			in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7], out[0], out[1], op.Eps, int(op.Act), op.Rows, op.C, c.lanes)
	default:
		return false
	}
	return true
}

func (l *lowering) normColumns(rows, channels int) (kernel.Module, columns) {
	m := l.typed("norm", channels)
	return m, tile(m, 1, rows, channels)
}

func (l *lowering) batchStats(op trackedStats, x, stats, running lowered.ID) {
	m, c := l.normColumns(op.Rows, op.C)
	l.sum(m, "batch_stats", c, 2, rowsPerThread, x, stats, running, op.momentum, op.Rows, op.C)
}
