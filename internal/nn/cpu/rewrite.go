package cpu

import (
	"slices"

	"handoff/internal/nn/lowered"
)

// activationGrad is the dz of lowered.Norm. After rewriting, both of batch norm's backward
// instructions take it in the place of dy, and apply no activation themselves.
//
//	In:  dy, x, stats, gamma, beta, y or None
//	Out: dz
type activationGrad struct{ lowered.Norm }

// convBackward is a ConvGradData and a ConvGradWeights that read dy once.
//
//	In:  dy, w, x
//	Out: dx, dw
type convBackward struct{ lowered.ConvShape }

func (activationGrad) Name() string { return "activation_grad" }
func (convBackward) Name() string   { return "conv_backward" }

// rewrite returns a copy of the plan in the instructions that lowering knows.
func rewrite(source *lowered.Plan) *lowered.Plan {
	p := &lowered.Plan{Name: source.Name, Values: slices.Clone(source.Values), Outputs: source.Outputs}
	masked := map[[6]lowered.ID]lowered.ID{}
	for _, instr := range source.Instrs {
		switch op := instr.Op.(type) {
		case lowered.MatMul:
			instr.Op = op.AsConv()
		case lowered.Max:
			instr.Op = lowered.MaxPool{Window: asWindow(op.View)}
		case lowered.MaxGrad:
			instr.Op = lowered.MaxPoolGrad{Window: asWindow(op.View)}
		case lowered.BatchNormGradParams:
			instr.In = splitActivation(p, op.Norm, instr.In, masked)
		case lowered.BatchNormGradData:
			instr.In = splitActivation(p, op.Norm, instr.In, masked)
			if dz := instr.Out[1:]; dz[0] != lowered.None {
				p.Instrs = append(p.Instrs, lowered.Instr{Op: lowered.Unary{N: op.Rows * op.C}, In: instr.In[:1], Out: dz})
			}
			instr.Out = instr.Out[:1]
		}
		p.Instrs = append(p.Instrs, instr)
	}
	pairGradients(p)
	return p
}

// asWindow returns the window that covers Mid.
func asWindow(v lowered.View) lowered.Window {
	return lowered.Window{N: v.Outer, H: v.Mid, W: 1, C: v.Inner, KH: v.Mid, KW: 1, StrideH: 1, StrideW: 1}
}

// splitActivation returns the operands with dz for dy, and adds its instruction unless an earlier
// one computes it.
func splitActivation(p *lowered.Plan, norm lowered.Norm, in []lowered.ID, masked map[[6]lowered.ID]lowered.ID) []lowered.ID {
	key := [6]lowered.ID(in)
	if _, found := masked[key]; !found {
		masked[key] = p.Add(lowered.Value{Shape: []int{norm.Rows, norm.C}})
		p.Instrs = append(p.Instrs, lowered.Instr{Op: activationGrad{norm}, In: key[:], Out: []lowered.ID{masked[key]}})
	}
	in = slices.Clone(in)
	in[0], in[5] = masked[key], lowered.None
	return in
}

// pairGradients joins the two gradients of each convolution, in the place of the earlier.
func pairGradients(p *lowered.Plan) {
	readers, writers := p.Readers(), p.Writers()
	for i, data := range p.Instrs {
		op, ok := data.Op.(lowered.ConvGradData)
		if !ok {
			continue
		}
		for _, j := range readers[data.In[0]] {
			weights := p.Instrs[j]
			if other, ok := weights.Op.(lowered.ConvGradWeights); !ok || other.ConvShape != op.ConvShape || weights.In[0] != data.In[0] {
				continue
			}
			early, late := min(i, j), max(i, j)
			in := []lowered.ID{data.In[0], data.In[1], weights.In[1]}
			if slices.ContainsFunc(in, func(id lowered.ID) bool { return early <= writers[id] && writers[id] < late }) {
				continue
			}
			p.Instrs[early] = lowered.Instr{Op: convBackward(op), In: in, Out: []lowered.ID{data.Out[0], weights.Out[0]}}
			p.Instrs[late] = lowered.Instr{}
			break
		}
	}
	p.Instrs = slices.DeleteFunc(p.Instrs, func(instr lowered.Instr) bool { return instr.Op == nil })
}
