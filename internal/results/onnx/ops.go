package onnx

import "math"

// toEnd is the bound of a slice that runs to the end of its axis.
const toEnd = math.MaxInt32

func (g *builder) add(a, b value) value { return g.op("Add", a, b) }
func (g *builder) sub(a, b value) value { return g.op("Sub", a, b) }
func (g *builder) mul(a, b value) value { return g.op("Mul", a, b) }
func (g *builder) neg(x value) value    { return g.op("Neg", x) }

func (g *builder) affine(x value, scale, shift float64) value {
	return g.add(g.mul(x, g.scalar(scale)), g.scalar(shift))
}

func (g *builder) cast(x value, to elementType) value {
	return g.with(attributes{"to": int(to)}, "Cast", x)
}

// reshape gives each row a shape.
func (g *builder) reshape(x value, row ...int) value {
	return g.op("Reshape", x, g.ints(append([]int{-1}, row...)...))
}

func (g *builder) transpose(x value, order ...int) value {
	return g.with(attributes{"perm": order}, "Transpose", x)
}

func (g *builder) slice(x value, axis, from, to int) value {
	return g.op("Slice", x, g.ints(from), g.ints(to), g.ints(axis))
}

func (g *builder) concat(axis int, parts ...value) value {
	if len(parts) == 1 {
		return parts[0]
	}
	return g.with(attributes{"axis": axis}, "Concat", parts...)
}

// sum, max and argMax keep the axes that they reduce, with size 1.
func (g *builder) sum(x value, axes ...int) value { return g.op("ReduceSum", x, g.ints(axes...)) }
func (g *builder) max(x value, axes ...int) value {
	return g.with(attributes{"axes": axes}, "ReduceMax", x)
}
func (g *builder) argMax(x value) value { return g.with(attributes{"axis": 1}, "ArgMax", x) }

// isArgMax marks the first largest of each row's n numbers.
func (g *builder) isArgMax(x value, n int) value { return g.op("Equal", g.argMax(x), g.counting(n)) }

// largest returns the k largest of each row's numbers, in falling order.
func (g *builder) largest(x value, k int) value {
	values := g.fresh("TopK")
	g.node(nil, "TopK", []value{x, g.ints(k)}, values, g.fresh("places"))
	return values
}

// repeat returns a constant, of one row's rank, once for each row of another value.
func (g *builder) repeat(constant, like value, rank int) value {
	shape := []value{g.with(attributes{"end": 1}, "Shape", like)}
	for range rank {
		shape = append(shape, g.ints(1))
	}
	return g.op("Expand", constant, g.concat(0, shape...))
}
