package lower

import (
	"slices"

	"handoff/internal/plan"
)

// trackedStats is BatchStats and the RunningStats that follows it.
//
//	In:  x, running
//	Out: stats, running
type trackedStats struct {
	plan.BatchStats
	momentum float32
}

// normSums is BatchNormGradParams of the gradient dy + more, and may store dz.
//
//	In:  dy, x, stats, gamma, beta, y or None, more or None
//	Out: dgamma, dbeta, dz or None
type normSums struct{ plan.BatchNormGradParams }

// The places of the operands of batch norm's backward ops.
const (
	normDy     = 0
	normY      = 5
	normDgamma = 6
	normDz     = 1 // among BatchNormGradData's outputs
)

type fusion struct {
	*plan.Plan
	readers [][]int
	writers []int
}

// fuse returns a copy of a plan with fewer passes over its activations.
func fuse(p *plan.Plan) *plan.Plan {
	fused := *p
	fused.Values, fused.Instrs = slices.Clone(p.Values), slices.Clone(p.Instrs)
	f := fusion{Plan: &fused, readers: p.Readers(), writers: p.Writers()}
	for at, instr := range p.Instrs {
		switch op := instr.Op.(type) {
		case plan.RunningStats:
			f.runningStats(at, op)
		case plan.BatchNormGradParams:
			f.normGradient(at, op)
		}
	}
	fused.Instrs = slices.DeleteFunc(fused.Instrs, func(instr plan.Instr) bool { return instr.Op == nil })
	return &fused
}

func (f fusion) runningStats(at int, op plan.RunningStats) {
	stats, running := f.Instrs[at].In[0], f.Instrs[at].In[1]
	if at == 0 || f.writers[stats] != at-1 {
		return
	}
	before := f.Instrs[at-1]
	if batch, ok := before.Op.(plan.BatchStats); ok && batch.Rows == op.Rows {
		f.Instrs[at-1] = plan.Instr{}
		f.Instrs[at] = plan.Instr{Op: trackedStats{batch, op.Momentum}, In: []plan.ID{before.In[0], running}, Out: []plan.ID{stats, running}}
	}
}

// normGradient has the first of batch norm's two backward passes take over the addition that makes
// its dy, and the masking of dy by the activation, so that the second reads only dz and x.
func (f fusion) normGradient(at int, op plan.BatchNormGradParams) {
	sums := f.Instrs[at]
	dy, first, more, dz := sums.In[normDy], sums.In[normDy], plan.None, plan.None
	data, paired := f.gradData(sums, op.Norm)

	adds := f.isAddition(dy) && f.readers[dy][0] == at
	if op.Act != plan.Identity {
		adds = adds && paired && len(f.readers[dy]) == 2
	}
	if adds {
		addition := f.Instrs[f.writers[dy]]
		f.Instrs[f.writers[dy]] = plan.Instr{}
		first, more, dz = addition.In[0], addition.In[1], dy // dy is dz, or has no other reader
	}
	if op.Act != plan.Identity && paired {
		second := f.Instrs[data]
		if second.Out[normDz] != plan.None {
			dz = second.Out[normDz]
		}
		if dz != plan.None {
			in, norm := slices.Clone(second.In), op.Norm
			in[normDy], in[normY], norm.Act = dz, plan.None, plan.Identity
			f.Instrs[data] = plan.Instr{Op: plan.BatchNormGradData{Norm: norm}, In: in, Out: []plan.ID{second.Out[0], plan.None}}
		}
	}
	f.Instrs[at] = plan.Instr{
		Op:  normSums{op},
		In:  slices.Concat([]plan.ID{first}, sums.In[1:], []plan.ID{more}),
		Out: slices.Concat(sums.Out, []plan.ID{dz}),
	}
}

// gradData finds the BatchNormGradData that goes with a BatchNormGradParams.
func (f fusion) gradData(sums plan.Instr, norm plan.Norm) (at int, found bool) {
	for _, at := range f.readers[sums.Out[0]] {
		instr := f.Instrs[at]
		if op, ok := instr.Op.(plan.BatchNormGradData); ok && op.Norm == norm && slices.Equal(instr.In[:normDgamma], sums.In) {
			return at, true
		}
	}
	return 0, false
}

// isAddition reports whether a value is the sum of two activations of its own shape.
func (f fusion) isAddition(id plan.ID) bool {
	if f.writers[id] < 0 {
		return false
	}
	instr := f.Instrs[f.writers[id]]
	op, ok := instr.Op.(plan.Binary)
	return ok && op.Operator == plan.Add && op.Mid == 1 &&
		f.Values[instr.In[0]].Type == plan.Activation && f.Values[instr.In[1]].Type == plan.Activation
}
