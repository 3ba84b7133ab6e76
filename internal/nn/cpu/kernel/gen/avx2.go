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

// avx2 emits AVX2 and FMA through avo. R15 points to the arguments, and R14 is scratch.
type avx2 struct {
	ctx  *build.Context
	args string
	pool *constants
}

func newAVX2() *avx2 { return &avx2{ctx: build.NewContext()} }

func gp(r register) reg.Register {
	return [registerCount]reg.Register{
		reg.RAX, reg.RBX, reg.RCX, reg.RDX, reg.RSI, reg.RDI, reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13,
	}[r]
}

func ymm(v vector) reg.Register {
	return reg.Vector.Lookup(reg.Index(v), reg.S256)
}

func (x *avx2) begin(name, args string, pool *constants) {
	x.args, x.pool = args, pool
	x.ctx.Function(name)
	x.ctx.Attributes(attr.NOSPLIT)
	x.ctx.SignatureExpr("func(args *struct{})")
	x.ctx.Load(x.ctx.Param("args"), reg.R15)
}

func (x *avx2) end() {
	x.ctx.VZEROUPPER()
	x.ctx.RET()
}

func (x *avx2) text() (string, error) {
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
func (x *avx2) argument(field string, offset int) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: x.args + "_" + field}, Base: reg.R15, Disp: offset}
}

func (x *avx2) memory(a address) operand.Mem {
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

func (x *avx2) loadField(dst register, field string, index int) {
	x.ctx.MOVQ(x.argument(field, 8*index), gp(dst))
}

func (x *avx2) addField(dst register, field string)   { x.ctx.ADDQ(x.argument(field, 0), gp(dst)) }
func (x *avx2) storeField(src register, field string) { x.ctx.MOVQ(gp(src), x.argument(field, 0)) }
func (x *avx2) copyRegister(dst, src register)        { x.ctx.MOVQ(gp(src), gp(dst)) }
func (x *avx2) retreat(dst, by register)              { x.ctx.SUBQ(gp(by), gp(dst)) }
func (x *avx2) addBytes(dst register, n int)          { x.ctx.ADDQ(operand.I32(n), gp(dst)) }
func (x *avx2) label(name string)                     { x.ctx.Label(name) }

func (x *avx2) advance(dst, by register, times int) {
	x.ctx.LEAQ(x.memory(address{base: dst, stride: by, times: times}), gp(dst))
}

func (x *avx2) jumpIfBelow(r register, n int, label string) {
	x.ctx.CMPQ(gp(r), operand.I32(n))
	x.ctx.JLT(operand.LabelRef(label))
}

func (x *avx2) jumpIfAtLeast(r register, n int, label string) {
	x.ctx.CMPQ(gp(r), operand.I32(n))
	x.ctx.JGE(operand.LabelRef(label))
}

func (x *avx2) grantWish(offset register, done string) {
	x.ctx.CMPQ(gp(offset), x.argument("wished", 0))
	x.ctx.JGE(operand.LabelRef(done))
	x.ctx.MOVQ(x.argument("wishes", 0).Idx(gp(offset), 1), reg.R14)
	x.ctx.PREFETCHT1(operand.Mem{Base: reg.R14})
	x.ctx.PREFETCHT1(operand.Mem{Base: reg.R14, Disp: 64})
	x.addBytes(offset, 8)
}

func (x *avx2) prefetch(from address)          { x.ctx.PREFETCHT0(x.memory(from)) }
func (x *avx2) load(dst vector, from address)  { x.ctx.VMOVUPS(x.memory(from), ymm(dst)) }
func (x *avx2) store(src vector, to address)   { x.ctx.VMOVUPS(ymm(src), x.memory(to)) }
func (x *avx2) splat(dst vector, from address) { x.ctx.VBROADCASTSS(x.memory(from), ymm(dst)) }
func (x *avx2) zero(dst vector)                { x.ctx.VXORPS(ymm(dst), ymm(dst), ymm(dst)) }

func (x *avx2) loadHalf(dst vector, half int, from address) {
	if half == 0 {
		x.ctx.VMOVUPS(x.memory(from), reg.Vector.Lookup(reg.Index(dst), reg.S128))
	} else {
		x.ctx.VINSERTF128(operand.U8(1), x.memory(from), ymm(dst), ymm(dst))
	}
}

func (x *avx2) splatField(dst vector, field string, index int) {
	x.ctx.VBROADCASTSS(x.argument(field, 4*index), ymm(dst))
}

func (x *avx2) splatConstant(dst vector, value float32) {
	x.ctx.VBROADCASTSS(operand.NewDataAddr(operand.NewStaticSymbol(x.pool.symbol), x.pool.offset(value)), ymm(dst))
}

func (x *avx2) apply(op operation, dstVector, aVector, bVector vector) {
	const quietEqual, quietGreater = 0x00, 0x1e
	dst, a, b := ymm(dstVector), ymm(aVector), ymm(bVector)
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
		x.ctx.VCMPPS(operand.U8(quietGreater), b, a, dst)
	case equal:
		x.ctx.VCMPPS(operand.U8(quietEqual), b, a, dst)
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
