// Package cudnn runs convolutions through the graph API of cuDNN 9, loaded at run time.
package cudnn

import (
	"fmt"

	"handoff/internal/nn/lowered"
)

// Direction says which of a convolution's three tensors is computed from the other two.
type Direction int

// The directions, with their operands in the order that Operands gives.
const (
	Forward     Direction = iota // x, w -> y
	GradData                     // dy, w -> dx
	GradWeights                  // dy, x -> dw
)

func (d Direction) String() string { return [...]string{"forward", "grad-data", "grad-weights"}[d] }

// Problem is one direction of a convolution. Its tensors are dense, channels-last and of one type.
type Problem struct {
	lowered.ConvShape
	Direction Direction
	BF16      bool
}

// Precision returns "bf16" or "fp32".
func (p Problem) Precision() string {
	if p.BF16 {
		return "bf16"
	}
	return "fp32"
}

// String identifies the problem. Checkpoints store it.
func (p Problem) String() string {
	return fmt.Sprintf("%s %s %dx%dx%dx%d filters=%d size=%dx%d stride=%dx%d pad=%dx%d groups=%d", p.Direction, p.Precision(),
		p.N, p.H, p.W, p.C, p.Filters, p.KH, p.KW, p.StrideH, p.StrideW, p.PadH, p.PadW, p.Groups)
}

// Operands returns the shapes of the two inputs and the output, each outermost first.
func (p Problem) Operands() [3][]int {
	x := []int{p.N, p.H, p.W, p.C}
	w := []int{p.Filters, p.KH, p.KW, p.C / p.Groups}
	y := []int{p.N, p.OutH(), p.OutW(), p.Filters}
	return [...][3][]int{Forward: {x, w, y}, GradData: {y, w, x}, GradWeights: {y, x, w}}[p.Direction]
}

// Engine names one of cuDNN's ways to solve a problem. It holds for one version of cuDNN.
type Engine struct {
	Index int64      `json:"index"`
	Knobs [][2]int64 `json:"knobs,omitempty"` // pairs of a knob's type and its value
}

func (e Engine) String() string { return fmt.Sprintf("engine %d %v", e.Index, e.Knobs) }
