//go:build !amd64 && !arm64

package kernel

const flushBits = 0

var narrow, wide routines

// Supported lists the sets that this processor can run, fastest first.
func Supported() []Set { return []Set{Portable} }

// Pause tells the processor that the thread is spinning.
func Pause() {}

func floatMode() uint32   { return 0 }
func setFloatMode(uint32) {}
