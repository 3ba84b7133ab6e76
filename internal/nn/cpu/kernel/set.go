package kernel

// Set names the kernels for one instruction set. AVX512 and AVX2 give the same bits, and the others
// round differently.
type Set string

// The sets.
const (
	AVX512   Set = "avx512"
	AVX2     Set = "avx2"
	NEON     Set = "neon"
	Portable Set = "portable" // written in Go
)

// Sets lists the sets of all processors.
func Sets() []Set { return []Set{AVX512, AVX2, NEON, Portable} }
