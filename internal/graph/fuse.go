package graph

import (
	"maps"
	"slices"

	"handoff/internal/plan"
)

// Positions of operands, as package plan documents them.
const (
	normStats     = 1 // in BatchNorm
	normResidual  = 4
	normGradStats = 2 // in both of its backward ops
	normGradY     = 5
)

// fuser folds additions and activations into the batch norms before them, in both directions.
type fuser struct {
	*plan.Plan
	readers [][]int
	outputs []plan.ID
	// replacements holds what takes the place of an instruction; an empty list removes it.
	replacements map[int][]plan.Instr
}

// fuse rewrites p, and returns it.
func fuse(p *plan.Plan) *plan.Plan {
	f := fuser{Plan: p, readers: p.Readers(), outputs: slices.Collect(maps.Values(p.Outputs)), replacements: map[int][]plan.Instr{}}
	for at, instr := range p.Instrs {
		if _, ok := instr.Op.(plan.BatchNorm); ok {
			f.fuseNorm(at)
		}
	}
	var instrs []plan.Instr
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
func (f *fuser) private(id plan.ID) []int {
	taken := func(at int) bool { _, ok := f.replacements[at]; return ok }
	if slices.Contains(f.outputs, id) || slices.ContainsFunc(f.readers[id], taken) {
		return nil
	}
	return f.readers[id]
}

// fuseNorm puts the fused instruction where the last one that it absorbs stood, as a residual may
// be computed after the batch norm that it joins.
func (f *fuser) fuseNorm(at int) {
	norm := f.Instrs[at].Op.(plan.BatchNorm).Norm
	in, z := slices.Clone(f.Instrs[at].In), f.Instrs[at].Out[0]
	absorb := func(next int) {
		f.replacements[at] = nil
		at, z = next, f.Instrs[next].Out[0]
	}
	if add, residual, ok := f.addition(z); ok {
		in[normResidual] = residual
		absorb(add)
	}
	if forward, backward, ok := f.activation(z, in[normResidual] != plan.None); ok {
		fused := norm
		fused.Act = f.Instrs[forward].Op.(plan.Unary).Func
		y := plan.None
		if in[normResidual] != plan.None {
			y = f.Instrs[forward].Out[0]
		}
		if backward < 0 || f.fuseBackward(backward, fused, in[normStats], y) {
			norm = fused
			absorb(forward)
		}
	}
	f.replacements[at] = []plan.Instr{{Op: plan.BatchNorm{Norm: norm}, In: in, Out: []plan.ID{z}}}
}

// addition finds the only reader of z, if that adds another activation of the same shape.
func (f *fuser) addition(z plan.ID) (at int, residual plan.ID, ok bool) {
	readers := f.private(z)
	if len(readers) != 1 {
		return 0, plan.None, false
	}
	instr := f.Instrs[readers[0]]
	add, ok := instr.Op.(plan.Binary)
	if !ok || add.Operator != plan.Add || add.Mid != 1 {
		return 0, plan.None, false
	}
	residual = instr.In[1-slices.Index(instr.In, z)]
	return readers[0], residual, f.Values[residual].Type == plan.Activation
}

// activation finds the readers of z, if they are just an activation that batch norm can apply and
// its gradient. Backward is -1 in a plan without gradients.
func (f *fuser) activation(z plan.ID, residual bool) (forward, backward int, ok bool) {
	readers := f.private(z)
	if len(readers) == 0 || len(readers) > 2 {
		return 0, 0, false
	}
	act, ok := f.Instrs[readers[0]].Op.(plan.Unary)
	fusable := act.Func == plan.ReLU || !residual && (act.Func == plan.ReLU6 || act.Func == plan.SiLU)
	if !ok || !fusable {
		return 0, 0, false
	}
	if len(readers) == 1 {
		return readers[0], -1, true
	}
	return readers[0], readers[1], f.Instrs[readers[1]].Op == plan.UnaryGrad(act)
}

// fuseBackward replaces an activation's gradient by the backward ops of the batch norm with the
// given statistics. They move up to its place, ahead of anything else that reads dz.
func (f *fuser) fuseBackward(at int, norm plan.Norm, stats, y plan.ID) bool {
	dy, dz := f.Instrs[at].In[0], f.Instrs[at].Out[0]
	params, data, shared := -1, -1, slices.Contains(f.outputs, dz)
	for _, reader := range f.readers[dz] {
		instr := f.Instrs[reader]
		_, isParams := instr.Op.(plan.BatchNormGradParams)
		_, isData := instr.Op.(plan.BatchNormGradData)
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
	move := func(from int, op plan.Op, out []plan.ID) {
		in := slices.Clone(f.Instrs[from].In)
		in[0], in[normGradY] = dy, y
		f.replacements[from] = nil
		f.replacements[at] = append(f.replacements[at], plan.Instr{Op: op, In: in, Out: out})
	}
	move(params, plan.BatchNormGradParams{Norm: norm}, f.Instrs[params].Out)
	if data >= 0 {
		if !shared {
			dz = plan.None
		}
		move(data, plan.BatchNormGradData{Norm: norm}, []plan.ID{f.Instrs[data].Out[0], dz})
	}
	return true
}
