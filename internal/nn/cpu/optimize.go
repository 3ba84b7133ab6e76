package cpu

import (
	"math"

	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/nn/lowered"
)

// optimize cuts the parameters into runs, and gives each task some of them.
func (l *lowering) optimize(op lowered.Optimize, instr lowered.Instr) {
	s, in, _ := l.operands(instr)
	s.timing.Shape = ""
	type run struct{ parameter, from, n int }
	var runs []run
	total := 0
	for i := range op.Decay {
		n := l.values[in[1+4*i].id].Len()
		for from := 0; from < n; from += taskFloats {
			runs = append(runs, run{i, from, min(taskFloats, n-from)})
		}
		total += n
	}
	l.scratch = max(l.scratch, taskFloats)
	tasks := min(len(runs), tasksFor(total, 1))
	s.phases = []phase{{tasks: tasks, run: func(w *worker, task int) {
		first, end := share(len(runs), tasks, task)
		for _, r := range runs[first:end] {
			var m kernel.Operands
			for i, b := range in[1+4*r.parameter:][:4] {
				if b.Floats != nil {
					m[i].Data = b.Floats[r.from:]
				}
			}
			if m[2].Data == nil { // SGD without momentum
				m[2].Data = w.scratch[:r.n]
				clear(m[2].Data)
			}
			rowOp, scalars := update(&op, in[0].Floats, op.Decay[r.parameter])
			w.Rows(rowOp, 1, r.n, &m, &scalars)
		}
	}}}
}

// update returns the kernel that applies a method. Step holds lr, c1 and c2.
func update(op *lowered.Optimize, step []float32, decay float32) (kernel.RowOp, kernel.Scalars) {
	lr := step[0]
	if op.Method == lowered.SGD {
		if op.Nesterov {
			return kernel.Momentum, kernel.Scalars{decay, op.Momentum, -lr, -lr * op.Momentum}
		}
		return kernel.Momentum, kernel.Scalars{decay, op.Momentum, 0, -lr}
	}
	shrink, root := float32(1), float32(math.Sqrt(float64(step[2])))
	if op.Method == lowered.AdamW {
		shrink, decay = 1-lr*decay, 0
	}
	return kernel.Adam, kernel.Scalars{decay, op.Beta1, 1 - op.Beta1, op.Beta2, 1 - op.Beta2, op.Eps * root, shrink, -lr / step[1] * root}
}
