// Package synth generates data sets that need no files.
package synth

import (
	"math"
	"math/rand/v2"

	"handoff/internal/dataset/imaging"
	"handoff/internal/rng"
)

// Glyphs is grey images of characters that are moved, turned, bent and scratched, light on dark or
// dark on light. A convolutional network copes with that, and a small dense one does not.
type Glyphs struct {
	Train      int     `yaml:"train" json:"train" min:"1" max:"10000000"`
	Test       int     `yaml:"test" json:"test" min:"1" max:"10000000"`
	Classes    int     `yaml:"classes" json:"classes" min:"2" max:"28"`
	Size       int     `yaml:"size" json:"size" min:"8" max:"512"`
	Difficulty float64 `yaml:"difficulty" json:"difficulty" min:"0" max:"1"`
	Seed       int64   `yaml:"seed" json:"seed,omitzero"`
}

// SetDefaults gives the settings their defaults.
func (g *Glyphs) SetDefaults() {
	*g = Glyphs{Train: 10_000, Test: 2_000, Classes: 10, Size: 16, Difficulty: 0.5}
}

// place returns the stream and position of a row, such that more training rows leave the test rows
// as they were.
func (g Glyphs) place(row int) (rng.Stream, int) {
	if row < g.Train {
		return rng.New(g.Seed, "glyphs/train"), row
	}
	return rng.New(g.Seed, "glyphs/test"), row - g.Train
}

// Label returns the class of a row. The classes take turns.
func (g Glyphs) Label(row int) int32 {
	_, i := g.place(row)
	return int32(i % g.Classes)
}

// Draw returns the image of a row.
func (g Glyphs) Draw(row int) imaging.Picture {
	stream, i := g.place(row)
	r := stream.Sub(uint64(i)).Rand()
	// Rows differ in how hard they are, as real ones do.
	hardness := g.Difficulty * 2 * r.Float64()
	ink := make([]float64, g.Size*g.Size)
	penWidth := between(r, 0.035, 0.06)
	for _, line := range distort(r, outline(int(g.Label(row))), hardness) {
		for k := 1; k < len(line); k++ {
			g.stroke(ink, line[k-1], line[k], penWidth)
		}
	}
	for range int(2.5*hardness + r.Float64()) {
		from := point{r.Float64(), r.Float64()}
		g.stroke(ink, from, point{from.x + between(r, -0.2, 0.2), from.y + between(r, -0.2, 0.2)}, penWidth)
	}

	paper, contrast := between(r, 0.1, 0.3), between(r, 0.45, 0.65)
	if r.IntN(2) == 0 {
		paper, contrast = 1-paper, -contrast
	}
	p := imaging.Picture{Size: imaging.Size{Height: g.Size, Width: g.Size, Channels: 1}, Pixels: make([]uint8, len(ink))}
	for k, amount := range ink {
		v := paper + contrast*amount + 0.1*hardness*r.NormFloat64()
		p.Pixels[k] = uint8(math.Round(min(max(v, 0), 1) * math.MaxUint8))
	}
	return p
}

func between(r *rand.Rand, low, high float64) float64 { return low + (high-low)*r.Float64() }

// distort places the lines of a character in the unit square.
func distort(r *rand.Rand, lines [][]point, hardness float64) [][]point {
	height := between(r, 0.58, 0.74)
	width, shear := height*between(r, 0.85, 1.15), hardness*between(r, -0.3, 0.3)
	sin, cos := math.Sincos((0.1 + 0.4*hardness) * between(r, -1, 1))
	center := point{0.5 + between(r, -0.16, 0.16), 0.5 + between(r, -0.09, 0.09)}
	for _, line := range lines {
		for k, p := range line {
			y := height * (p.y + 0.04*hardness*r.NormFloat64())
			x := width*(p.x+0.04*hardness*r.NormFloat64()) + shear*y
			line[k] = point{center.x + cos*x - sin*y, center.y + sin*x + cos*y}
		}
	}
	return lines
}

// stroke inks the pixels within reach of a segment, with a soft edge one pixel wide.
func (g Glyphs) stroke(ink []float64, from, to point, reach float64) {
	size := float64(g.Size)
	span := func(a, b float64) (int, int) {
		return max(int((min(a, b)-reach)*size-1), 0), min(int((max(a, b)+reach)*size+2), g.Size)
	}
	left, right := span(from.x, to.x)
	top, bottom := span(from.y, to.y)
	dx, dy := to.x-from.x, to.y-from.y
	for y := top; y < bottom; y++ {
		for x := left; x < right; x++ {
			px, py := (float64(x)+0.5)/size-from.x, (float64(y)+0.5)/size-from.y
			along := min(max((px*dx+py*dy)/(dx*dx+dy*dy+1e-12), 0), 1)
			offX, offY := px-along*dx, py-along*dy
			cover := (reach-math.Sqrt(offX*offX+offY*offY))*size + 0.5
			ink[y*g.Size+x] = max(ink[y*g.Size+x], min(cover, 1))
		}
	}
}
