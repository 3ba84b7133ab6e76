package main

import (
	"fmt"
	"strings"
)

// neon emits arm64 assembly, which avo does not know. Vector v is the registers 2v and 2v+1, or
// 2v alone while it holds one number in every lane. R15 points to the arguments, and R14 is scratch.
type neon struct {
	out     strings.Builder
	args    string
	pool    *constants
	uniform [narrowVectors]bool
}

func (n *neon) line(format string, args ...any) { fmt.Fprintf(&n.out, "\t"+format+"\n", args...) }

func (n *neon) begin(name, args string, pool *constants) {
	n.args, n.pool = args, pool
	fmt.Fprintf(&n.out, "TEXT ·%s(SB), NOSPLIT, $0-8\n", name)
	n.line("MOVD args+0(FP), R15")
}

func (*neon) setWidth(int)            {}
func (n *neon) end()                  { n.line("RET\n") }
func (n *neon) text() (string, error) { return strings.TrimSuffix(n.out.String(), "\n"), nil }

func (n *neon) loadField(dst register, field string, index int) {
	n.line("MOVD (%s_%s+%d)(R15), R%d", n.args, field, 8*index, dst)
}

func (n *neon) addField(dst register, field string) {
	n.line("MOVD %s_%s(R15), R14", n.args, field)
	n.line("ADD R14, R%d", dst)
}

func (n *neon) storeField(src register, field string) {
	n.line("MOVD R%d, %s_%s(R15)", src, n.args, field)
}
func (n *neon) copyRegister(dst, src register) { n.line("MOVD R%d, R%d", src, dst) }
func (n *neon) retreat(dst, by register)       { n.line("SUB R%d, R%d", by, dst) }
func (n *neon) addBytes(dst register, by int)  { n.line("ADD $%d, R%d", by, dst) }
func (n *neon) label(name string)              { fmt.Fprintf(&n.out, "%s:\n", name) }

// advance adds a shifted stride for each bit of times.
func (n *neon) advance(dst, by register, times int) { n.sum(dst, dst, by, times) }

// sum returns a register that holds base + times*stride: dst, or base if times is zero.
func (n *neon) sum(dst, base, stride register, times int) register {
	for shift := 0; times>>shift != 0; shift++ {
		if times>>shift&1 == 1 {
			n.line("ADD R%d<<%d, R%d, R%d", stride, shift, base, dst)
			base = dst
		}
	}
	return base
}

const neonScratch register = 14

func (n *neon) jumpIfBelow(r register, limit int, label string) {
	n.line("CMP $%d, R%d", limit, r)
	n.line("BLT %s", label)
}

func (n *neon) jumpIfAtLeast(r register, limit int, label string) {
	n.line("CMP $%d, R%d", limit, r)
	n.line("BGE %s", label)
}

func (n *neon) grantWish(offset register, done string) {
	n.loadField(neonScratch, "wished", 0)
	n.line("CMP R14, R%d", offset)
	n.line("BGE %s", done)
	n.line("ADD R%d, R15, R14", offset)
	n.line("MOVD %s_wishes(R14), R14", n.args)
	n.line("PRFM (R14), PLDL2KEEP")
	n.line("PRFM 64(R14), PLDL2KEEP")
	n.addBytes(offset, 8)
}

// half returns the register that holds the first or the second four lanes of v.
func (n *neon) half(v vector, which int) int {
	if n.uniform[v] {
		return 2 * int(v)
	}
	return 2*int(v) + which
}

func (n *neon) prefetch(from address) {
	n.line("PRFM %d(R%d), PLDL1KEEP", from.offset, n.sum(neonScratch, from.base, from.stride, from.times))
}

func (n *neon) load(dst vector, from address) {
	n.uniform[dst] = false
	base := n.sum(neonScratch, from.base, from.stride, from.times)
	n.line("FLDPQ %d(R%d), (F%d, F%d)", from.offset, base, n.half(dst, 0), n.half(dst, 1))
}

func (n *neon) loadHalf(dst vector, half int, from address) {
	n.uniform[dst] = false
	n.line("FMOVQ %d(R%d), F%d", from.offset, n.sum(neonScratch, from.base, from.stride, from.times), n.half(dst, half))
}

func (n *neon) store(src vector, to address) {
	base := n.sum(neonScratch, to.base, to.stride, to.times)
	n.line("FSTPQ (F%d, F%d), %d(R%d)", n.half(src, 0), n.half(src, 1), to.offset, base)
}

func (n *neon) splat(dst vector, from address) {
	base := n.sum(neonScratch, from.base, from.stride, from.times)
	if from.offset != 0 {
		n.line("ADD $%d, R%d, R14", from.offset, base)
		base = neonScratch
	}
	n.uniform[dst] = true
	n.line("VLD1R (R%d), [V%d.S4]", base, n.half(dst, 0))
}

func (n *neon) splatField(dst vector, field string, index int) {
	n.line("ADD $(%s_%s+%d), R15, R14", n.args, field, 4*index)
	n.splat(dst, address{base: neonScratch})
}

func (n *neon) splatConstant(dst vector, value float32) {
	n.line("MOVD $%s<>+%d(SB), R14", n.pool.symbol, n.pool.offset(value))
	n.splat(dst, address{base: neonScratch})
}

func (n *neon) zero(dst vector) {
	n.uniform[dst] = false
	for which := range 2 {
		n.line("VEOR V%[1]d.B16, V%[1]d.B16, V%[1]d.B16", n.half(dst, which))
	}
}

// neonEncoding returns an instruction on four floats, with its register fields zero. Go's
// assembler has no names for most of them.
func neonEncoding(op operation) (name string, word uint32) {
	encoding := map[operation]struct {
		name string
		word uint32
	}{
		add: {"fadd", 0x4e20d400}, sub: {"fsub", 0x4ea0d400}, mul: {"fmul", 0x6e20dc00}, div: {"fdiv", 0x6e20fc00},
		addMul: {"fmla", 0x4e20cc00}, subMul: {"fmls", 0x4ea0cc00},
		atLeast: {"fmax", 0x4e20f400}, atMost: {"fmin", 0x4ea0f400},
		greater: {"fcmgt", 0x6ea0e400}, equal: {"fcmeq", 0x4e20e400},
		and: {"and", 0x4e201c00}, or: {"orr", 0x4ea01c00}, root: {"fsqrt", 0x6ea1f800},
		zipLow: {"zip1", 0x4e803800}, zipHigh: {"zip2", 0x4e807800},
	}[op]
	return encoding.name, encoding.word
}

func (n *neon) apply(op operation, dst, a, b vector) {
	if op == horner { // NEON can only add a product to its destination
		n.apply(mul, dst, dst, a)
		n.apply(add, dst, dst, b)
		return
	}
	if n.uniform[dst] && (op == addMul || op == subMul) {
		panic("a splat is only ever read")
	}
	for _, which := range []int{1, 0} { // the first half of a uniform operand is overwritten last
		rd, rn, rm := 2*int(dst)+which, n.half(a, which), n.half(b, which)
		name, word := neonEncoding(op)
		switch op {
		case move:
			n.line("VMOV V%d.B16, V%d.B16", rn, rd)
		case power:
			n.line("VSHL $23, V%d.S4, V%d.S4", rn, rd)
		case root:
			n.line("WORD $%#x // %s v%d, v%d", word|uint32(rn<<5|rd), name, rd, rn)
		default:
			n.line("WORD $%#x // %s v%d, v%d, v%d", word|uint32(rm<<16|rn<<5|rd), name, rd, rn, rm)
		}
	}
	n.uniform[dst] = false
}
