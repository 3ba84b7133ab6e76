package graph

import (
	"math"

	"handoff/internal/nn/lowered"
)

// clip scales gradients by one factor, so that their joint Euclidean norm is at most limit, as PyTorch's
// clip_grad_norm_ does. A limit of 0 leaves them alone.
func (b *Builder) clip(grads []Tensor, limit float64) []Tensor {
	if limit == 0 || len(grads) == 0 {
		return grads
	}
	const eps = 1e-6
	squares := grads[0].sumOfSquares()
	for _, g := range grads[1:] {
		squares = squares.Add(g.sumOfSquares())
	}
	factor := b.Full(limit, 1).Div(squares.power(0.5).Affine(1, eps)).Clamp(0, 1)
	clipped := make([]Tensor, len(grads))
	for i, g := range grads {
		clipped[i] = g.Mul(factor)
	}
	return clipped
}

// sumOfSquares sums a matrix row by row first, which gives a device's threads something to share.
func (t Tensor) sumOfSquares() Tensor {
	if len(t.shape) == 1 {
		return t.sum(lowered.View{Outer: 1, Mid: t.Len(), Inner: 1}, t, 1, []int{1})
	}
	return t.sum(lowered.View{Outer: t.Dim(0), Mid: t.Len() / t.Dim(0), Inner: 1}, t, 1, t.shape[:1]).Sum(0)
}

// power raises numbers that are not negative. It counts those near 0 as the least that has a logarithm.
func (t Tensor) power(exponent float64) Tensor {
	return t.Clamp(1e-30, math.MaxFloat32).Log().Scale(exponent).Exp()
}
