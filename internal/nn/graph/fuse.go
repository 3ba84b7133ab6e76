package graph

import (
	"maps"
	"slices"

	"handoff/internal/nn/lowered"
)

// Positions of operands, as package lowered documents them.
const (
	normStats     = 1 // in BatchNorm
	normResidual  = 4
	normGradStats = 2 // in both of its backward ops
	normGradY     = 5
)

// fuser folds additions and activations into the batch norms before them, in both directions.
type fuser struct {
	*lowered.Plan
	readers [][]int
	outputs []lowered.ID
	// replacements holds what takes the place of an instruction; an empty list removes it.
	replacements map[int][]lowered.Instr
}

// fuse rewrites p, and returns it.
func fuse(p *lowered.Plan) *lowered.Plan {
	f := fuser{Plan: p, readers: p.Readers(), outputs: slices.Collect(maps.Values(p.Outputs)), replacements: map[int][]lowered.Instr{}}
	for at, instr := range p.Instrs {
		if _, ok := instr.Op.(lowered.BatchNorm); ok {
			f.fuseNorm(at)
		}
	}
	var instrs []lowered.Instr
	for at, instr := range p.Instrs {
		if replacement, ok := f.replacements[at]; ok {
			instrs = append(instrs, replacement...)
		} else {
			instrs = append(instrs, instr)
		}
	}
	p.Instrs = instrs
	return p
}

// private returns the readers of a value that could disappear: it is no output, and no earlier
// fusion has taken one of them.
func (f *fuser) private(id lowered.ID) []int {
	taken := func(at int) bool { _, ok := f.replacements[at]; return ok }
	if slices.Contains(f.outputs, id) || slices.ContainsFunc(f.readers[id], taken) {
		return nil
	}
	return f.readers[id]
}

// fuseNorm puts the fused instruction where the last one that it absorbs stood, as a residual may
// be computed after the batch norm that it joins.
func (f *fuser) fuseNorm(at int) {
	norm := f.Instrs[at].Op.(lowered.BatchNorm).Norm
	in, z := slices.Clone(f.Instrs[at].In), f.Instrs[at].Out[0]
	absorb := func(next int) {
		f.replacements[at] = nil
		at, z = next, f.Instrs[next].Out[0]
	}
	if add, residual, ok := f.addition(z); ok {
		in[normResidual] = residual
		absorb(add)
	}
	if forward, backward, ok := f.activation(z, in[normResidual] != lowered.None); ok {
		fused := norm
		fused.Act = f.Instrs[forward].Op.(lowered.Unary).Func
		y := lowered.None
		if in[normResidual] != lowered.None {
			y = f.Instrs[forward].Out[0]
		}
		if backward < 0 || f.fuseBackward(backward, fused, in[normStats], y) {
			norm = fused
			absorb(forward)
		}
	}
	f.replacements[at] = []lowered.Instr{{Op: lowered.BatchNorm{Norm: norm}, In: in, Out: []lowered.ID{z}}}
}

// addition finds the only reader of z, if that adds another activation of the same shape.
func (f *fuser) addition(z lowered.ID) (at int, residual lowered.ID, ok bool) {
	readers := f.private(z)
	if len(readers) != 1 {
		return 0, lowered.None, false
	}
	instr := f.Instrs[readers[0]]
	add, ok := instr.Op.(lowered.Binary)
	if !ok || add.Operator != lowered.Add || add.Mid != 1 {
		return 0, lowered.None, false
	}
	residual = instr.In[1-slices.Index(instr.In, z)]
	return readers[0], residual, f.Values[residual].Type == lowered.Activation
}

// activation finds the readers of z, if they are just an activation that batch norm can apply and
// its gradient. Backward is -1 in a plan without gradients.
func (f *fuser) activation(z lowered.ID, residual bool) (forward, backward int, ok bool) {
	readers := f.private(z)
	if len(readers) == 0 || len(readers) > 2 {
		return 0, 0, false
	}
	act, ok := f.Instrs[readers[0]].Op.(lowered.Unary)
	fusable := act.Func == lowered.ReLU || !residual && (act.Func == lowered.ReLU6 || act.Func == lowered.SiLU)
	if !ok || !fusable {
		return 0, 0, false
	}
	if len(readers) == 1 {
		return readers[0], -1, true
	}
	return readers[0], readers[1], f.Instrs[readers[1]].Op == lowered.UnaryGrad(act)
}

// fuseBackward replaces an activation's gradient by the backward ops of the batch norm with the
// given statistics. They move up to its place, ahead of anything else that reads dz.
func (f *fuser) fuseBackward(at int, norm lowered.Norm, stats, y lowered.ID) bool {
	dy, dz := f.Instrs[at].In[0], f.Instrs[at].Out[0]
	params, data, shared := -1, -1, slices.Contains(f.outputs, dz)
	for _, reader := range f.readers[dz] {
		instr := f.Instrs[reader]
		_, isParams := instr.Op.(lowered.BatchNormGradParams)
		_, isData := instr.Op.(lowered.BatchNormGradData)
		switch {
		case isParams && instr.In[normGradStats] == stats:
			params = reader
		case isData && instr.In[normGradStats] == stats:
			data = reader
		default:
			shared = true
		}
	}
	if params < 0 || shared && data < 0 {
		return false
	}
	move := func(from int, op lowered.Op, out []lowered.ID) {
		in := slices.Clone(f.Instrs[from].In)
		in[0], in[normGradY] = dy, y
		f.replacements[from] = nil
		f.replacements[at] = append(f.replacements[at], lowered.Instr{Op: op, In: in, Out: out})
	}
	move(params, lowered.BatchNormGradParams{Norm: norm}, f.Instrs[params].Out)
	if data >= 0 {
		if !shared {
			dz = lowered.None
		}
		move(data, lowered.BatchNormGradData{Norm: norm}, []lowered.ID{f.Instrs[data].Out[0], dz})
	}
	return true
}
