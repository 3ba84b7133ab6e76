package cpu

import (
	"slices"

	"handoff/internal/plan"
)

// activationGrad is the dz of plan.Norm. After rewriting, both of batch norm's backward
// instructions take it in the place of dy, and apply no activation themselves.
//
//	In:  dy, x, stats, gamma, beta, y or None
//	Out: dz
type activationGrad struct{ plan.Norm }

// convBackward is a ConvGradData and a ConvGradWeights that read dy once.
//
//	In:  dy, w, x
//	Out: dx, dw
type convBackward struct{ plan.ConvShape }

func (activationGrad) Name() string { return "activation_grad" }
func (convBackward) Name() string   { return "conv_backward" }

// rewrite returns a copy of the plan in the instructions that lowering knows.
func rewrite(source *plan.Plan) *plan.Plan {
	p := &plan.Plan{Name: source.Name, Values: slices.Clone(source.Values), Outputs: source.Outputs}
	masked := map[[6]plan.ID]plan.ID{}
	for _, instr := range source.Instrs {
		switch op := instr.Op.(type) {
		case plan.MatMul:
			instr.Op = asConv(op)
		case plan.Max:
			instr.Op = plan.MaxPool{Window: asWindow(op.View)}
		case plan.MaxGrad:
			instr.Op = plan.MaxPoolGrad{Window: asWindow(op.View)}
		case plan.BatchNormGradParams:
			instr.In = splitActivation(p, op.Norm, instr.In, masked)
		case plan.BatchNormGradData:
			instr.In = splitActivation(p, op.Norm, instr.In, masked)
			if dz := instr.Out[1:]; dz[0] != plan.None {
				p.Instrs = append(p.Instrs, plan.Instr{Op: plan.Unary{N: op.Rows * op.C}, In: instr.In[:1], Out: dz})
			}
			instr.Out = instr.Out[:1]
		}
		p.Instrs = append(p.Instrs, instr)
	}
	pairGradients(p)
	return p
}

// asConv returns a matrix product as a 1x1 convolution with one pixel for each row of a.
func asConv(m plan.MatMul) plan.Op {
	shape := func(pixels, channels, filters int) plan.ConvShape {
		window := plan.Window{N: pixels, H: 1, W: 1, C: channels, KH: 1, KW: 1, StrideH: 1, StrideW: 1}
		return plan.ConvShape{Window: window, Filters: filters, Groups: 1}
	}
	switch {
	case m.TransB:
		return plan.Conv{ConvShape: shape(m.M, m.K, m.N)}
	case m.TransA:
		return plan.ConvGradWeights{ConvShape: shape(m.K, m.N, m.M)}
	}
	return plan.ConvGradData{ConvShape: shape(m.M, m.N, m.K)}
}

// asWindow returns the window that covers Mid.
func asWindow(v plan.View) plan.Window {
	return plan.Window{N: v.Outer, H: v.Mid, W: 1, C: v.Inner, KH: v.Mid, KW: 1, StrideH: 1, StrideW: 1}
}

// splitActivation returns the operands with dz for dy, and adds its instruction unless an earlier
// one computes it.
func splitActivation(p *plan.Plan, norm plan.Norm, in []plan.ID, masked map[[6]plan.ID]plan.ID) []plan.ID {
	key := [6]plan.ID(in)
	if _, found := masked[key]; !found {
		masked[key] = p.Add(plan.Value{Shape: []int{norm.Rows, norm.C}})
		p.Instrs = append(p.Instrs, plan.Instr{Op: activationGrad{norm}, In: key[:], Out: []plan.ID{masked[key]}})
	}
	in = slices.Clone(in)
	in[0], in[5] = masked[key], plan.None
	return in
}

// pairGradients joins the two gradients of each convolution, in the place of the earlier.
func pairGradients(p *plan.Plan) {
	readers, writers := p.Readers(), p.Writers()
	for i, data := range p.Instrs {
		op, ok := data.Op.(plan.ConvGradData)
		if !ok {
			continue
		}
		for _, j := range readers[data.In[0]] {
			weights := p.Instrs[j]
			if other, ok := weights.Op.(plan.ConvGradWeights); !ok || other.ConvShape != op.ConvShape || weights.In[0] != data.In[0] {
				continue
			}
			early, late := min(i, j), max(i, j)
			in := []plan.ID{data.In[0], data.In[1], weights.In[1]}
			if slices.ContainsFunc(in, func(id plan.ID) bool { return early <= writers[id] && writers[id] < late }) {
				continue
			}
			p.Instrs[early] = plan.Instr{Op: convBackward(op), In: in, Out: []plan.ID{data.Out[0], weights.Out[0]}}
			p.Instrs[late] = plan.Instr{}
			break
		}
	}
	p.Instrs = slices.DeleteFunc(p.Instrs, func(instr plan.Instr) bool { return instr.Op == nil })
}
