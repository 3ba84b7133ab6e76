package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const (
	narrowBytes   = 32 // a vector of AVX2, or a pair of NEON's
	wideBytes     = 64 // a vector of AVX-512
	lineBytes     = 64 // of the cache, and of a row of a panel
	narrowVectors = 16
	wideVectors   = 32
	registerCount = 12
)

// register is a general register, which holds a pointer, a stride in bytes or a count.
type register int

// vector is a register of 8 or 16 floats. One that was filled by splat or constant is only ever read.
type vector int

// address is base + times*stride + offset, with times at most 5.
type address struct {
	base, stride  register
	times, offset int
}

// operation is dst = f(a, b), lane by lane.
type operation int

const (
	add     operation = iota
	sub               // a - b
	mul               // a * b
	div               // a / b
	addMul            // dst + a*b
	subMul            // dst - a*b
	horner            // dst*a + b
	atLeast           // max(a, b), and NaN if a is NaN
	atMost            // min(a, b), and NaN if a is NaN
	greater           // all ones where a > b
	equal             // all ones where a = b
	and               // bitwise
	or                // bitwise
	root              // the square root of a
	power             // the low bits of a moved into the exponent
	zipLow            // a0 b0 a1 b1, in each half
	zipHigh           // a2 b2 a3 b3, in each half
	move              // a
)

// isa emits the abstract machine's instructions for one architecture. A field is one of the
// routine's argument struct.
type isa interface {
	begin(name, args string, pool *constants)
	end()
	text() (string, error)
	// setWidth chooses how many bytes of each vector the instructions from here on work on.
	setWidth(bytes int)

	loadField(dst register, field string, index int)
	addField(dst register, field string)
	storeField(src register, field string)
	copyRegister(dst, src register)
	advance(dst register, by register, times int)
	retreat(dst, by register)
	addBytes(dst register, n int)
	label(name string)
	jumpIfBelow(r register, n int, label string)
	jumpIfAtLeast(r register, n int, label string)
	// grantWish prefetches two cache lines at the address that lies at an offset in the field
	// wishes, and moves the offset on. It jumps to done instead once that has reached the field wished.
	grantWish(offset register, done string)

	prefetch(from address)
	load(dst vector, from address)
	loadHalf(dst vector, half int, from address) // the first half first
	store(src vector, to address)
	splat(dst vector, from address)
	splatField(dst vector, field string, index int)
	splatConstant(dst vector, value float32)
	zero(dst vector)
	apply(op operation, dst, a, b vector)
}

// builder adds register allocation and loops to an isa.
type builder struct {
	isa
	widest    int // bytes in the machine's vectors
	width     int // bytes of them in use
	registers int
	busy      []bool
	labels    int
}

func newBuilder(target isa, widest int) *builder {
	b := &builder{isa: target, widest: widest, busy: make([]bool, narrowVectors)}
	if widest == wideBytes {
		b.busy = make([]bool, wideVectors)
	}
	b.use(widest)
	return b
}

func (b *builder) use(width int) {
	b.width = width
	b.setWidth(width)
}

// along runs body along a run of bytes, a vector at a time. A wide machine ends with a narrow
// vector where half of its own is left.
func (b *builder) along(left register, body func()) {
	for width := b.widest; width >= narrowBytes; width /= 2 {
		b.use(width)
		b.repeat(left, width, body)
	}
	b.use(b.widest)
}

func (b *builder) register() register {
	if b.registers == registerCount {
		panic("out of general registers")
	}
	b.registers++
	return register(b.registers - 1)
}

// field returns a new register that holds a field.
func (b *builder) field(name string) register {
	r := b.register()
	b.loadField(r, name, 0)
	return r
}

func (b *builder) vector() vector {
	free := slices.Index(b.busy, false)
	if free < 0 {
		panic("out of vector registers")
	}
	b.busy[free] = true
	return vector(free)
}

func (b *builder) release(vectors ...vector) {
	for _, v := range vectors {
		b.busy[v] = false
	}
}

func (b *builder) loaded(from address) vector {
	v := b.vector()
	b.load(v, from)
	return v
}

func (b *builder) constant(value float64) vector {
	v := b.vector()
	b.splatConstant(v, float32(value))
	return v
}

func (b *builder) newLabel(stem string) string {
	b.labels++
	return fmt.Sprint(stem, b.labels)
}

// repeat runs body, and takes step from count, for as long as count is at least step.
func (b *builder) repeat(count register, step int, body func()) {
	top, done := b.newLabel("loop"), b.newLabel("done")
	b.jumpIfBelow(count, step, done)
	b.label(top)
	body()
	b.addBytes(count, -step)
	b.jumpIfAtLeast(count, step, top)
	b.label(done)
}

// unless runs body if flag is zero.
func (b *builder) unless(flag register, body func()) {
	skip := b.newLabel("skip")
	b.jumpIfAtLeast(flag, 1, skip)
	body()
	b.label(skip)
}

// constants is a file's table of float constants.
type constants struct {
	symbol string
	values []float32
}

// offset returns the place of value in the table, in bytes.
func (c *constants) offset(value float32) int {
	if !slices.Contains(c.values, value) {
		c.values = append(c.values, value)
	}
	return 4 * slices.Index(c.values, value)
}

func (c *constants) text() string {
	if len(c.values) == 0 {
		return ""
	}
	var out strings.Builder
	for i, v := range c.values {
		fmt.Fprintf(&out, "\nDATA %s<>+%d(SB)/4, $%#08x // %v", c.symbol, 4*i, math.Float32bits(v), v)
	}
	fmt.Fprintf(&out, "\nGLOBL %s<>(SB), RODATA|NOPTR, $%d\n", c.symbol, 4*len(c.values))
	return out.String()
}
