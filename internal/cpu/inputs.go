package cpu

import (
	"fmt"
	"math"

	"handoff/internal/cpu/kernel"
	"handoff/internal/plan"
	"handoff/internal/rng"
)

// sampler turns the bytes of one image into normalised floats.
type sampler struct {
	plan.Images
	levels [][256]float32 // for each channel, what each byte becomes
}

func (l *lowering) images(op plan.Images, instr plan.Instr) {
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
	s.phases = []phase{{tasks, func(_ *worker, task int) {
		for i, end := share(op.N, tasks, task); i < end; i++ {
			dst, src, m := out[0].Floats[i*size:][:size], table.Bytes[int(rows.Ints[i])*srcSize:][:srcSize], (*[6]float32)(affine.Floats[6*i:])
			if wholeNumbers(m) {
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

func wholeNumbers(m *[6]float32) bool {
	for _, v := range m {
		if v != float32(int16(v)) {
			return false
		}
	}
	return true
}

// pick handles crops and flips, whose samples fall on the centres of pixels.
func (s *sampler) pick(dst []float32, src []byte, m *[6]float32) {
	stepX, stepY := int(m[0]), int(m[3])
	for c := range s.C {
		levels, at := &s.levels[c], c
		for y := range s.H {
			sx, sy := int(m[1])*y+int(m[2]), int(m[4])*y+int(m[5])
			for range s.W {
				dst[at] = levels[s.byteAt(src, sy, sx, c)]
				at, sx, sy = at+s.C, sx+stepX, sy+stepY
			}
		}
	}
}

func (s *sampler) byteAt(src []byte, y, x, c int) byte {
	if uint(y) >= uint(s.SrcH) || uint(x) >= uint(s.SrcW) {
		return 0
	}
	return src[(y*s.SrcW+x)*s.C+c]
}

// interpolate blends levels rather than bytes, which is the same because normalising is linear.
func (s *sampler) interpolate(dst []float32, src []byte, m *[6]float32) {
	for y := range s.H {
		for x := range s.W {
			sx := float64(m[0])*float64(x) + float64(m[1])*float64(y) + float64(m[2])
			sy := float64(m[3])*float64(x) + float64(m[4])*float64(y) + float64(m[5])
			floorX, floorY := math.Floor(sx), math.Floor(sy)
			left, top, across, down := int(floorX), int(floorY), float32(sx-floorX), float32(sy-floorY)
			for c := range s.C {
				levels := &s.levels[c]
				upper := blend(levels[s.byteAt(src, top, left, c)], levels[s.byteAt(src, top, left+1, c)], across)
				lower := blend(levels[s.byteAt(src, top+1, left, c)], levels[s.byteAt(src, top+1, left+1, c)], across)
				dst[(y*s.W+x)*s.C+c] = blend(upper, lower, down)
			}
		}
	}
}

func blend(a, b, share float32) float32 { return a + (b-a)*share }

// embeddingGrad gives each task a range of the vocabulary.
func (l *lowering) embeddingGrad(op plan.EmbeddingGrad, instr plan.Instr) {
	s, in, out := l.operands(instr)
	dy, ids, table := in[0], in[1], out[0]
	s.first = func() error { return checkIndices(ids.Ints, op.Vocabulary) }
	tasks := tasksFor(op.Vocabulary, op.Dim)
	s.phases = []phase{{tasks, func(w *worker, task int) {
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

func (l *lowering) dropout(op plan.Dropout, instr plan.Instr) {
	s, in, out := l.operands(instr)
	blocks, threshold, factor := ceilDiv(op.N, op.Block), op.Threshold(), 1/(1-op.Rate)
	tasks := tasksFor(blocks, op.Block)
	s.phases = []phase{{tasks, func(w *worker, task int) {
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
