package graph

import (
	"slices"

	"handoff/internal/nn/lowered"
)

func (t Tensor) unary(kind lowered.Type, f lowered.Func, a, b float64) Tensor {
	if !t.floating() {
		return t.b.failf("arithmetic needs floats, not integers")
	}
	kernel := lowered.Unary{N: t.Len(), Func: f, A: float32(a), B: float32(b)}
	return t.b.apply(kernel, kind, t.shape, t.with(func(dy, _ Tensor) Tensor {
		switch f {
		case lowered.Identity:
			return dy
		case lowered.Affine:
			return dy.Scale(a)
		}
		return t.b.apply(lowered.UnaryGrad(kernel), t.kind(), t.shape, fixed(dy, t)...)
	}))
}

// cast converts between Activation and Float32, if t is not of that type already.
func (t Tensor) cast(kind lowered.Type) Tensor {
	if t.kind() == kind {
		return t
	}
	return t.unary(kind, lowered.Identity, 0, 0)
}

// Apply applies a function that takes no constants to each element.
func (t Tensor) Apply(f lowered.Func) Tensor {
	if f == lowered.Identity {
		return t
	}
	return t.unary(t.kind(), f, 0, 0)
}

// ReLU returns max(t, 0).
func (t Tensor) ReLU() Tensor { return t.Apply(lowered.ReLU) }

// Sigmoid returns 1 / (1 + e^-t).
func (t Tensor) Sigmoid() Tensor { return t.Apply(lowered.Sigmoid) }

// Softplus returns log(1 + e^t), without overflow.
func (t Tensor) Softplus() Tensor { return t.Apply(lowered.Softplus) }

// Exp returns e^t.
func (t Tensor) Exp() Tensor { return t.Apply(lowered.Exp) }

// Log returns the natural logarithm.
func (t Tensor) Log() Tensor { return t.Apply(lowered.Log) }

// Abs returns |t|.
func (t Tensor) Abs() Tensor { return t.Apply(lowered.Abs) }

// Affine returns scale*t + shift.
func (t Tensor) Affine(scale, shift float64) Tensor {
	if scale == 1 && shift == 0 {
		return t
	}
	return t.unary(t.kind(), lowered.Affine, scale, shift)
}

// Scale returns factor*t.
func (t Tensor) Scale(factor float64) Tensor { return t.Affine(factor, 0) }

// Neg returns -t.
func (t Tensor) Neg() Tensor { return t.Affine(-1, 0) }

// Complement returns 1 - t.
func (t Tensor) Complement() Tensor { return t.Affine(-1, 1) }

// Clamp limits t to [low, high].
func (t Tensor) Clamp(low, high float64) Tensor { return t.unary(t.kind(), lowered.Clamp, low, high) }

// Detach returns t as a constant, through which no gradient flows.
func (t Tensor) Detach() Tensor { return t.b.apply(part{}, t.kind(), t.shape, fixed(t)...) }

// Add returns t + u. Like Sub, Mul, Div and Greater, it broadcasts u as NumPy does, along one run
// of adjacent axes, and gives a result of t's shape.
func (t Tensor) Add(u Tensor) Tensor { return t.binary(lowered.Add, u) }

// Sub returns t - u.
func (t Tensor) Sub(u Tensor) Tensor { return t.binary(lowered.Sub, u) }

// Mul returns t * u.
func (t Tensor) Mul(u Tensor) Tensor { return t.binary(lowered.Mul, u) }

// Div returns t / u.
func (t Tensor) Div(u Tensor) Tensor { return t.binary(lowered.Div, u) }

// Greater returns 1 where t > u, and 0 elsewhere. It has no gradient.
func (t Tensor) Greater(u Tensor) Tensor { return t.binary(lowered.Greater, u) }

func (t Tensor) binary(operator lowered.Operator, u Tensor) Tensor {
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
	case lowered.Add:
		dt = func(dy, _ Tensor) Tensor { return dy }
		du = func(dy, _ Tensor) Tensor { return gather(dy, Tensor{}, 1) }
	case lowered.Sub:
		dt = func(dy, _ Tensor) Tensor { return dy }
		du = func(dy, _ Tensor) Tensor { return gather(dy, Tensor{}, -1) }
	case lowered.Mul:
		dt = func(dy, _ Tensor) Tensor { return dy.Mul(u) }
		du = func(dy, _ Tensor) Tensor { return gather(dy, t, 1) }
	case lowered.Div:
		dt = func(dy, _ Tensor) Tensor { return dy.Div(u) }
		du = func(dy, y Tensor) Tensor { return gather(dy, y, -1).Div(u) }
	}
	return t.b.apply(lowered.Binary{View: view, Operator: operator}, t.kind(), t.shape, t.with(dt), u.with(du))
}

// broadcastView finds the view of full in which small lacks only Mid.
func broadcastView(full, small []int) (lowered.View, bool) {
	if len(small) > len(full) {
		return lowered.View{}, false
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
		return lowered.View{Outer: 1, Mid: 1, Inner: lowered.Len(full)}, true
	}
	return viewOf(full, from, to), lowered.Len(small[from:to]) == 1
}

// viewOf returns the view whose Mid is the axes [from, to).
func viewOf(shape []int, from, to int) lowered.View {
	return lowered.View{Outer: lowered.Len(shape[:from]), Mid: lowered.Len(shape[from:to]), Inner: lowered.Len(shape[to:])}
}

// Select returns a where t is not zero, and b elsewhere.
func (t Tensor) Select(a, b Tensor) Tensor {
	if !slices.Equal(t.shape, a.shape) || !slices.Equal(t.shape, b.shape) {
		return t.b.failf("cannot select between %v and %v by %v", a.shape, b.shape, t.shape)
	}
	t, a, b = t.cast(lowered.Float32), a.cast(lowered.Float32), b.cast(lowered.Float32)
	return t.b.apply(lowered.Select{N: t.Len()}, lowered.Float32, t.shape,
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
	kernel := lowered.Dropout{N: t.Len(), Block: block, Rate: float32(rate), Stream: t.b.stream(name)}
	return t.b.apply(kernel, t.kind(), t.shape,
		t.with(func(dy, _ Tensor) Tensor { return dy.dropout(name, rate, block) }),
		t.b.Ints(feedDraw, 1).with(nil))
}
