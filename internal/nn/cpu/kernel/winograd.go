package kernel

// The sizes of Winograd's F(4x4, 3x3), which computes a tile of 16 outputs with 36 products
// instead of 144.
const (
	TileSide  = 4 // of a tile of outputs
	PatchSide = 6 // of the patch of inputs under it, and of a transformed tile
	Points    = PatchSide * PatchSide
)

// Transform is one of Winograd's changes of basis, Y = L X Lᵀ. A tile of a 3x3 correlation is
// Output(Filter(w) ⊙ Input(x)), and the gradient of w is FilterGrad(OutputGrad(dy) ⊙ Input(x)).
type Transform uint8

// The transforms, with the sides of X and of Y.
const (
	Input      Transform = iota // 6 to 6
	Filter                      // 3 to 6
	Output                      // 6 to 4
	OutputGrad                  // 4 to 6
	FilterGrad                  // 6 to 3
)

// Tiles is a line of square tiles, each element of which is a run of channels. Strides are in floats.
type Tiles struct {
	Data           []float32
	Row, Col, Next int
}

func (t *Tiles) last(side, count, channels int) int {
	return (side-1)*(t.Row+t.Col) + (count-1)*t.Next + channels - 1
}

// winogradArgs has its strides and width in bytes. A gap leads from the end of a tile's first run
// of channels to the next tile.
type winogradArgs struct {
	src, dst, buffer       *float32
	srcRow, srcCol, srcGap int
	dstRow, dstCol, dstGap int
	tiles, width           int
}

// Transform applies t to count tiles. The number of channels is a multiple of Lanes.
func (u *Unit) Transform(t Transform, dst, src *Tiles, count, channels int) {
	l := winogradMatrices[t]
	if u.assembly == nil {
		for tile := range count {
			for c := range channels {
				portableTransform(l, dst, src, tile*dst.Next+c, tile*src.Next+c)
			}
		}
		return
	}
	args := &u.winograd
	args.src = span(src.Data, src.last(len(l[0]), count, channels))
	args.dst = span(dst.Data, dst.last(len(l), count, channels))
	args.srcRow, args.srcCol, args.srcGap = src.Row*floatBytes, src.Col*floatBytes, (src.Next-channels)*floatBytes
	args.dstRow, args.dstCol, args.dstGap = dst.Row*floatBytes, dst.Col*floatBytes, (dst.Next-channels)*floatBytes
	args.tiles, args.width = count, channels*floatBytes
	u.assembly.winograd[t](args)
}

func portableTransform(l [][]float32, dst, src *Tiles, to, from int) {
	for i, left := range l {
		var line [PatchSide]float32 // row i of L X
		for k, factor := range left {
			if factor == 0 {
				continue
			}
			for j := range left {
				line[j] += factor * src.Data[from+k*src.Row+j*src.Col]
			}
		}
		for j, right := range l {
			var sum float32
			for k, factor := range right {
				sum += factor * line[k]
			}
			dst.Data[to+i*dst.Row+j*dst.Col] = sum
		}
	}
}
