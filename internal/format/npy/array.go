package npy

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/x448/float16"
)

// Array is a whole array. Its accessors give the elements in row-major order.
type Array struct {
	Header
	data []byte // row-major and little-endian
}

// newArray takes over data, which is laid out as h says.
func newArray(h Header, data []byte) *Array {
	if h.bigEndian && h.Kind != Bytes {
		unit := h.Width
		if h.Kind == Unicode {
			unit = 4
		}
		for element := range slices.Chunk(data, unit) {
			slices.Reverse(element)
		}
	}
	if h.fortran && len(h.Shape) > 1 {
		data = toRowMajor(data, h.Shape, h.Width)
	}
	h.bigEndian, h.fortran = false, false
	return &Array{Header: h, data: data}
}

func toRowMajor(data []byte, shape []int, width int) []byte {
	strides := make([]int, len(shape))
	stride := width
	for axis, d := range shape {
		strides[axis] = stride
		stride *= d
	}
	out := make([]byte, len(data))
	index := make([]int, len(shape))
	from := 0
	for to := 0; to < len(out); to += width {
		copy(out[to:to+width], data[from:])
		for axis := len(shape) - 1; axis >= 0; axis-- {
			index[axis]++
			from += strides[axis]
			if index[axis] < shape[axis] {
				break
			}
			index[axis] = 0
			from -= strides[axis] * shape[axis]
		}
	}
	return out
}

// At returns the i-th element as a number. Text is NaN.
func (a *Array) At(i int) float64 {
	b := a.data[i*a.Width:]
	switch {
	case a.IsText():
		return math.NaN()
	case a.Kind == Int:
		return float64(a.signed(i))
	case a.Kind != Float:
		return float64(a.unsigned(i))
	case a.Width == 2:
		return float64(float16.Frombits(binary.LittleEndian.Uint16(b)).Float32())
	case a.Width == 4:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	case a.Width == 8:
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
	return extended(binary.LittleEndian.Uint16(b[8:]), binary.LittleEndian.Uint64(b))
}

func (a *Array) unsigned(i int) uint64 {
	var b [8]byte
	copy(b[:], a.data[i*a.Width:(i+1)*a.Width])
	return binary.LittleEndian.Uint64(b[:])
}

func (a *Array) signed(i int) int64 {
	unused := 64 - 8*a.Width
	return int64(a.unsigned(i)<<unused) >> unused
}

// extended decodes the 80-bit long double of x86, which NumPy calls float128.
func extended(top uint16, mantissa uint64) float64 {
	exponent := int(top & 0x7fff)
	v := math.Ldexp(float64(mantissa), exponent-16383-63)
	if exponent != 0 && mantissa>>63 == 0 || exponent == 0x7fff && mantissa<<1 != 0 {
		v = math.NaN()
	}
	if top>>15 == 1 {
		return -v
	}
	return v
}

// Float64s returns the elements. Text is NaN.
func (a *Array) Float64s() []float64 { return floats[float64](a) }

// Float32s returns the elements, rounded to single precision. Text is NaN.
func (a *Array) Float32s() []float32 { return floats[float32](a) }

func floats[T float32 | float64](a *Array) []T {
	out := make([]T, a.Len())
	switch { // the usual types get loops of their own, which are several times faster
	case a.Kind == Float && a.Width == 4:
		for i := range out {
			out[i] = T(math.Float32frombits(binary.LittleEndian.Uint32(a.data[4*i:])))
		}
	case a.Kind == Float && a.Width == 8:
		for i := range out {
			out[i] = T(math.Float64frombits(binary.LittleEndian.Uint64(a.data[8*i:])))
		}
	default:
		for i := range out {
			out[i] = T(a.At(i))
		}
	}
	return out
}

// Ints returns the elements, which must be whole numbers that fit 32 bits.
func (a *Array) Ints() ([]int32, error) {
	out := make([]int32, a.Len())
	for i := range out {
		v := a.At(i)
		if v != math.Trunc(v) || v < math.MinInt32 || v > math.MaxInt32 {
			return nil, fmt.Errorf("element %d is %s, not a whole number of 32 bits", i, a.text(i))
		}
		out[i] = int32(v)
	}
	return out, nil
}

// Strings returns the elements as text, numbers in their shortest form.
func (a *Array) Strings() []string {
	out := make([]string, a.Len())
	for i := range out {
		out[i] = a.text(i)
	}
	return out
}

func (a *Array) text(i int) string {
	element := a.data[i*a.Width : (i+1)*a.Width]
	switch a.Kind {
	case Bytes:
		return strings.TrimRight(string(element), "\x00")
	case Unicode:
		var s strings.Builder
		for code := range slices.Chunk(element, 4) {
			s.WriteRune(rune(binary.LittleEndian.Uint32(code)))
		}
		return strings.TrimRight(s.String(), "\x00")
	case Int:
		return strconv.FormatInt(a.signed(i), 10)
	case Float:
		return strconv.FormatFloat(a.At(i), 'f', -1, 64)
	}
	return strconv.FormatUint(a.unsigned(i), 10)
}

// Raw returns the bytes of the elements, little-endian, without copying them.
func (a *Array) Raw() []byte { return a.data }
