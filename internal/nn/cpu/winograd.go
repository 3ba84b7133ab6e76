package cpu

import (
	"handoff/internal/nn/cpu/kernel"
	"handoff/internal/nn/lowered"
)

// winograd computes 3x3 correlations by F(4x4, 3x3), which has a quarter of the multiplications.
// A band's tiles are transformed into 36 matrices, one for each point, with a row for each tile.
// Each is multiplied by that point's weights, and the products are transformed back.
type winograd struct {
	*conv
	in, paired stager
	across     int // tiles in a row of an image
	pointSize  int // of a panel's weights for one point
	slotSize   int // of one point's matrix

	// Products overwrite the matrix that was read last, which is still in the cache: the partner's
	// for the same point, or else the source's for the point before.
	sources, products region
	spill, filters    region
}

const (
	tileSide  = kernel.TileSide
	patchSide = kernel.PatchSide
)

// suitsWinograd reports whether the multiplications that are saved outweigh the transforms.
func suitsWinograd(s lowered.ConvShape) bool {
	const minChannels, minTiles = 16, 8
	if s.KH != 3 || s.KW != 3 || s.StrideH != 1 || s.StrideW != 1 || s.Groups != 1 {
		return false
	}
	tiles := ceilDiv(s.OutH(), tileSide) * ceilDiv(s.OutW(), tileSide)
	return min(s.C, s.Filters) >= minChannels && s.C%kernel.Lanes == 0 && s.Filters%kernel.Lanes == 0 &&
		s.N*tiles >= minTiles && 2*tiles*kernel.Points <= 9*s.OutH()*s.OutW()
}

func newWinograd(c *conv, memory *layout) *winograd {
	const maxWidth, slabTiles = 256, 128
	m := &winograd{conv: c, across: ceilDiv(c.x.out, tileSide)}
	c.divide(maxWidth, slabTiles*tileSide*tileSide, func(width int) banding {
		// Few tiles keep small matrices in the cache; many make better use of large weights.
		tiles := min(max(min(c.src, width), 48), 64)
		return c.bands(max(tiles/m.across, 1)*tileSide, tileSide)
	})
	// An odd number of cache lines from point to point keeps the 36 streams in different sets.
	oddLines := func(n int) int { return padded(n) | kernel.Panel }
	m.pointSize = oddLines(c.src * kernel.Panel)
	c.panelSize = kernel.Points * m.pointSize

	rows, cols := roundUp(c.banding.rows, tileSide), m.across*tileSide
	staging := memory.reserve((rows + 2) * (cols + 2) * spread(max(c.src, c.width)))
	m.in = stager{expr: c.source, height: c.y.in, width: c.x.in, stride: spread(c.src), scratch: staging}
	m.paired = stager{expr: c.partner, height: c.y.out, width: c.x.out, stride: spread(c.width), scratch: staging}
	m.spill = staging
	m.slotSize = oddLines(c.banding.images * rows / tileSide * m.across * spread(max(c.src, c.width)))
	if c.partner != nil {
		m.sources, m.products = memory.reserve(kernel.Points*m.slotSize), memory.reserve(kernel.Points*m.slotSize)
	} else {
		m.products = memory.reserve((kernel.Points + 1) * m.slotSize)
		m.sources = region{m.products.from + m.slotSize, m.products.to}
	}
	m.filters = memory.reserve(len(c.taps) * c.src * kernel.Panel)
	return m
}

func (m *winograd) plain(w *worker, _ []float32) []float32 { return m.filters.of(w) }

func (m *winograd) weightTiles(w *worker, panel []float32) (plain, encoded kernel.Tiles) {
	tap := m.src * kernel.Panel
	return kernel.Tiles{Data: m.filters.of(w), Row: 3 * tap, Col: tap},
		kernel.Tiles{Data: panel, Row: patchSide * m.pointSize, Col: m.pointSize}
}

func (m *winograd) encode(w *worker, panel []float32) {
	plain, encoded := m.weightTiles(w, panel)
	w.Transform(kernel.Filter, &encoded, &plain, 1, plain.Col)
}

func (m *winograd) decode(w *worker, panel []float32) {
	plain, encoded := m.weightTiles(w, panel)
	w.Transform(kernel.FilterGrad, &plain, &encoded, 1, plain.Col)
}

// imageTiles returns the line of tiles that starts at a row of an image with cols pixels to a row.
func imageTiles(image mat, row, cols int) kernel.Tiles {
	return kernel.Tiles{
		Data: image.At(row*cols, 0).Data, Row: cols * image.Stride, Col: image.Stride, Next: tileSide * image.Stride,
	}
}

// pointTiles returns the line of tiles that starts at a row of the 36 matrices.
func (m *winograd) pointTiles(first mat, tile int) kernel.Tiles {
	return kernel.Tiles{Data: first.At(tile, 0).Data, Row: patchSide * m.slotSize, Col: m.slotSize, Next: first.Stride}
}

// announce starts with this band's results, which are not touched until its products are done.
func (m *winograd) announce(w *worker, j job, next band) {
	m.expectResults(w, j.band, j.strip)
	m.expectInputs(w, next, j.strip)
}

func (m *winograd) run(w *worker, j job) {
	sources := mat{Data: m.sources.of(w), Stride: spread(m.src)}
	products := mat{Data: m.products.of(w), Stride: spread(j.width)}
	rows, cols := roundUp(j.rows, tileSide), m.across*tileSide
	m.gather(w, kernel.Input, &m.in, window{j.image, j.row + m.y.start, rows + 2, m.x.start, cols + 2, 0, m.src}, j.images, sources)
	if m.partner != nil {
		m.gather(w, kernel.OutputGrad, &m.paired, window{j.image, j.row, rows, 0, cols, j.dst, j.width}, j.images, products)
	}
	p := kernel.Product{
		Rows: j.images * rows / tileSide * m.across, Cols: j.width, Depth: m.src, Segments: 1, Batch: 1,
		A: kernel.Operand{Row: sources.Stride, Step: 1},
		B: kernel.Operand{Step: kernel.Panel, Panel: m.panelSize},
		C: kernel.Operand{Row: products.Stride, Panel: kernel.Panel},
	}
	adjoint := p.Adjoint()
	for point := range kernel.Points {
		p.A.Data, p.C.Data = sources.Data[point*m.slotSize:], products.Data[point*m.slotSize:]
		if m.partner != nil {
			adjoint.A.Data, adjoint.B.Data, adjoint.C.Data = p.A.Data, p.C.Data, j.partials[point*m.pointSize:]
			w.Multiply(&adjoint)
		}
		if m.out != nil {
			p.B.Data = j.packed[point*m.pointSize:]
			w.Multiply(&p)
		}
	}
	if m.out != nil {
		m.scatter(w, &j, products)
	}
}

// gather transforms the same window of some images.
func (m *winograd) gather(w *worker, t kernel.Transform, from *stager, win window, images int, to mat) {
	tile := 0
	for range images {
		staged := from.stage(w, win)
		for row := 0; row+tileSide <= win.rows; row += tileSide {
			src, dst := imageTiles(staged, row, win.cols), m.pointTiles(to, tile)
			w.Transform(t, &dst, &src, m.across, win.channels)
			tile += m.across
		}
		win.image++
	}
}

// scatter transforms the products into the destination. A line of tiles that overhangs the image
// goes through scratch.
func (m *winograd) scatter(w *worker, j *job, products mat) {
	tile, cols := 0, m.across*tileSide
	for image := j.image; image < j.image+j.images; image++ {
		for row := j.row; row < j.row+j.rows; row += tileSide {
			src, out, rows := m.pointTiles(products, tile), m.destination(image, row, j.dst), min(tileSide, m.y.out-row)
			tile += m.across
			if rows == tileSide && cols == m.x.out {
				dst := imageTiles(out, 0, cols)
				w.Transform(kernel.Output, &dst, &src, m.across, j.width)
				continue
			}
			spill := mat{Data: m.spill.of(w), Stride: spread(j.width)}
			dst := imageTiles(spill, 0, cols)
			w.Transform(kernel.Output, &dst, &src, m.across, j.width)
			for y := range rows {
				w.pass(kernel.Copy, m.x.out, j.width, out.At(y*m.x.out, 0), spill.At(y*cols, 0))
			}
		}
	}
}
