package lowered

// Func is a function of one number. Every one turns NaN into NaN, ReLU included: otherwise a
// network that has diverged could still report a finite loss.
type Func uint8

// The functions, each with its derivative.
const (
	Identity Func = iota // x; 1. It copies, or converts between Activation and Float32
	ReLU                 // max(x, 0); 1 if x > 0, else 0
	ReLU6                // min(max(x, 0), 6); 1 if 0 < x < 6, else 0
	SiLU                 // x s, with s = Sigmoid(x); s (1 + x (1 - s))
	Sigmoid              // s = 1 / (1 + exp(-x)); s (1 - s)
	Softplus             // max(x, 0) + log1p(exp(-|x|)); Sigmoid(x)
	Exp                  // exp(x); exp(x)
	Log                  // log(x); 1 / x
	Abs                  // |x|; the sign of x, and 0 at 0
	Affine               // A x + B; A
	Clamp                // min(max(x, A), B); 1 if A <= x <= B, else 0
)

// Unary is y = Func(x), with the constants A and B for the functions that take them.
//
//	In:  x [N] *
//	Out: y [N] *
type Unary struct {
	N    int
	Func Func
	A, B float32
}

// UnaryGrad is dx = dy * Func'(x).
//
//	In:  dy [N] *, x [N] *
//	Out: dx [N] *
type UnaryGrad Unary

// View reads a buffer as [Outer, Mid, Inner]. Ops reduce and broadcast along Mid alone: a bias is
// {1, rows, C}, global pooling and squeeze-excite are {N, H*W, C}, a row of logits is {rows, K, 1}.
type View struct{ Outer, Mid, Inner int }

// Len returns the number of elements.
func (v View) Len() int { return v.Outer * v.Mid * v.Inner }

// Operator is a function of two numbers.
type Operator uint8

// The operators.
const (
	Add Operator = iota
	Sub
	Mul
	Div
	Greater // 1 if a > b, else 0
)

// Binary is y[o,m,i] = a[o,m,i] Operator b[o,i]. With Mid = 1 the operands have the same shape, and
// the view is then always {1, 1, n}.
//
//	In:  a [Outer,Mid,Inner] *, b [Outer,Inner] *
//	Out: y [Outer,Mid,Inner] *
type Binary struct {
	View
	Operator Operator
}

// Sum is y[o,i] = Scale * the sum over m of x[o,m,i] * w[o,m,i], where an absent w is 1.
//
//	In:  x [Outer,Mid,Inner] *, w [Outer,Mid,Inner] * or None
//	Out: y [Outer,Inner] f
type Sum struct {
	View
	Scale float32
}

// Broadcast is y[o,m,i] = Scale * x[o,i].
//
//	In:  x [Outer,Inner] f
//	Out: y [Outer,Mid,Inner] *
type Broadcast struct {
	View
	Scale float32
}

// Max is y[o,i] = the maximum over m of x[o,m,i].
//
//	In:  x [Outer,Mid,Inner] *
//	Out: y [Outer,Inner] f
type Max struct{ View }

// MaxGrad is dx[o,m,i] = dy[o,i] at the first m that holds the maximum, and 0 elsewhere.
//
//	In:  dy [Outer,Inner] f, x [Outer,Mid,Inner] *
//	Out: dx [Outer,Mid,Inner] *
type MaxGrad struct{ View }

// Rank is each element's place along Mid in a stable descending sort: y[o,m,i] counts the k with
// x[o,k,i] > x[o,m,i], or with the two equal and k < m. Mid is at most a batch's size.
//
//	In:  x [Outer,Mid,Inner] f
//	Out: y [Outer,Mid,Inner] f
type Rank struct{ View }

// Select is y = a where cond != 0, and b elsewhere.
//
//	In:  cond [N] f, a [N] f, b [N] f
//	Out: y [N] f
type Select struct{ N int }

// LogSoftmax is y = x - max(x) - log(sum(exp(x - max(x)))) in each row.
//
//	In:  x [Rows,K] f
//	Out: y [Rows,K] f
type LogSoftmax struct{ Rows, K int }

// LogSoftmaxGrad is dx = dy - exp(y) * sum(dy) in each row.
//
//	In:  dy [Rows,K] f, y [Rows,K] f
//	Out: dx [Rows,K] f
type LogSoftmaxGrad struct{ Rows, K int }

// Gather is y[r] = x[r, index[r]], or 0 if index[r] is outside [0, K).
//
//	In:  x [Rows,K] f, index [Rows] Int32
//	Out: y [Rows] f
type Gather struct{ Rows, K int }

// Scatter is y[r,k] = x[r] if k = index[r], and 0 elsewhere: the gradient of Gather.
//
//	In:  x [Rows] f, index [Rows] Int32
//	Out: y [Rows,K] f
type Scatter struct{ Rows, K int }

// Concat joins two arrays along their last axis. The three operands have the same type.
//
//	In:  a [Rows,A] *, b [Rows,B] *
//	Out: y [Rows,A+B] *
type Concat struct{ Rows, A, B int }

// Slice is y = x[:, From:To]. The two operands have the same type.
//
//	In:  x [Rows,K] *
//	Out: y [Rows,To-From] *
type Slice struct{ Rows, K, From, To int }

// Dropout zeroes runs of Block elements at random, and scales the others up. Block is 1 for
// dropout, and the size of an example for stochastic depth. It is its own gradient.
//
//	u    = rng.Stream(Stream).Sub(draw[0]).At(i / Block) >> 40
//	y[i] = x[i] * (1 / (1 - Rate)) if u >= Threshold(), else 0
//
//	In:  x [N] *, draw [1] Int32, which is not negative
//	Out: y [N] *
type Dropout struct {
	N, Block int
	Rate     float32
	Stream   uint64
}

// Threshold returns the least 24-bit random number that keeps a block.
func (d Dropout) Threshold() uint64 { return uint64(float64(d.Rate) * (1 << 24)) }
