package kernel

import "golang.org/x/sys/cpu"

// flushBits are MXCSR's flush-to-zero and denormals-are-zero.
const flushBits = 1<<15 | 1<<6

// Assembly names the instruction set that the kernels use on this processor, or is empty.
func Assembly() string {
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		return "avx2"
	}
	return ""
}
