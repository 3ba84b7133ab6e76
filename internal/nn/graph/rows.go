package graph

import (
	"slices"

	"handoff/internal/nn/lowered"
)

func (t Tensor) sum(view lowered.View, weights Tensor, scale float64, shape []int) Tensor {
	spread := func(dy, _ Tensor) Tensor {
		return t.b.apply(lowered.Broadcast{View: view, Scale: float32(scale)}, t.kind(), t.shape, fixed(dy)...)
	}
	if weights.node != nil {
		spread = nil // a weighted sum is only ever itself a gradient
	}
	return t.b.apply(lowered.Sum{View: view, Scale: float32(scale)}, lowered.Float32, shape, t.with(spread), weights.with(nil))
}

// along returns the view whose Mid is one axis, and t's shape with that axis reduced to 1.
func (t Tensor) along(axis int) (lowered.View, []int) {
	if axis < 0 {
		axis += len(t.shape)
	}
	if axis < 0 || axis >= len(t.shape) {
		t.b.failf("the shape %v has no axis %d", t.shape, axis)
		return lowered.View{}, nil
	}
	shape := t.Shape()
	shape[axis] = 1
	return viewOf(t.shape, axis, axis+1), shape
}

// Sum sums along an axis, which stays with size 1; -1 is the last.
func (t Tensor) Sum(axis int) Tensor {
	view, shape := t.along(axis)
	return t.sum(view, Tensor{}, 1, shape)
}

// Mean averages along an axis, which stays with size 1.
func (t Tensor) Mean(axis int) Tensor {
	view, shape := t.along(axis)
	return t.sum(view, Tensor{}, 1/float64(view.Mid), shape)
}

// MeanAll returns the mean of all elements.
func (t Tensor) MeanAll() Tensor { return t.Reshape(-1).Mean(0) }

// Max takes the maximum along an axis, which stays with size 1.
func (t Tensor) Max(axis int) Tensor {
	view, shape := t.along(axis)
	return t.b.apply(lowered.Max{View: view}, lowered.Float32, shape, t.with(func(dy, _ Tensor) Tensor {
		return t.b.apply(lowered.MaxGrad{View: view}, t.kind(), t.shape, fixed(dy, t)...)
	}))
}

// Rank returns each element's place along an axis, with 0 for the largest and ties going to the
// earlier. It has no gradient.
func (t Tensor) Rank(axis int) Tensor {
	view, _ := t.along(axis)
	return t.b.apply(lowered.Rank{View: view}, lowered.Float32, t.shape, fixed(t.cast(lowered.Float32))...)
}

// LogSoftmax normalises the last axis.
func (t Tensor) LogSoftmax() Tensor {
	kernel := lowered.LogSoftmax{Rows: t.rows(), K: t.Dim(-1)}
	return t.b.apply(kernel, lowered.Float32, t.shape, t.cast(lowered.Float32).with(func(dy, y Tensor) Tensor {
		return t.b.apply(lowered.LogSoftmaxGrad(kernel), lowered.Float32, t.shape, fixed(dy, y)...)
	}))
}

// LogSumExp returns log(sum(e^t)) over the last axis, which stays with size 1, without overflow.
func (t Tensor) LogSumExp() Tensor {
	largest := t.Max(-1).Detach()
	return t.Sub(largest).Exp().Sum(-1).Log().Add(largest)
}

// Gather picks from each row the element that index names, or 0 if that is out of range. The last
// axis stays, with size 1.
func (t Tensor) Gather(index Tensor) Tensor {
	if index.kind() != lowered.Int32 || index.Len() != t.rows() {
		return t.b.failf("gathering from %v needs %d integers, not %v", t.shape, t.rows(), index.shape)
	}
	kernel := lowered.Gather{Rows: t.rows(), K: t.Dim(-1)}
	return t.b.apply(kernel, lowered.Float32, t.leading(1),
		t.cast(lowered.Float32).with(func(dy, _ Tensor) Tensor { return dy.scatter(index, kernel.K) }),
		index.with(nil))
}

// OneHot turns integers into rows of k floats, which are all 0 for an integer out of range.
func (t Tensor) OneHot(k int) Tensor {
	if t.kind() != lowered.Int32 || k < 1 {
		return t.b.failf("one-hot rows need integers, and at least one column")
	}
	return t.b.Full(1, t.Len()).scatter(t, k)
}

func (t Tensor) scatter(index Tensor, k int) Tensor {
	return t.b.apply(lowered.Scatter{Rows: t.Len(), K: k}, lowered.Float32, []int{t.Len(), k}, fixed(t, index)...)
}

// Concat joins t and u along the last axis.
func (t Tensor) Concat(u Tensor) Tensor {
	if !slices.Equal(t.leading(), u.leading()) {
		return t.b.failf("cannot join %v and %v", t.shape, u.shape)
	}
	a, b := t.Dim(-1), u.Dim(-1)
	return t.b.apply(lowered.Concat{Rows: t.rows(), A: a, B: b}, t.kind(), t.leading(a+b),
		t.with(func(dy, _ Tensor) Tensor { return dy.Slice(0, a) }),
		u.cast(t.kind()).with(func(dy, _ Tensor) Tensor { return dy.Slice(a, a+b) }))
}

// Slice returns the part [from, to) of the last axis.
func (t Tensor) Slice(from, to int) Tensor {
	k := t.Dim(-1)
	if from < 0 || from >= to || to > k {
		return t.b.failf("cannot take [%d, %d) of %v", from, to, t.shape)
	}
	zeros := func(n int) Tensor { return t.b.Full(0, t.leading(n)...).cast(t.kind()) }
	kernel := lowered.Slice{Rows: t.rows(), K: k, From: from, To: to}
	return t.b.apply(kernel, t.kind(), t.leading(to-from), t.with(func(dy, _ Tensor) Tensor {
		if from > 0 {
			dy = zeros(from).Concat(dy)
		}
		if to < k {
			dy = dy.Concat(zeros(k - to))
		}
		return dy
	}))
}
