//go:build amd64 || arm64

package kernel

// Pause tells the processor that the thread is spinning.
func Pause()

func floatMode() uint32
func setFloatMode(mode uint32)
