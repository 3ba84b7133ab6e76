package kernel

import "math"

// RowOp is a pass over a block of rows.
type RowOp uint8

// The passes, with their operands in order. The operands p and sums hold a few numbers for each
// column, one in each of their rows; s is the scalars; z is x*p[0] + p[1]. A result may be written
// over an input. Every pass but Match and GradClamp keeps NaN.
const (
	Copy         RowOp = iota // (d, x): d = x
	Add                       // (d, x, y): d = x + y
	Sub                       // (d, x, y): d = x - y
	Mul                       // (d, x, y): d = x y
	Max                       // (d, x, y): d = max(x, y)
	Match                     // (d, x, y, g): d = g where x = y, else 0
	Scale                     // (d, x): d = x s[0] + s[1]
	NormClamp                 // (d, x, p): d = z, clamped to [s[0], s[1]]
	NormAddClamp              // (d, x, y, p): d = z + y, clamped likewise
	NormSigmoid               // (d, x, p): d = sigmoid(z)
	NormSiLU                  // (d, x, p): d = z sigmoid(z)
	GradClamp                 // (d, g, x, p): d = g where s[0] < z < s[1], else 0
	GradSigmoid               // (d, g, x, p): d = g sigmoid'(z)
	GradSiLU                  // (d, g, x, p): d = g SiLU'(z)
	GradNorm                  // (d, g, x, p): d = (x - p[0]) p[1] + p[2] + g p[3]
	Moments                   // (sums, x, p): sums[0] += x - p[0]; sums[1] += (x - p[0])²
	Dot                       // (sums, g, x, p): sums[0] += g; sums[1] += g (x - p[0])
	Momentum                  // (w, g, m): h = g + w s[0]; m = m s[1] + h; w += h s[2] + m s[3]
	// Adam is (w, g, m, v): h = g + w s[0]; m = m s[1] + h s[2]; v = v s[3] + h² s[4];
	// w = w s[6] + s[7] m / (√v + s[5]).
	Adam
	rowOps
)

// Scalars holds the constants of a RowOp.
type Scalars [8]float32

// Operands holds the matrices of a RowOp.
type Operands [4]Mat

// all stands for the height of an operand that has all the rows of the block.
const all = -1

// heights gives the number of rows of each operand.
var heights = [rowOps][len(Operands{})]int{
	Copy: {all, all}, Scale: {all, all},
	Add: {all, all, all}, Sub: {all, all, all}, Mul: {all, all, all}, Max: {all, all, all},
	Match:     {all, all, all, all},
	NormClamp: {all, all, 2}, NormSigmoid: {all, all, 2}, NormSiLU: {all, all, 2},
	NormAddClamp: {all, all, all, 2},
	GradClamp:    {all, all, all, 2}, GradSigmoid: {all, all, all, 2}, GradSiLU: {all, all, all, 2},
	GradNorm: {all, all, all, 4},
	Moments:  {2, all, 1}, Dot: {2, all, all, 1},
	Momentum: {all, all, all}, Adam: {all, all, all, all},
}

// prefetchFloats is how far ahead a pass reads. Hardware does not foresee a walk along two rows.
const prefetchFloats = 512

// rowArgs has its strides and width in bytes.
type rowArgs struct {
	data        [len(Operands{})]*float32
	strides     [len(Operands{})]int
	ahead       [len(Operands{})]int // from what is read to what is prefetched
	rows, width int
	scalars     Scalars
}

// Rows applies op to a block. The scalars may be nil if op has none.
func (u *Unit) Rows(op RowOp, rows, cols int, m *Operands, s *Scalars) {
	done := 0
	if u.assembly != nil && rows > 0 && cols >= Lanes {
		done = cols &^ (Lanes - 1)
		args := &u.row
		ahead := max(4, prefetchFloats/done) // rows
		for i, height := range &heights[op] {
			if height == all {
				height = rows
			}
			if height > 0 {
				args.data[i] = span(m[i].Data, (height-1)*m[i].Stride+done-1)
				args.strides[i] = m[i].Stride * floatBytes
				args.ahead[i] = ahead * args.strides[i]
			}
		}
		args.rows, args.width = rows, done*floatBytes
		if s != nil {
			args.scalars = *s
		}
		u.assembly.row[op](args)
	}
	if done < cols {
		portableRows(op, rows, done, cols, m, s)
	}
}

func portableRows(op RowOp, rows, from, to int, m *Operands, s *Scalars) {
	var lines [len(m)][]float32
	var columns [len(m)][4][]float32
	for i, height := range &heights[op] {
		for row := range height {
			columns[i][row] = m[i].At(row, 0).Data[from:to]
		}
	}
	for row := range rows {
		for i, height := range &heights[op] {
			if height == all {
				lines[i] = m[i].At(row, 0).Data[from:to]
			}
		}
		switch {
		case op <= Scale:
			arithmeticRow(op, lines[0], lines[1], lines[2], lines[3], s)
		case op == NormAddClamp:
			normRow(op, lines[0], lines[1], lines[2], &columns[3], s)
		case op <= NormSiLU:
			normRow(op, lines[0], lines[1], nil, &columns[2], s)
		case op <= GradNorm:
			gradRow(op, lines[0], lines[1], lines[2], &columns[3], s)
		case op == Moments:
			sumRow(&columns[0], nil, lines[1], columns[2][0])
		case op == Dot:
			sumRow(&columns[0], lines[1], lines[2], columns[3][0])
		default:
			updateRow(op, lines[0], lines[1], lines[2], lines[3], s)
		}
	}
}

func arithmeticRow(op RowOp, d, x, y, g []float32, s *Scalars) {
	for j, v := range x {
		switch op {
		case Add:
			v += y[j]
		case Sub:
			v -= y[j]
		case Mul:
			v *= y[j]
		case Max:
			v = max(v, y[j])
		case Match:
			v = when(v == y[j], g[j])
		case Scale:
			v = v*s[0] + s[1]
		}
		d[j] = v
	}
}

func normRow(op RowOp, d, x, y []float32, p *[4][]float32, s *Scalars) {
	for j, v := range x {
		z := v*p[0][j] + p[1][j]
		switch op {
		case NormClamp:
			d[j] = min(max(z, s[0]), s[1])
		case NormAddClamp:
			d[j] = min(max(z+y[j], s[0]), s[1])
		case NormSigmoid:
			d[j] = sigmoid(z)
		case NormSiLU:
			d[j] = z * sigmoid(z)
		}
	}
}

func gradRow(op RowOp, d, g, x []float32, p *[4][]float32, s *Scalars) {
	for j, v := range x {
		z := v*p[0][j] + p[1][j]
		switch op {
		case GradClamp:
			d[j] = when(s[0] < z && z < s[1], g[j])
		case GradSigmoid:
			d[j] = g[j] * sigmoid(z) * sigmoid(-z)
		case GradSiLU:
			gate := sigmoid(z)
			d[j] = g[j] * gate * (1 + z*(1-gate))
		case GradNorm:
			d[j] = (v-p[0][j])*p[1][j] + p[2][j] + g[j]*p[3][j]
		}
	}
}

// sumRow is Dot, or Moments if g is nil.
func sumRow(sums *[4][]float32, g, x, centre []float32) {
	for j, v := range x {
		centred := v - centre[j]
		weight := centred
		if g != nil {
			weight = g[j]
		}
		sums[0][j] += weight
		sums[1][j] += weight * centred
	}
}

func updateRow(op RowOp, w, g, m, v []float32, s *Scalars) {
	for j := range w {
		h := g[j] + w[j]*s[0]
		if op == Momentum {
			m[j] = m[j]*s[1] + h
			w[j] = w[j] + h*s[2] + m[j]*s[3]
			continue
		}
		m[j] = m[j]*s[1] + h*s[2]
		v[j] = v[j]*s[3] + h*h*s[4]
		w[j] = w[j]*s[6] + s[7]*(m[j]/(float32(math.Sqrt(float64(v[j])))+s[5]))
	}
}

func when(condition bool, v float32) float32 {
	if condition {
		return v
	}
	return 0
}

func sigmoid(z float32) float32 { return float32(1 / (1 + math.Exp(-float64(z)))) }
