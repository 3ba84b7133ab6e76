package main

import (
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// x86 emits AVX2 and FMA through avo, or AVX-512 (F and DQ) while vectors are wide. R15 points to the
// arguments, and R14 and K1 are scratch.
type x86 struct {
	ctx  *build.Context
	args string
	pool *constants
	size reg.Spec // of a vector
}

func newX86() *x86 { return &x86{ctx: build.NewContext()} }

func gp(r register) reg.Register {
	return [registerCount]reg.Register{
		reg.RAX, reg.RBX, reg.RCX, reg.RDX, reg.RSI, reg.RDI, reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13,
	}[r]
}

func (x *x86) setWidth(bytes int) {
	x.size = map[int]reg.Spec{narrowBytes: reg.S256, wideBytes: reg.S512}[bytes]
}

func (x *x86) vector(v vector) reg.Register { return reg.Vector.Lookup(reg.Index(v), x.size) }

func (x *x86) begin(name, args string, pool *constants) {
	x.args, x.pool = args, pool
	x.ctx.Function(name)
	x.ctx.Attributes(attr.NOSPLIT)
	x.ctx.SignatureExpr("func(args *struct{})")
	x.ctx.Load(x.ctx.Param("args"), reg.R15)
}

func (x *x86) end() {
	x.ctx.VZEROUPPER()
	x.ctx.RET()
}

func (x *x86) text() (string, error) {
	file, err := x.ctx.Result()
	if err != nil {
		return "", err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return "", err
	}
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	_, functions, _ := strings.Cut(string(text), "#include \"textflag.h\"\n\n")
	return functions, err
}

// argument addresses a field by the name that go_asm.h gives to its offset.
func (x *x86) argument(field string, offset int) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: x.args + "_" + field}, Base: reg.R15, Disp: offset}
}

func (x *x86) memory(a address) operand.Mem {
	base, times := gp(a.base), a.times
	if times == 3 || times == 5 { // not a scale that x86 has
		x.ctx.LEAQ(operand.Mem{Base: base, Index: gp(a.stride), Scale: uint8(times - 1)}, reg.R14)
		base, times = reg.R14, 1
	}
	if times == 0 {
		return operand.Mem{Base: base, Disp: a.offset}
	}
	return operand.Mem{Base: base, Index: gp(a.stride), Scale: uint8(times), Disp: a.offset}
}

func (x *x86) loadField(dst register, field string, index int) {
	x.ctx.MOVQ(x.argument(field, 8*index), gp(dst))
}

func (x *x86) addField(dst register, field string)   { x.ctx.ADDQ(x.argument(field, 0), gp(dst)) }
func (x *x86) storeField(src register, field string) { x.ctx.MOVQ(gp(src), x.argument(field, 0)) }
func (x *x86) copyRegister(dst, src register)        { x.ctx.MOVQ(gp(src), gp(dst)) }
func (x *x86) retreat(dst, by register)              { x.ctx.SUBQ(gp(by), gp(dst)) }
func (x *x86) addBytes(dst register, n int)          { x.ctx.ADDQ(operand.I32(n), gp(dst)) }
func (x *x86) label(name string)                     { x.ctx.Label(name) }

func (x *x86) advance(dst, by register, times int) {
	if times == 1 { // more of Intel's ports add than compute an address
		x.ctx.ADDQ(gp(by), gp(dst))
		return
	}
	x.ctx.LEAQ(x.memory(address{base: dst, stride: by, times: times}), gp(dst))
}

func (x *x86) jumpIfBelow(r register, n int, label string) {
	x.ctx.CMPQ(gp(r), operand.I32(n))
	x.ctx.JLT(operand.LabelRef(label))
}

func (x *x86) jumpIfAtLeast(r register, n int, label string) {
	x.ctx.CMPQ(gp(r), operand.I32(n))
	x.ctx.JGE(operand.LabelRef(label))
}

func (x *x86) grantWish(offset register, done string) {
	x.ctx.CMPQ(gp(offset), x.argument("wished", 0))
	x.ctx.JGE(operand.LabelRef(done))
	x.ctx.MOVQ(x.argument("wishes", 0).Idx(gp(offset), 1), reg.R14)
	x.ctx.PREFETCHT1(operand.Mem{Base: reg.R14})
	x.ctx.PREFETCHT1(operand.Mem{Base: reg.R14, Disp: 64})
	x.addBytes(offset, 8)
}

func (x *x86) prefetch(from address)          { x.ctx.PREFETCHT0(x.memory(from)) }
func (x *x86) load(dst vector, from address)  { x.ctx.VMOVUPS(x.memory(from), x.vector(dst)) }
func (x *x86) store(src vector, to address)   { x.ctx.VMOVUPS(x.vector(src), x.memory(to)) }
func (x *x86) splat(dst vector, from address) { x.ctx.VBROADCASTSS(x.memory(from), x.vector(dst)) }
func (x *x86) zero(dst vector)                { x.ctx.VXORPS(x.vector(dst), x.vector(dst), x.vector(dst)) }

func (x *x86) loadHalf(dst vector, half int, from address) {
	if half == 0 {
		x.ctx.VMOVUPS(x.memory(from), reg.Vector.Lookup(reg.Index(dst), reg.S128))
	} else {
		x.ctx.VINSERTF128(operand.U8(1), x.memory(from), x.vector(dst), x.vector(dst))
	}
}

func (x *x86) splatField(dst vector, field string, index int) {
	x.ctx.VBROADCASTSS(x.argument(field, 4*index), x.vector(dst))
}

func (x *x86) splatConstant(dst vector, value float32) {
	x.ctx.VBROADCASTSS(operand.NewDataAddr(operand.NewStaticSymbol(x.pool.symbol), x.pool.offset(value)), x.vector(dst))
}

func (x *x86) apply(op operation, dstVector, aVector, bVector vector) {
	const quietEqual, quietGreater = 0x00, 0x1e
	dst, a, b := x.vector(dstVector), x.vector(aVector), x.vector(bVector)
	switch op {
	case add:
		x.ctx.VADDPS(b, a, dst)
	case sub:
		x.ctx.VSUBPS(b, a, dst)
	case mul:
		x.ctx.VMULPS(b, a, dst)
	case div:
		x.ctx.VDIVPS(b, a, dst)
	case addMul:
		x.ctx.VFMADD231PS(b, a, dst)
	case subMul:
		x.ctx.VFNMADD231PS(b, a, dst)
	case horner:
		x.ctx.VFMADD213PS(b, a, dst)
	case atLeast: // given a NaN, these two return the operand that Go's syntax puts first
		x.ctx.VMAXPS(a, b, dst)
	case atMost:
		x.ctx.VMINPS(a, b, dst)
	case greater:
		x.compare(quietGreater, dst, a, b)
	case equal:
		x.compare(quietEqual, dst, a, b)
	case and:
		x.ctx.VANDPS(b, a, dst)
	case or:
		x.ctx.VORPS(b, a, dst)
	case root:
		x.ctx.VSQRTPS(a, dst)
	case power:
		x.ctx.VPSLLD(operand.U8(23), a, dst)
	case zipLow:
		x.ctx.VUNPCKLPS(b, a, dst)
	case zipHigh:
		x.ctx.VUNPCKHPS(b, a, dst)
	case move:
		x.ctx.VMOVAPS(a, dst)
	}
}

// compare sets the lanes of dst to all ones or zero. AVX-512 can only compare into a mask register.
func (x *x86) compare(predicate operand.U8, dst, a, b reg.Register) {
	if x.size == reg.S256 {
		x.ctx.VCMPPS(predicate, b, a, dst)
		return
	}
	x.ctx.VCMPPS(predicate, b, a, reg.K1)
	x.ctx.VPMOVM2D(reg.K1, dst)
}
