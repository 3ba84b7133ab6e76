//go:build !linux

package cpu

// yield reports that a thread cannot offer its core here, and so has to sleep.
func yield() bool { return false }
