package lowered

import "math"

// Method is a rule for updating parameters, as PyTorch defines it.
type Method uint8

// The methods. With the parameter p, its gradient g, its decay d, and its moments m and v:
const (
	// SGD: g += d p; m = Momentum m + g; p -= lr (Nesterov ? g + Momentum m : m).
	// There is no v. With Momentum 0 there is no m either, and p -= lr g.
	SGD Method = iota
	// Adam: g += d p; m = Beta1 m + (1 - Beta1) g; v = Beta2 v + (1 - Beta2) g g;
	// p -= lr / c1 * m / (sqrt(v) / sqrt(c2) + Eps).
	Adam
	// AdamW: p *= 1 - lr d; then Adam with d = 0.
	AdamW
)

// Optimize updates every parameter. A gradient is a Temp or State, and is left as it was.
//
//	In:  scalars [3] f, holding lr, c1 and c2; then p, g, m or None, v or None for each parameter
//	Out: p, m or None, v or None for each parameter
type Optimize struct {
	Method            Method
	Momentum          float32
	Nesterov          bool
	Beta1, Beta2, Eps float32
	Decay             []float32 // one for each parameter
}

// Scalars returns Optimize's first operand for a step, counted from 1.
func (o Optimize) Scalars(lr float64, step int) [3]float32 {
	correction := func(beta float32) float32 { return float32(1 - math.Pow(float64(beta), float64(step))) }
	return [3]float32{float32(lr), correction(o.Beta1), correction(o.Beta2)}
}

// Accumulate adds up the gradients of micro-batches: sum = scale*g + (keep != 0 ? sum : 0).
//
//	In:  scalars [2] f, holding scale and keep; then g f, sum State for each parameter
//	Out: sum for each parameter
type Accumulate struct{}

// The elements of a meter.
const (
	MeterSum     = iota // the sum of Weight * loss
	MeterWeight         // the sum of Weight
	MeterBadStep        // the first step whose loss was NaN or infinite, or 0
	MeterLen
)

// Track adds a loss to a meter, so that the host need not wait for each step.
//
//	In:  loss [1] f, step [1] Int32 counted from 1, meter [MeterLen] State
//	Out: meter
type Track struct{ Weight float32 }
