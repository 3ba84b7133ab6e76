package onnx

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"handoff/internal/version"
)

// The versions that are written. ONNX Runtime has read them since 1.13.
const (
	irVersion = 8
	opset     = 17
)

// elementType is a TensorProto.DataType.
type elementType int

const (
	float32Type elementType = 1
	uint8Type   elementType = 2
	int64Type   elementType = 7
)

// message is an encoded message of onnx.proto, to which each method adds a field by its number.
type message []byte

func (m message) int(field protowire.Number, v int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(v))
}

func (m message) bytes(field protowire.Number, v []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), v)
}

func (m message) text(field protowire.Number, v string) message { return m.bytes(field, []byte(v)) }

// value names a tensor of a graph.
type value string

// attributes holds an int, a []int or a float32 for each name.
type attributes map[string]any

// builder is a GraphProto under construction. Its first error sticks, so that formulas read like formulas.
type builder struct {
	parts   []part
	ends    message // the declarations of the input and the outputs
	outputs []value
	values  int
	err     error
}

// part is a node or a constant, as a field of the graph.
type part struct {
	field   message
	in, out []value
}

func (g *builder) fail(err error) value {
	if g.err == nil {
		g.err = err
	}
	return ""
}

func (g *builder) fresh(kind string) value {
	g.values++
	return value(fmt.Sprint(kind, "_", g.values))
}

// op adds a node that has no attributes and one output.
func (g *builder) op(kind string, in ...value) value { return g.with(nil, kind, in...) }

// with adds a node that has one output.
func (g *builder) with(a attributes, kind string, in ...value) value {
	out := g.fresh(kind)
	g.node(a, kind, in, out)
	return out
}

func (g *builder) node(a attributes, kind string, in []value, out ...value) {
	const floatKind, intKind, intsKind = 1, 2, 7
	var node message
	for _, v := range in {
		node = node.text(1, string(v))
	}
	for _, v := range out {
		node = node.text(2, string(v))
	}
	node = node.text(3, string(out[0])).text(4, kind)
	for _, name := range slices.Sorted(maps.Keys(a)) {
		m := message{}.text(1, name)
		switch v := a[name].(type) {
		case float32:
			m = message(protowire.AppendFixed32(protowire.AppendTag(m, 2, protowire.Fixed32Type), math.Float32bits(v))).int(20, floatKind)
		case int:
			m = m.int(3, v).int(20, intKind)
		case []int:
			for _, n := range v {
				m = m.int(8, n)
			}
			m = m.int(20, intsKind)
		default:
			g.fail(fmt.Errorf("the attribute %s of %s is a %T", name, kind, v))
		}
		node = node.bytes(5, m)
	}
	g.parts = append(g.parts, part{message{}.bytes(1, node), in, out})
}

func (g *builder) constant(t elementType, data any, shape []int) value {
	name := g.fresh("constant")
	var tensor message
	for _, n := range shape {
		tensor = tensor.int(1, n)
	}
	raw, _ := binary.Append(nil, binary.LittleEndian, data) // numbers always encode
	g.parts = append(g.parts, part{field: message{}.bytes(5, tensor.int(2, int(t)).text(8, string(name)).bytes(9, raw)), out: []value{name}})
	return name
}

func (g *builder) floats(data []float32, shape ...int) value {
	return g.constant(float32Type, data, shape)
}

// vector returns a list of numbers, rounded to float32.
func vector[T ~float32 | ~float64](g *builder, numbers []T) value {
	data := make([]float32, len(numbers))
	for i, v := range numbers {
		data[i] = float32(v)
	}
	return g.floats(data, len(data))
}

func (g *builder) scalar(v float64) value { return g.floats([]float32{float32(v)}) }

// ints returns a list of int64.
func (g *builder) ints(numbers ...int) value {
	data := make([]int64, len(numbers))
	for i, v := range numbers {
		data[i] = int64(v)
	}
	return g.constant(int64Type, data, []int{len(data)})
}

// counting returns the int64s from 0 up to n.
func (g *builder) counting(n int) value {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return g.ints(numbers...)
}

// unknown stands in a shape for a size that only the caller knows.
const unknown = 0

// declare returns the ValueInfoProto of a tensor with any number of rows of some shape.
func declare(name string, t elementType, row []int) message {
	shape := message{}.bytes(1, message{}.text(2, "rows"))
	for _, n := range row {
		var size message
		if n != unknown {
			size = size.int(1, n)
		}
		shape = shape.bytes(1, size)
	}
	return message{}.text(1, name).bytes(2, message{}.bytes(1, message{}.int(1, int(t)).bytes(2, shape)))
}

func (g *builder) input(t elementType, row ...int) value {
	const name = "input"
	g.ends = g.ends.bytes(11, declare(name, t, row))
	return name
}

func (g *builder) output(name string, v value, t elementType, row ...int) {
	g.node(nil, "Identity", []value{v}, value(name))
	g.ends, g.outputs = g.ends.bytes(12, declare(name, t, row)), append(g.outputs, value(name))
}

// graph returns the GraphProto, without the parts that no output needs, of which runtimes would warn.
func (g *builder) graph(name string) message {
	needed, fields := map[value]bool{}, []message{g.ends.text(2, name)}
	for _, v := range g.outputs {
		needed[v] = true
	}
	for _, p := range slices.Backward(g.parts) {
		if slices.ContainsFunc(p.out, func(v value) bool { return needed[v] }) {
			for _, v := range p.in {
				needed[v] = true
			}
			fields = append(fields, p.field)
		}
	}
	slices.Reverse(fields)
	return slices.Concat(fields...)
}

// encode returns the ModelProto.
func (g *builder) encode(name string, metadata map[string]string) []byte {
	m := message{}.int(1, irVersion).text(2, "handoff").text(3, version.String()).bytes(7, g.graph(name)).bytes(8, message{}.int(2, opset))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		m = m.bytes(14, message{}.text(1, key).text(2, metadata[key]))
	}
	return m
}
