package cpu

import (
	"math"

	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/nn/lowered"
)

// batchStats returns the means and variances of x's columns. Those of a concatenation are taken
// from its parts, so a DenseNet measures each feature once.
func (l *lowering) batchStats(x *expr) *buffer {
	if len(x.parts) > 1 {
		var known []*buffer
		for _, p := range x.parts {
			known = append(known, l.batchStats(x.columns(p.from, p.to)))
		}
		return l.derive(2*x.cols, known, func(stats []float32) {
			for i, p := range x.parts {
				width := p.to - p.from
				copy(stats[p.from:], known[i].Floats[:width])
				copy(stats[x.cols+p.from:], known[i].Floats[width:])
			}
		})
	}
	b := x.whole()
	if known := l.statistics[b]; known != nil && l.values[known.id].Len() == 2*x.cols {
		return known
	}
	o := &observer{x: x}
	s := l.observe("batch_stats", x, o)
	stats := l.temporary(s, 2*x.cols)
	s.phases = append(s.phases, o.eachColumn(s.sink.slabs, func(c int) {
		stats.Floats[c], stats.Floats[x.cols+c] = o.moments(s.sink.slabs, c)
	}))
	if b != nil && l.values[b.id].Storage != lowered.State {
		l.statistics[b], stats.shared = stats, true
	}
	return stats
}

// eachColumn returns a phase that gathers the slabs' sums, column by column.
func (o *observer) eachColumn(slabs []int, gather func(c int)) phase {
	const cost = 32 // of reading one slab's sums, which another core may hold, in floats of elementwise work
	lines := ceilDiv(o.x.cols, kernel.Panel)
	tasks := tasksFor(lines, kernel.Panel*len(slabs)*cost)
	return phase{tasks: tasks, run: func(_ *worker, task int) {
		first, end := share(lines, tasks, task)
		for c := first * kernel.Panel; c < min(end*kernel.Panel, o.x.cols); c++ {
			gather(c)
		}
	}}
}

// moments moves every slab's sums of a column to the first slab's pivot, in float64, and adds them.
func (o *observer) moments(slabs []int, c int) (mean, variance float32) {
	rows, stride, partials := float64(o.x.rows), padded(o.x.cols), o.partials.Floats[c:]
	origin := float64(partials[pivotRow*stride])
	var sum, squares float64
	for i := range len(slabs) - 1 {
		slab, count := partials[i*slabRows*stride:], float64(slabs[i+1]-slabs[i])
		first, shift := float64(slab[0]), float64(slab[pivotRow*stride])-origin
		sum += first + count*shift
		squares += float64(slab[stride]) + shift*(2*first+count*shift)
	}
	offset := sum / rows
	return float32(origin + offset), float32(max(squares/rows-offset*offset, 0))
}

func inverseDeviation(n lowered.Norm, stats *buffer, c int) float64 {
	return 1 / math.Sqrt(float64(stats.Floats[n.C+c])+float64(n.Eps))
}

// normKey identifies a batch norm's coefficients. They are stale once any of the three is updated.
type normKey struct {
	stats, gamma, beta *buffer
	ready              *step
	eps                float32
}

// normCoefficients folds the statistics, gamma and beta into a scale and a shift for each channel.
func (l *lowering) normCoefficients(n lowered.Norm, in []lowered.ID) *buffer {
	stats, gamma, beta := l.stored(in[0]), l.stored(in[1]), l.stored(in[2])
	key := normKey{stats, gamma, beta, l.latest(stats, gamma, beta), n.Eps}
	if l.coefficients[key] == nil {
		l.coefficients[key] = l.derive(2*n.C, []*buffer{stats, gamma, beta}, func(out []float32) {
			for c := range n.C {
				out[c] = float32(float64(gamma.Floats[c]) * inverseDeviation(n, stats, c))
				out[n.C+c] = float32(float64(beta.Floats[c]) - float64(stats.Floats[c])*float64(out[c]))
			}
		})
	}
	return l.coefficients[key]
}

func (l *lowering) batchNorm(n lowered.Norm, in []lowered.ID) *expr {
	e := activation(n.Act, l.operand(in[0], n.C), l.normCoefficients(n, in[1:]))
	if residual := in[4]; residual != lowered.None {
		e.op, e.args = kernel.NormAddClamp, append(e.args, l.operand(residual, n.C))
	}
	return e
}

func (l *lowering) activationGrad(n lowered.Norm, in []lowered.ID) *expr {
	dy := l.operand(in[0], n.C)
	if y := in[5]; y != lowered.None {
		return activationSlope(lowered.ReLU, dy, l.operand(y, n.C), nil)
	}
	if n.Act == lowered.Identity {
		return dy
	}
	return activationSlope(n.Act, dy, l.operand(in[1], n.C), l.normCoefficients(n, in[2:]))
}

func (l *lowering) normGradParams(n lowered.Norm, in, out []lowered.ID) {
	stats := l.stored(in[2])
	o := &observer{weight: l.view(in[0], n.C), x: l.view(in[1], n.C), centre: stats}
	s := l.observe("batch_norm_grad_params", o.weight, o)
	dgamma, dbeta := s.writes(l.buffers[out[0]]), s.writes(l.buffers[out[1]])
	s.phases = append(s.phases, o.eachColumn(s.sink.slabs, func(c int) {
		var sum, products float64
		for at, stride := c, padded(n.C); at < len(o.partials.Floats); at += slabRows * stride {
			sum += float64(o.partials.Floats[at])
			products += float64(o.partials.Floats[at+stride])
		}
		dgamma.Floats[c], dbeta.Floats[c] = float32(products*inverseDeviation(n, stats, c)), float32(sum)
	}))
}

func (l *lowering) normGradData(n lowered.Norm, in []lowered.ID) *expr {
	stats, gamma, dgamma, dbeta := l.stored(in[2]), l.stored(in[3]), l.stored(in[6]), l.stored(in[7])
	e := node(kernel.GradNorm, l.operand(in[0], n.C), l.operand(in[1], n.C))
	e.coefficients = l.derive(4*n.C, []*buffer{stats, gamma, dgamma, dbeta}, func(out []float32) {
		for c := range n.C {
			inverse := inverseDeviation(n, stats, c)
			scale := float64(gamma.Floats[c]) * inverse
			out[c] = stats.Floats[c]
			out[n.C+c] = float32(-scale * inverse * float64(dgamma.Floats[c]) / float64(n.Rows))
			out[2*n.C+c] = float32(-scale * float64(dbeta.Floats[c]) / float64(n.Rows))
			out[3*n.C+c] = float32(scale)
		}
	})
	return e
}
