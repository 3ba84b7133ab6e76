//go:build !amd64 && !arm64

package kernel

const flushBits = 0

var (
	productRoutines   []func(*productArgs)
	rowRoutines       []func(*rowArgs)
	transposeRoutines []func(*transposeArgs)
	winogradRoutines  []func(*winogradArgs)
)

// Assembly names the instruction set that the kernels use on this processor, or is empty.
func Assembly() string { return "" }

// Pause tells the processor that the thread is spinning.
func Pause() {}

func floatMode() uint32   { return 0 }
func setFloatMode(uint32) {}
