package graph

import (
	"maps"

	"handoff/internal/nn/lowered"
)

// Names that every training plan uses.
const (
	OutputLoss = "loss"           // the batch's mean loss
	StateMeter = "training/meter" // see lowered.Track; the weight of a batch is its number of rows

	// GradientPrefix, before a parameter's name, names the sum of its micro-batches' gradients.
	// A checkpoint taken between steps need not hold it.
	GradientPrefix = "gradient/"

	firstMomentPrefix  = "moment1/"
	secondMomentPrefix = "moment2/"

	feedStep       = "training/step"
	feedDraw       = "training/draw"
	feedOptimize   = "training/optimize"
	feedAccumulate = "training/accumulate"
)

// Optimizer is a rule for updating parameters. Adam and AdamW have PyTorch's default betas and eps.
type Optimizer struct {
	Method      lowered.Method
	Momentum    float64 // for SGD
	Nesterov    bool    // for SGD
	WeightDecay float64
	// SpareVectors exempts biases and batch norm's parameters from decay.
	SpareVectors bool
	// ClipNorm, if positive, is the largest norm of all gradients together, before any decay.
	ClipNorm float64
}

func (o Optimizer) kernel() lowered.Optimize {
	if o.Method == lowered.SGD {
		return lowered.Optimize{Momentum: float32(o.Momentum), Nesterov: o.Nesterov && o.Momentum != 0}
	}
	return lowered.Optimize{Method: o.Method, Beta1: 0.9, Beta2: 0.999, Eps: 1e-8}
}

// Step holds what changes from one run of a training plan to the next, apart from the data.
type Step struct {
	Number int // of the optimiser's step, counted from 1
	LR     float64
	// Micro counts the step's micro-batches from 0, and Share is this one's part of the step's
	// rows. Both may be left 0 for plans that do not accumulate.
	Micro int
	Share float64
}

// microDraws is the number of micro-batches in a step that get dropout masks of their own. The
// masks repeat after 2^31 / microDraws steps.
const microDraws = 1 << 8

// Feed adds the step's scalars to feeds, reusing the buffers that it left there before.
func (o Optimizer) Feed(feeds lowered.Feeds, step Step) {
	if _, ok := feeds[feedStep]; !ok {
		maps.Copy(feeds, lowered.Feeds{
			feedStep:       {Ints: make([]int32, 1)},
			feedDraw:       {Ints: make([]int32, 1)},
			feedOptimize:   {Floats: make([]float32, 3)},
			feedAccumulate: {Floats: make([]float32, 2)},
		})
	}
	scalars := o.kernel().Scalars(step.LR, step.Number)
	copy(feeds[feedOptimize].Floats, scalars[:])
	copy(feeds[feedAccumulate].Floats, []float32{float32(step.Share), float32(min(step.Micro, 1))})
	feeds[feedStep].Ints[0] = int32(step.Number)
	feeds[feedDraw].Ints[0] = int32((step.Number*microDraws + step.Micro) % (1 << 31))
}

// LowerStep returns a plan for a whole step on a batch of so many rows: forward, backward and the
// update of every parameter.
func (b *Builder) LowerStep(name string, loss Tensor, rows int, optimizer Optimizer) (*lowered.Plan, error) {
	l, grads, err := b.lowerBackward(name, loss, rows, optimizer.ClipNorm)
	if err != nil {
		return nil, err
	}
	params := make([]lowered.ID, len(b.params))
	for i, p := range b.params {
		params[i] = l.id(p.node)
	}
	l.optimize(optimizer, params, grads)
	return fuse(l.Plan), nil
}

// LowerMicroBatch returns a plan that adds a batch's gradients to their sums, for UpdatePlan.
func (b *Builder) LowerMicroBatch(name string, loss Tensor, rows int) (*lowered.Plan, error) {
	l, grads, err := b.lowerBackward(name, loss, rows, 0)
	if err != nil {
		return nil, err
	}
	in := []lowered.ID{l.Add(lowered.Value{Name: feedAccumulate, Shape: []int{2}, Storage: lowered.Feed})}
	var out []lowered.ID
	for i, p := range b.params {
		sum := l.companion(GradientPrefix, l.id(p.node))
		in, out = append(in, grads[i], sum), append(out, sum)
	}
	l.append(lowered.Accumulate{}, in, out)
	return fuse(l.Plan), nil
}

// UpdatePlan returns the plan that ends a step of micro-batches, by applying their summed
// gradients to the parameters.
func UpdatePlan(params []lowered.Value, optimizer Optimizer) (*lowered.Plan, error) {
	b := NewInference()
	var sums []Tensor
	for _, v := range params {
		sums = append(sums, b.Buffer(GradientPrefix+v.Name, v.Shape...))
	}
	sums = b.clip(sums, optimizer.ClipNorm)
	l, err := b.lower("update", nil, sums)
	if err != nil {
		return nil, err
	}
	var ids, grads []lowered.ID
	for i, v := range params {
		ids, grads = append(ids, l.Add(v)), append(grads, l.id(sums[i].node))
	}
	l.optimize(optimizer, ids, grads)
	return l.Plan, nil
}

func (b *Builder) lowerBackward(name string, loss Tensor, rows int, clipNorm float64) (*lowering, []lowered.ID, error) {
	grads := b.clip(b.Gradients(loss, b.params...), clipNorm)
	l, err := b.lower(name, map[string]Tensor{OutputLoss: loss}, grads)
	if err != nil {
		return nil, nil, err
	}
	step := l.Add(lowered.Value{Name: feedStep, Shape: []int{1}, Type: lowered.Int32, Storage: lowered.Feed})
	meter := l.Add(lowered.Value{Name: StateMeter, Shape: []int{lowered.MeterLen}, Storage: lowered.State})
	l.append(lowered.Track{Weight: float32(rows)}, []lowered.ID{l.Outputs[OutputLoss], step, meter}, []lowered.ID{meter})
	ids := make([]lowered.ID, len(grads))
	for i, grad := range grads {
		ids[i] = l.id(grad.node)
	}
	return l, ids, nil
}

// companion declares state with a parameter's shape.
func (l *lowering) companion(prefix string, param lowered.ID) lowered.ID {
	v := l.Values[param]
	v.Name = prefix + v.Name
	return l.Add(v)
}

func (l *lowering) optimize(optimizer Optimizer, params, grads []lowered.ID) {
	kernel := optimizer.kernel()
	in := []lowered.ID{l.Add(lowered.Value{Name: feedOptimize, Shape: []int{3}, Storage: lowered.Feed})}
	var out []lowered.ID
	for i, p := range params {
		first, second := lowered.None, lowered.None
		if kernel.Method != lowered.SGD || kernel.Momentum != 0 {
			first = l.companion(firstMomentPrefix, p)
		}
		if kernel.Method != lowered.SGD {
			second = l.companion(secondMomentPrefix, p)
		}
		decay := float32(optimizer.WeightDecay)
		if optimizer.SpareVectors && len(l.Values[p].Shape) == 1 {
			decay = 0
		}
		kernel.Decay = append(kernel.Decay, decay)
		in, out = append(in, p, grads[i], first, second), append(out, p, first, second)
	}
	l.append(kernel, in, out)
}
