package kernel

const (
	tileRows   = 6 // in the tallest register tile
	tilePanels = 4 // in the widest one of AVX-512
)

// Operand is one matrix of a Product, with its strides in floats, none of which is negative.
type Operand struct {
	Data    []float32
	Row     int // from i to i+1; unused in B
	Step    int // from k to k+1; unused in C
	Segment int // from s to s+1; unused in C
	Batch   int // from one product of the batch to the next
	Panel   int // from column j to column j+Panel; in A, only for a lanewise product
}

// Product is a batch of matrix products whose inner dimension comes in segments:
//
//	C[i,j] = the sum over s and k of A[i,s,k] * B[s,k,j]
//
// With strides for everything, it reads the windows of a convolution straight from an image. In a
// lanewise product, which is a depthwise convolution, each column has an A of its own: A[i,s,k,j].
type Product struct {
	A, B, C                Operand
	Rows, Cols             int // Cols is a multiple of Lanes
	Segments, Depth, Batch int
	Lanewise               bool
	Accumulate             bool // add to C

	// If Norm has data, the sums go through NormClamp while they are in registers, with Norm as its
	// p and Bounds as its s. The product must not accumulate.
	Norm   Mat
	Bounds [2]float32
}

// productArgs describes a column of register tiles. Strides are in bytes, and a gap leads from the
// end of one segment, tile or product to the start of the next.
type productArgs struct {
	a, b, c                          *float32
	aRow, aStep, bStep, cRow, cBlock int
	aSegmentGap, bSegmentGap         int
	aBlockGap, aBatchGap, cBatchGap  int
	bBatch, bOffset, bPanel, cPanel  int
	blocks, segments, depth, batch   int
	overwrite, plain                 int // 0 or 1

	scale, shift *float32 // unless plain
	bounds       [2]float32

	granted, wished int // offsets in wishes
	wishes          [maxWishes]uintptr
}

// Multiply computes p, none of whose dimensions is zero.
func (u *Unit) Multiply(p *Product) {
	if u.assembly == nil {
		p.portable()
		return
	}
	a, b, c := &p.A, &p.B, &p.C
	args := &u.product
	args.describe(p)
	// Tiles of nearly equal height keep more sums in flight than a short last one would.
	tiles := (p.Rows + tileRows - 1) / tileRows
	height, taller := p.Rows/tiles, p.Rows%tiles
	aLast := (p.Batch-1)*a.Batch + (p.Rows-1)*a.Row + (p.Segments-1)*a.Segment + (p.Depth-1)*a.Step
	bLast := (p.Batch-1)*b.Batch + (p.Segments-1)*b.Segment + (p.Depth-1)*b.Step
	cLast := (p.Batch-1)*c.Batch + (p.Rows-1)*c.Row

	for col := 0; col < p.Cols; {
		routines, width := u.tiles(p.Cols-col, p.Lanewise)
		panel, more, lane := col/Panel, (width-1)/Panel, (width-1)%Panel // the last column is in panel+more
		left, out := a.Data, c.Data[panel*c.Panel:]
		if p.Lanewise {
			left = left[panel*a.Panel:]
			args.a = span(left, aLast+lane)
		} else {
			args.a = span(left, aLast)
		}
		args.b = span(b.Data[panel*b.Panel:], bLast+more*b.Panel+lane)
		args.c = span(out, cLast+more*c.Panel+lane)
		if p.Norm.Data != nil {
			args.scale, args.shift = span(p.Norm.At(0, col).Data, width-1), span(p.Norm.At(1, col).Data, width-1)
		}
		if taller > 0 {
			args.setTiles(p, taller, height+1)
			routines[height](args)
			done := taller * (height + 1)
			args.a, args.c = &left[done*a.Row], &out[done*c.Row]
		}
		args.setTiles(p, tiles-taller, height)
		routines[height-1](args)
		col += width
	}
}

// tiles returns the routines, by height, for the first of the columns that are left, and how many they take.
func (u *Unit) tiles(left int, lanewise bool) (byHeight []func(*productArgs), width int) {
	set, lanes, vectors := &narrow, Lanes, min(left, Panel)/Lanes
	if panels := left / Panel; u.assembly == &wide && panels > 0 {
		set, lanes, vectors = &wide, Panel, min(panels, tilePanels)
		if lanewise {
			vectors = 1
		} else if panels == tilePanels+1 { // a lone panel has too few sums to keep the units busy
			vectors--
		}
	}
	slot := 2 * (vectors - 1)
	if lanewise {
		slot++
	}
	return set.product[slot*tileRows:], vectors * lanes
}

// describe sets what all the tiles of a product share.
func (args *productArgs) describe(p *Product) {
	a, b, c := &p.A, &p.B, &p.C
	args.aRow, args.aStep = a.Row*floatBytes, a.Step*floatBytes
	args.bStep, args.bBatch, args.bPanel = b.Step*floatBytes, b.Batch*floatBytes, b.Panel*floatBytes
	args.cRow, args.cPanel = c.Row*floatBytes, c.Panel*floatBytes
	args.aSegmentGap = (a.Segment - p.Depth*a.Step) * floatBytes
	args.bSegmentGap = (b.Segment - p.Depth*b.Step) * floatBytes
	args.segments, args.depth, args.bounds = p.Segments, p.Depth, p.Bounds
	args.overwrite, args.plain = 1, 1
	if p.Accumulate {
		args.overwrite = 0
	}
	if p.Norm.Data != nil {
		args.plain = 0
	}
}

func (args *productArgs) setTiles(p *Product, count, height int) {
	args.blocks, args.batch, args.bOffset = count, p.Batch, 0
	args.aBlockGap = (height*p.A.Row - p.Segments*p.A.Segment) * floatBytes
	args.cBlock = height * args.cRow
	args.aBatchGap = (p.A.Batch - count*height*p.A.Row) * floatBytes
	args.cBatchGap = p.C.Batch*floatBytes - count*args.cBlock
}

func (p *Product) portable() {
	for j := 0; j < p.Cols; j += Lanes {
		panel, lane := j/Panel, j%Panel
		for n := range p.Batch {
			b := p.B.Data[panel*p.B.Panel+lane+n*p.B.Batch:]
			for i := range p.Rows {
				a := p.A.Data[n*p.A.Batch+i*p.A.Row:]
				var sums [Lanes]float32
				if p.Lanewise {
					sums = p.lanewiseSums(a[panel*p.A.Panel+lane:], b)
				} else {
					sums = p.denseSums(a, b)
				}
				c := p.C.Data[panel*p.C.Panel+lane+n*p.C.Batch+i*p.C.Row:][:Lanes]
				for l, sum := range sums {
					if p.Accumulate {
						sum += c[l]
					} else if norm := p.Norm; norm.Data != nil {
						sum = min(max(sum*norm.Data[j+l]+norm.Data[norm.Stride+j+l], p.Bounds[0]), p.Bounds[1])
					}
					c[l] = sum
				}
			}
		}
	}
}

// denseSums names its sums one by one, because the compiler keeps no array in registers.
func (p *Product) denseSums(a, b []float32) [Lanes]float32 {
	var s0, s1, s2, s3, s4, s5, s6, s7 float32
	aStep, bStep := p.A.Step, p.B.Step
	for s := range p.Segments {
		i, j := s*p.A.Segment, s*p.B.Segment
		for range p.Depth {
			x, y := a[i], b[j:j+Lanes]
			s0, s1, s2, s3 = s0+x*y[0], s1+x*y[1], s2+x*y[2], s3+x*y[3]
			s4, s5, s6, s7 = s4+x*y[4], s5+x*y[5], s6+x*y[6], s7+x*y[7]
			i, j = i+aStep, j+bStep
		}
	}
	return [Lanes]float32{s0, s1, s2, s3, s4, s5, s6, s7}
}

func (p *Product) lanewiseSums(a, b []float32) (sums [Lanes]float32) {
	for s := range p.Segments {
		for k := range p.Depth {
			x, y := a[s*p.A.Segment+k*p.A.Step:][:Lanes], b[s*p.B.Segment+k*p.B.Step:][:Lanes]
			for l := range sums {
				sums[l] += x[l] * y[l]
			}
		}
	}
	return sums
}

// Adjoint takes a product whose B is the same for the whole batch, and returns the one that reads
// C as a gradient and adds the gradient of B to B.
func (p *Product) Adjoint() Product {
	a, b, c := &p.A, &p.B, &p.C
	return Product{
		Rows: p.Depth, Cols: p.Cols, Depth: p.Rows, Segments: p.Batch, Batch: p.Segments,
		A: Operand{Data: a.Data, Row: a.Step, Step: a.Row, Segment: a.Batch, Batch: a.Segment, Panel: a.Panel},
		B: Operand{Data: c.Data, Step: c.Row, Segment: c.Batch, Panel: c.Panel},
		C: Operand{Data: b.Data, Row: b.Step, Batch: b.Segment, Panel: b.Panel},

		Lanewise: p.Lanewise, Accumulate: true,
	}
}
