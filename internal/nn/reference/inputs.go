package reference

import (
	"fmt"
	"math"

	"handoff/internal/nn/lowered"
)

func embedding(op lowered.Embedding, table []float32, ids []int32, y []float32) error {
	for i, id := range ids {
		if id < 0 || int(id) >= op.Vocabulary {
			return fmt.Errorf("token %d is outside a vocabulary of %d", id, op.Vocabulary)
		}
		copy(y[i*op.Dim:], table[int(id)*op.Dim:][:op.Dim])
	}
	return nil
}

func embeddingGrad(op lowered.EmbeddingGrad, dy []float32, ids []int32, dtable []float32) {
	sums := make([]float64, len(dtable))
	for i, id := range ids {
		if int(id) != op.Padding {
			addScaled(sums[int(id)*op.Dim:], 1, dy[i*op.Dim:][:op.Dim])
		}
	}
	store(dtable, sums)
}

func images(op lowered.Images, table []byte, rows []int32, affine, out []float32) error {
	size := op.SrcH * op.SrcW * op.C
	for i, row := range rows {
		if row < 0 || (int(row)+1)*size > len(table) {
			return fmt.Errorf("row %d is outside a table of %d images", row, len(table)/size)
		}
		image, m := table[int(row)*size:], affine[6*i:]
		for pixel := range op.H * op.W {
			y, x := float64(pixel/op.W), float64(pixel%op.W)
			sx := float64(m[0])*x + float64(m[1])*y + float64(m[2])
			sy := float64(m[3])*x + float64(m[4])*y + float64(m[5])
			for c := range op.C {
				v := bilinear(op, image, sy, sx, c)
				out[(i*op.H*op.W+pixel)*op.C+c] = float32((v/255 - float64(op.Mean[c])) / float64(op.Std[c]))
			}
		}
	}
	return nil
}

func bilinear(op lowered.Images, image []byte, sy, sx float64, c int) float64 {
	top, left := int(math.Floor(sy)), int(math.Floor(sx))
	v := 0.0
	for y := max(top, 0); y <= min(top+1, op.SrcH-1); y++ {
		for x := max(left, 0); x <= min(left+1, op.SrcW-1); x++ {
			weight := (1 - math.Abs(sy-float64(y))) * (1 - math.Abs(sx-float64(x)))
			v += weight * float64(image[(y*op.SrcW+x)*op.C+c])
		}
	}
	return v
}
