package kernel

import "golang.org/x/sys/cpu"

// flushBits are MXCSR's flush-to-zero and denormals-are-zero.
const flushBits = 1<<15 | 1<<6

// Supported lists the sets that this processor can run, fastest first.
func Supported() []Set {
	switch x := &cpu.X86; {
	case !x.HasAVX2 || !x.HasFMA:
		return []Set{Portable}
	case x.HasAVX512F && x.HasAVX512DQ:
		return []Set{AVX512, AVX2, Portable}
	}
	return []Set{AVX2, Portable}
}
