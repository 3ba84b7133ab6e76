package model

import (
	"math"
	"math/rand/v2"
	"strconv"

	"handoff/internal/dataset"
	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
)

// Param describes one named array of a network's weights.
type Param struct {
	Name  string // PyTorch's key, except for Statistics
	Shape []int  // channels-last
	// Statistics marks a batch norm's running means and variances, which are packed as [2, C].
	Statistics bool

	torchShape []int
	// channels is the size of the last axis, if PyTorch puts that axis straight after the first.
	channels int
	head     bool
	draw     distribution
}

// distribution draws the initial value of an array's i-th element.
type distribution func(r *rand.Rand, i int) float64

// initializer chooses the distribution of a layer's initial weights or biases.
type initializer func(fanIn, fanOut int) distribution

func constant(v float64) distribution {
	return func(*rand.Rand, int) float64 { return v }
}

func uniform(bound float64) distribution {
	return func(r *rand.Rand, _ int) float64 { return bound * (2*r.Float64() - 1) }
}

func normal(deviation float64) distribution {
	return func(r *rand.Rand, _ int) float64 { return deviation * r.NormFloat64() }
}

// torchDefault is what PyTorch gives the weights and biases of Linear and Conv layers.
func torchDefault(fanIn, _ int) distribution {
	return uniform(1 / math.Sqrt(float64(fanIn)))
}

func kaimingFanIn(fanIn, _ int) distribution {
	return normal(math.Sqrt(2 / float64(fanIn)))
}

func kaimingFanOut(_, fanOut int) distribution {
	return normal(math.Sqrt(2 / float64(fanOut)))
}

func zeros(_, _ int) distribution { return constant(0) }

// layers adds named layers to a graph, and notes their parameters and cost.
type layers struct {
	b        *graph.Builder
	input    dataset.Input
	prefix   string
	outputs  int
	convInit initializer // an architecture may set its own
	frozen   map[string]bool

	params       []Param
	multiplyAdds int64
}

func (l *layers) param(p Param) graph.Tensor {
	p.Name = l.prefix + p.Name
	if p.torchShape == nil {
		p.torchShape = p.Shape
	}
	l.params = append(l.params, p)
	if p.Statistics || l.frozen[p.Name] {
		return l.b.Buffer(p.Name, p.Shape...)
	}
	return l.b.Param(p.Name, p.Shape...)
}

// convolve applies filters of shape [filters, KH, KW, channels/groups].
func (l *layers) convolve(x, filters graph.Tensor, stride, pad int) graph.Tensor {
	y := x.Conv(filters, stride, pad)
	l.multiplyAdds += int64(y.Len()) * int64(filters.Len()/filters.Dim(0))
	return y
}

func (l *layers) groupedConv(name string, x graph.Tensor, filters, size, stride, channels int) graph.Tensor {
	w := l.param(Param{
		Name: name + ".weight", Shape: []int{filters, size, size, channels},
		torchShape: []int{filters, channels, size, size}, channels: channels,
		draw: l.convInit(channels*size*size, filters*size*size),
	})
	return l.convolve(x, w, stride, size/2)
}

// conv is a square convolution without bias, padded to keep the size at stride 1.
func (l *layers) conv(name string, x graph.Tensor, filters, size, stride int) graph.Tensor {
	return l.groupedConv(name, x, filters, size, stride, x.Dim(-1))
}

// depthwise is conv with one filter for each channel.
func (l *layers) depthwise(name string, x graph.Tensor, size, stride int) graph.Tensor {
	return l.groupedConv(name, x, x.Dim(-1), size, stride, 1)
}

// statisticsSuffix ends the name of a batch norm's running statistics.
const statisticsSuffix = ".running_stats"

func (l *layers) norm(name string, x graph.Tensor) graph.Tensor {
	c := x.Dim(-1)
	zerosThenOnes := func(_ *rand.Rand, i int) float64 { return float64(i / c) }
	normalise := x.BatchNorm
	if l.frozen[l.prefix+name+statisticsSuffix] {
		normalise = x.FrozenBatchNorm
	}
	return normalise(
		l.param(Param{Name: name + ".weight", Shape: []int{c}, draw: constant(1)}),
		l.param(Param{Name: name + ".bias", Shape: []int{c}, draw: constant(0)}),
		l.param(Param{Name: name + statisticsSuffix, Shape: []int{2, c}, Statistics: true, draw: zerosThenOnes}))
}

// convNorm is torchvision's Conv2dNormActivation.
func (l *layers) convNorm(name string, x graph.Tensor, filters, size, stride int, act lowered.Func) graph.Tensor {
	return l.norm(name+".1", l.conv(name+".0", x, filters, size, stride)).Apply(act)
}

// depthwiseNorm is convNorm with a depthwise convolution.
func (l *layers) depthwiseNorm(name string, x graph.Tensor, size, stride int, act lowered.Func) graph.Tensor {
	return l.norm(name+".1", l.depthwise(name+".0", x, size, stride)).Apply(act)
}

// denseStyle holds what varies between dense layers.
type denseStyle struct {
	weights, biases initializer // torchDefault if nil
	pointwise       bool        // PyTorch has it as a 1x1 convolution
	head            bool
}

// dense is a fully connected layer over everything but the first axis. PyTorch flattens images
// channel by channel, and its weights are ordered to match.
func (l *layers) dense(name string, x graph.Tensor, out int, style denseStyle) graph.Tensor {
	in := x.Len() / x.Dim(0)
	draw := func(init initializer) distribution {
		if init == nil {
			init = torchDefault
		}
		return init(in, out)
	}
	w := Param{Name: name + ".weight", Shape: []int{out, in}, channels: x.Dim(-1), head: style.head, draw: draw(style.weights)}
	if style.pointwise {
		w.torchShape = []int{out, in, 1, 1}
	}
	l.multiplyAdds += int64(x.Len()) * int64(out)
	y := x.Reshape(x.Dim(0), in).Dense(l.param(w))
	return y.Add(l.param(Param{Name: name + ".bias", Shape: []int{out}, head: style.head, draw: draw(style.biases)}))
}

// head is the last layer, which pretrained weights need not fit.
func (l *layers) head(name string, x graph.Tensor, style denseStyle) graph.Tensor {
	style.head = true
	return l.dense(name, x, l.outputs, style)
}

func (l *layers) dropout(name string, x graph.Tensor, rate float64) graph.Tensor {
	return x.Dropout(l.prefix+name, rate)
}

// sequence returns a function that names the members of a PyTorch Sequential in turn.
func sequence(name string) func() string {
	index := -1
	return func() string {
		index++
		return name + "." + strconv.Itoa(index)
	}
}
