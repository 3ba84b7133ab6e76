package kernel

// flushBits is FPCR's flush-to-zero.
const flushBits = 1 << 24

// Assembly names the instruction set that the kernels use on this processor, or is empty.
func Assembly() string { return "neon" }
