package kernel

import "runtime"

// Mode is a thread's floating-point mode.
type Mode uint32

// FlushDenormals locks the goroutine to its thread, and makes that treat denormal numbers as zero:
// some processors take a hundred times longer over them. It returns the earlier mode.
func FlushDenormals() Mode {
	runtime.LockOSThread()
	earlier := floatMode()
	setFloatMode(earlier | flushBits)
	return Mode(earlier)
}

// Restore undoes the FlushDenormals that returned m.
func (m Mode) Restore() {
	setFloatMode(uint32(m))
	runtime.UnlockOSThread()
}
