package graph

import (
	"slices"

	"handoff/internal/plan"
)

func (t Tensor) unary(kind plan.Type, f plan.Func, a, b float64) Tensor {
	if !t.floating() {
		return t.b.failf("arithmetic needs floats, not integers")
	}
	kernel := plan.Unary{N: t.Len(), Func: f, A: float32(a), B: float32(b)}
	return t.b.apply(kernel, kind, t.shape, t.with(func(dy, _ Tensor) Tensor {
		switch f {
		case plan.Identity:
			return dy
		case plan.Affine:
			return dy.Scale(a)
		}
		return t.b.apply(plan.UnaryGrad(kernel), t.kind(), t.shape, fixed(dy, t)...)
	}))
}

// cast converts between Activation and Float32, if t is not of that type already.
func (t Tensor) cast(kind plan.Type) Tensor {
	if t.kind() == kind {
		return t
	}
	return t.unary(kind, plan.Identity, 0, 0)
}

// Apply applies a function that takes no constants to each element.
func (t Tensor) Apply(f plan.Func) Tensor {
	if f == plan.Identity {
		return t
	}
	return t.unary(t.kind(), f, 0, 0)
}

// ReLU returns max(t, 0).
func (t Tensor) ReLU() Tensor { return t.Apply(plan.ReLU) }

// Sigmoid returns 1 / (1 + e^-t).
func (t Tensor) Sigmoid() Tensor { return t.Apply(plan.Sigmoid) }

// Softplus returns log(1 + e^t), without overflow.
func (t Tensor) Softplus() Tensor { return t.Apply(plan.Softplus) }

// Exp returns e^t.
func (t Tensor) Exp() Tensor { return t.Apply(plan.Exp) }

// Log returns the natural logarithm.
func (t Tensor) Log() Tensor { return t.Apply(plan.Log) }

// Abs returns |t|.
func (t Tensor) Abs() Tensor { return t.Apply(plan.Abs) }

// Affine returns scale*t + shift.
func (t Tensor) Affine(scale, shift float64) Tensor {
	if scale == 1 && shift == 0 {
		return t
	}
	return t.unary(t.kind(), plan.Affine, scale, shift)
}

// Scale returns factor*t.
func (t Tensor) Scale(factor float64) Tensor { return t.Affine(factor, 0) }

// Neg returns -t.
func (t Tensor) Neg() Tensor { return t.Affine(-1, 0) }

// Complement returns 1 - t.
func (t Tensor) Complement() Tensor { return t.Affine(-1, 1) }

// Clamp limits t to [low, high].
func (t Tensor) Clamp(low, high float64) Tensor { return t.unary(t.kind(), plan.Clamp, low, high) }

// Detach returns t as a constant, through which no gradient flows.
func (t Tensor) Detach() Tensor { return t.b.apply(part{}, t.kind(), t.shape, fixed(t)...) }

// Add returns t + u. Like Sub, Mul, Div and Greater, it broadcasts u as NumPy does, along one run
// of adjacent axes, and gives a result of t's shape.
func (t Tensor) Add(u Tensor) Tensor { return t.binary(plan.Add, u) }

// Sub returns t - u.
func (t Tensor) Sub(u Tensor) Tensor { return t.binary(plan.Sub, u) }

// Mul returns t * u.
func (t Tensor) Mul(u Tensor) Tensor { return t.binary(plan.Mul, u) }

// Div returns t / u.
func (t Tensor) Div(u Tensor) Tensor { return t.binary(plan.Div, u) }

// Greater returns 1 where t > u, and 0 elsewhere. It has no gradient.
func (t Tensor) Greater(u Tensor) Tensor { return t.binary(plan.Greater, u) }

func (t Tensor) binary(operator plan.Operator, u Tensor) Tensor {
	view, ok := broadcastView(t.shape, u.shape)
	if !ok {
		return t.b.failf("cannot broadcast %v to %v", u.shape, t.shape)
	}
	if !t.floating() || !u.floating() {
		return t.b.failf("arithmetic needs floats, not integers")
	}
	// gather sums x*w over the axes along which u was broadcast.
	gather := func(x, w Tensor, scale float64) Tensor {
		switch {
		case view.Mid > 1:
			return x.sum(view, w, scale, u.shape)
		case w.node != nil:
			return x.Mul(w).Scale(scale).Reshape(u.shape...)
		}
		return x.Scale(scale)
	}
	var dt, du gradient
	switch operator {
	case plan.Add:
		dt = func(dy, _ Tensor) Tensor { return dy }
		du = func(dy, _ Tensor) Tensor { return gather(dy, Tensor{}, 1) }
	case plan.Sub:
		dt = func(dy, _ Tensor) Tensor { return dy }
		du = func(dy, _ Tensor) Tensor { return gather(dy, Tensor{}, -1) }
	case plan.Mul:
		dt = func(dy, _ Tensor) Tensor { return dy.Mul(u) }
		du = func(dy, _ Tensor) Tensor { return gather(dy, t, 1) }
	case plan.Div:
		dt = func(dy, _ Tensor) Tensor { return dy.Div(u) }
		du = func(dy, y Tensor) Tensor { return gather(dy, y, -1).Div(u) }
	}
	return t.b.apply(plan.Binary{View: view, Operator: operator}, t.kind(), t.shape, t.with(dt), u.with(du))
}

// broadcastView finds the view of full in which small lacks only Mid.
func broadcastView(full, small []int) (plan.View, bool) {
	if len(small) > len(full) {
		return plan.View{}, false
	}
	small = slices.Concat(slices.Repeat([]int{1}, len(full)-len(small)), small)
	from, to := 0, len(full)
	for from < to && small[from] == full[from] {
		from++
	}
	for from < to && small[to-1] == full[to-1] {
		to--
	}
	if from == to {
		return plan.View{Outer: 1, Mid: 1, Inner: plan.Len(full)}, true
	}
	return viewOf(full, from, to), plan.Len(small[from:to]) == 1
}

// viewOf returns the view whose Mid is the axes [from, to).
func viewOf(shape []int, from, to int) plan.View {
	return plan.View{Outer: plan.Len(shape[:from]), Mid: plan.Len(shape[from:to]), Inner: plan.Len(shape[to:])}
}

// Select returns a where t is not zero, and b elsewhere.
func (t Tensor) Select(a, b Tensor) Tensor {
	if !slices.Equal(t.shape, a.shape) || !slices.Equal(t.shape, b.shape) {
		return t.b.failf("cannot select between %v and %v by %v", a.shape, b.shape, t.shape)
	}
	t, a, b = t.cast(plan.Float32), a.cast(plan.Float32), b.cast(plan.Float32)
	return t.b.apply(plan.Select{N: t.Len()}, plan.Float32, t.shape,
		t.with(nil),
		a.with(func(dy, _ Tensor) Tensor { return t.Select(dy, t.b.Full(0, t.shape...)) }),
		b.with(func(dy, _ Tensor) Tensor { return t.Select(t.b.Full(0, t.shape...), dy) }))
}

// Dropout zeroes each element with the given probability in training, and scales the others up.
// The name picks the random stream.
func (t Tensor) Dropout(name string, rate float64) Tensor { return t.dropout(name, rate, 1) }

// StochasticDepth is Dropout of whole examples.
func (t Tensor) StochasticDepth(name string, rate float64) Tensor {
	return t.dropout(name, rate, t.Len()/t.Dim(0))
}

func (t Tensor) dropout(name string, rate float64, block int) Tensor {
	if !(rate >= 0 && rate < 1) {
		return t.b.failf("%s: a dropout rate must be in [0, 1), not %g", name, rate)
	}
	if !t.b.training || rate == 0 {
		return t
	}
	kernel := plan.Dropout{N: t.Len(), Block: block, Rate: float32(rate), Stream: t.b.stream(name)}
	return t.b.apply(kernel, t.kind(), t.shape,
		t.with(func(dy, _ Tensor) Tensor { return dy.dropout(name, rate, block) }),
		t.b.Ints(feedDraw, 1).with(nil))
}
