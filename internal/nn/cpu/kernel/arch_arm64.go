package kernel

// flushBits is FPCR's flush-to-zero.
const flushBits = 1 << 24

var wide routines

// Supported lists the sets that this processor can run, fastest first.
func Supported() []Set { return []Set{NEON, Portable} }
