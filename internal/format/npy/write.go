package npy

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// Element is a type that can be written.
type Element interface {
	uint8 | int32 | int64 | float32 | float64
}

// Encode returns the .npy file of a row-major array. It panics if values does not fill shape.
func Encode[T Element](shape []int, values []T) []byte {
	return appendValues(header(shape, values), values)
}

// Write writes what Encode returns, without a second copy of the values in memory.
func Write[T Element](w io.Writer, shape []int, values []T) error {
	data := header(shape, values)
	_, err := w.Write(data)
	for part := range slices.Chunk(values, 1<<14) {
		if data = appendValues(data[:0], part); err == nil {
			_, err = w.Write(data)
		}
	}
	return err
}

func header[T Element](shape []int, values []T) []byte {
	if (Header{Shape: shape}).Len() != len(values) {
		panic(fmt.Sprintf("npy: %d values do not fill shape %v", len(values), shape))
	}
	var descr string
	switch any(values).(type) {
	case []uint8:
		descr = "|u1"
	case []int32:
		descr = "<i4"
	case []int64:
		descr = "<i8"
	case []float32:
		descr = "<f4"
	case []float64:
		descr = "<f8"
	}
	const prefixBytes, alignment = 10, 64
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s, }", descr, FormatShape(shape))
	header += strings.Repeat(" ", alignment-1-(prefixBytes+len(header))%alignment) + "\n"
	out := binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(header)))
	return append(out, header...)
}

// appendValues has loops of its own for floats, which are faster than binary.Append.
func appendValues[T Element](out []byte, values []T) []byte {
	out = slices.Grow(out, binary.Size(values))
	switch values := any(values).(type) {
	case []float32:
		for _, v := range values {
			out = binary.LittleEndian.AppendUint32(out, math.Float32bits(v))
		}
	case []float64:
		for _, v := range values {
			out = binary.LittleEndian.AppendUint64(out, math.Float64bits(v))
		}
	default:
		out, _ = binary.Append(out, binary.LittleEndian, values) // these types always encode
	}
	return out
}
