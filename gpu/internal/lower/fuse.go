package lower

import (
	"slices"

	"handoff/internal/nn/lowered"
)

// trackedStats is BatchStats and the RunningStats that follows it.
//
//	In:  x, running
//	Out: stats, running
type trackedStats struct {
	lowered.BatchStats
	momentum float32
}

// normSums is BatchNormGradParams of the gradient dy + more, and may store dz.
//
//	In:  dy, x, stats, gamma, beta, y or None, more or None
//	Out: dgamma, dbeta, dz or None
type normSums struct{ lowered.BatchNormGradParams }

// The places of the operands of batch norm's backward ops.
const (
	normDy     = 0
	normY      = 5
	normDgamma = 6
	normDz     = 1 // among BatchNormGradData's outputs
)

type fusion struct {
	*lowered.Plan
	readers [][]int
	writers []int
}

// fuse returns a copy of a plan with fewer passes over its activations.
func fuse(p *lowered.Plan) *lowered.Plan {
	fused := *p
	fused.Values, fused.Instrs = slices.Clone(p.Values), slices.Clone(p.Instrs)
	f := fusion{Plan: &fused, readers: p.Readers(), writers: p.Writers()}
	for at, instr := range p.Instrs {
		switch op := instr.Op.(type) {
		case lowered.RunningStats:
			f.runningStats(at, op)
		case lowered.BatchNormGradParams:
			f.normGradient(at, op)
		}
	}
	fused.Instrs = slices.DeleteFunc(fused.Instrs, func(instr lowered.Instr) bool { return instr.Op == nil })
	return &fused
}

func (f fusion) runningStats(at int, op lowered.RunningStats) {
	stats, running := f.Instrs[at].In[0], f.Instrs[at].In[1]
	if at == 0 || f.writers[stats] != at-1 {
		return
	}
	before := f.Instrs[at-1]
	if batch, ok := before.Op.(lowered.BatchStats); ok && batch.Rows == op.Rows {
		f.Instrs[at-1] = lowered.Instr{}
		f.Instrs[at] = lowered.Instr{Op: trackedStats{batch, op.Momentum}, In: []lowered.ID{before.In[0], running}, Out: []lowered.ID{stats, running}}
	}
}

// normGradient has the first of batch norm's two backward passes take over the addition that makes
// its dy, and the masking of dy by the activation, so that the second reads only dz and x.
func (f fusion) normGradient(at int, op lowered.BatchNormGradParams) {
	sums := f.Instrs[at]
	dy, first, more, dz := sums.In[normDy], sums.In[normDy], lowered.None, lowered.None
	data, paired := f.gradData(sums, op.Norm)

	adds := f.isAddition(dy) && f.readers[dy][0] == at
	if op.Act != lowered.Identity {
		adds = adds && paired && len(f.readers[dy]) == 2
	}
	if adds {
		addition := f.Instrs[f.writers[dy]]
		f.Instrs[f.writers[dy]] = lowered.Instr{}
		first, more, dz = addition.In[0], addition.In[1], dy // dy is dz, or has no other reader
	}
	if op.Act != lowered.Identity && paired {
		second := f.Instrs[data]
		if second.Out[normDz] != lowered.None {
			dz = second.Out[normDz]
		}
		if dz != lowered.None {
			in, norm := slices.Clone(second.In), op.Norm
			in[normDy], in[normY], norm.Act = dz, lowered.None, lowered.Identity
			f.Instrs[data] = lowered.Instr{Op: lowered.BatchNormGradData{Norm: norm}, In: in, Out: []lowered.ID{second.Out[0], lowered.None}}
		}
	}
	f.Instrs[at] = lowered.Instr{
		Op:  normSums{op},
		In:  slices.Concat([]lowered.ID{first}, sums.In[1:], []lowered.ID{more}),
		Out: slices.Concat(sums.Out, []lowered.ID{dz}),
	}
}

// gradData finds the BatchNormGradData that goes with a BatchNormGradParams.
func (f fusion) gradData(sums lowered.Instr, norm lowered.Norm) (at int, found bool) {
	for _, at := range f.readers[sums.Out[0]] {
		instr := f.Instrs[at]
		if op, ok := instr.Op.(lowered.BatchNormGradData); ok && op.Norm == norm && slices.Equal(instr.In[:normDgamma], sums.In) {
			return at, true
		}
	}
	return 0, false
}

// isAddition reports whether a value is the sum of two activations of its own shape.
func (f fusion) isAddition(id lowered.ID) bool {
	if f.writers[id] < 0 {
		return false
	}
	instr := f.Instrs[f.writers[id]]
	op, ok := instr.Op.(lowered.Binary)
	return ok && op.Operator == lowered.Add && op.Mid == 1 &&
		f.Values[instr.In[0]].Type == lowered.Activation && f.Values[instr.In[1]].Type == lowered.Activation
}
