package cpu

import (
	"fmt"
	"math"

	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/nn/lowered"
	"handoff/internal/rng"
)

// sampler turns the bytes of one image into normalised floats.
type sampler struct {
	lowered.Images
	levels [][256]float32 // for each channel, what each byte becomes
}

func (l *lowering) images(op lowered.Images, instr lowered.Instr) {
	s, in, out := l.operands(instr)
	table, rows, affine := in[0], in[1], in[2]
	sampler := &sampler{Images: op, levels: make([][256]float32, op.C)}
	for c := range op.C {
		for v := range 256 {
			sampler.levels[c][v] = float32((float64(v)/255 - float64(op.Mean[c])) / float64(op.Std[c]))
		}
	}
	srcSize, size := op.SrcH*op.SrcW*op.C, op.H*op.W*op.C
	s.first = func() error { return checkIndices(rows.Ints, len(table.Bytes)/srcSize) }
	tasks := tasksFor(op.N, size)
	s.phases = []phase{{tasks: tasks, run: func(_ *worker, task int) {
		for i, end := share(op.N, tasks, task); i < end; i++ {
			dst, src := out[0].Floats[i*size:][:size], table.Bytes[int(rows.Ints[i])*srcSize:][:srcSize]
			if m := (*[6]float32)(affine.Floats[6*i:]); followsRows(m) {
				sampler.pick(dst, src, m)
			} else {
				sampler.interpolate(dst, src, m)
			}
		}
	}}}
}

func checkIndices(indices []int32, rows int) error {
	for _, i := range indices {
		if i < 0 || int(i) >= rows {
			return fmt.Errorf("index %d is outside a table of %d rows", i, rows)
		}
	}
	return nil
}

// followsRows reports whether each row of samples falls on the centres of pixels in one row, as
// those of crops and flips do.
func followsRows(m *[6]float32) bool {
	for _, v := range m {
		if v != float32(int16(v)) {
			return false
		}
	}
	return m[3] == 0
}

func (s *sampler) pick(dst []float32, src []byte, m *[6]float32) {
	for y := range s.H {
		var row []byte
		if sy := int(m[4])*y + int(m[5]); sy >= 0 && sy < s.SrcH {
			row = src[sy*s.SrcW*s.C:][:s.SrcW*s.C]
		}
		first := (int(m[1])*y + int(m[2])) * s.C
		for c := range s.C {
			pickChannel(dst[y*s.W*s.C+c:(y+1)*s.W*s.C], s.C, row, first+c, int(m[0])*s.C, &s.levels[c])
		}
	}
}

// pickChannel is kept out of line, where its loop has the registers to itself.
//
//go:noinline
func pickChannel(dst []float32, dstStep int, row []byte, from, step int, levels *[256]float32) {
	for to := 0; to < len(dst); to, from = to+dstStep, from+step {
		dst[to] = levels[byteAt(row, from)]
	}
}

// byteAt is 0 outside src.
func byteAt(src []byte, i int) byte {
	if uint(i) >= uint(len(src)) {
		return 0
	}
	return src[i]
}

// offset returns the place of a pixel, all of whose channels lie outside the image if it does.
func (s *sampler) offset(y, x int) int {
	if uint(y) >= uint(s.SrcH) || uint(x) >= uint(s.SrcW) {
		return -s.C
	}
	return (y*s.SrcW + x) * s.C
}

// interpolate blends levels rather than bytes, which is the same because normalising is linear.
func (s *sampler) interpolate(dst []float32, src []byte, m *[6]float32) {
	for y := range s.H {
		for x := range s.W {
			sx := float64(m[0])*float64(x) + float64(m[1])*float64(y) + float64(m[2])
			sy := float64(m[3])*float64(x) + float64(m[4])*float64(y) + float64(m[5])
			floorX, floorY := math.Floor(sx), math.Floor(sy)
			left, top, across, down := int(floorX), int(floorY), float32(sx-floorX), float32(sy-floorY)
			pixel := dst[(y*s.W+x)*s.C:][:s.C]
			corners := [4]int{s.offset(top, left), s.offset(top, left+1), s.offset(top+1, left), s.offset(top+1, left+1)}
			for c := range pixel {
				levels := &s.levels[c]
				upper := blend(levels[byteAt(src, corners[0]+c)], levels[byteAt(src, corners[1]+c)], across)
				lower := blend(levels[byteAt(src, corners[2]+c)], levels[byteAt(src, corners[3]+c)], across)
				pixel[c] = blend(upper, lower, down)
			}
		}
	}
}

func blend(a, b, share float32) float32 { return a + (b-a)*share }

// embeddingGrad gives each task a range of the vocabulary.
func (l *lowering) embeddingGrad(op lowered.EmbeddingGrad, instr lowered.Instr) {
	s, in, out := l.operands(instr)
	dy, ids, table := in[0], in[1], out[0]
	s.first = func() error { return checkIndices(ids.Ints, op.Vocabulary) }
	tasks := tasksFor(op.Vocabulary, op.Dim)
	s.phases = []phase{{tasks: tasks, run: func(w *worker, task int) {
		from, to := share(op.Vocabulary, tasks, task)
		clear(table.Floats[from*op.Dim : to*op.Dim])
		for i, id := range ids.Ints {
			if token := int(id); from <= token && token < to && token != op.Padding {
				row := table.mat(op.Dim).At(token, 0)
				w.pass(kernel.Add, 1, op.Dim, row, row, dy.mat(op.Dim).At(i, 0))
			}
		}
	}}}
}

func (l *lowering) dropout(op lowered.Dropout, instr lowered.Instr) {
	s, in, out := l.operands(instr)
	blocks, threshold, factor := ceilDiv(op.N, op.Block), op.Threshold(), 1/(1-op.Rate)
	tasks := tasksFor(blocks, op.Block)
	s.phases = []phase{{tasks: tasks, run: func(w *worker, task int) {
		stream := rng.Stream(op.Stream).Sub(uint64(in[1].Ints[0]))
		first, end := share(blocks, tasks, task)
		from, to := first*op.Block, min(end*op.Block, op.N)
		y := out[0].Floats
		w.scale(mat{Data: y[from:]}, mat{Data: in[0].Floats[from:]}, 1, to-from, factor)
		for i := first; i < end; i++ {
			if stream.At(uint64(i))>>40 < threshold {
				clear(y[i*op.Block : min((i+1)*op.Block, op.N)])
			}
		}
	}}}
}
