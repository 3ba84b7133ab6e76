package augment

import (
	"math"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/rng"
)

const draws = 4000

func input(side, stored int) dataset.Input {
	return dataset.Input{Kind: dataset.Image, Height: side, Width: side, StoredHeight: stored, StoredWidth: stored}
}

func (m Affine) at(x, y float64) (sx, sy float64) {
	return float64(m[0])*x + float64(m[1])*y + float64(m[2]), float64(m[3])*x + float64(m[4])*y + float64(m[5])
}

func draw(in dataset.Input, epoch int, row int32, names ...string) Affine {
	return Draw(in, names, rng.New(0, "augment"), epoch, row)
}

func TestEvaluationCutsTheMiddle(t *testing.T) {
	if got := draw(input(224, 256), 3, 7); got != (Affine{1, 0, 16, 0, 1, 16}) {
		t.Errorf("got %v", got)
	}
}

func TestCropAndFlip(t *testing.T) {
	in, shifts, flips, repeats := input(32, 32), map[[2]float32]bool{}, 0, 0
	for row := range int32(draws) {
		crop, both := draw(in, 0, row, Crop), draw(in, 0, row, Flip, Crop)
		shifts[[2]float32{crop[2], crop[5]}] = true
		if both == (Affine{-1, 0, crop[2] + 31, 0, 1, crop[5]}) {
			flips++
		} else if both != crop {
			t.Fatalf("flipping changed the crop %v into %v", crop, both)
		}
		if draw(in, 1, row, Crop) == crop {
			repeats++
		}
	}
	if len(shifts) != 81 || !shifts[[2]float32{-4, 4}] || !shifts[[2]float32{4, -4}] {
		t.Errorf("%d shifts, want the 81 from -4 to 4", len(shifts))
	}
	if math.Abs(float64(flips)-draws/2) > 2*math.Sqrt(draws) || repeats > draws/40 {
		t.Errorf("%d flips, and %d crops repeated in the next epoch, in %d", flips, repeats, draws)
	}
}

func TestResizedCropStaysInside(t *testing.T) {
	least, most := 1.0, 0.0
	for row := range int32(draws) {
		m := draw(input(224, 256), 0, row, ResizedCrop)
		left, top := m.at(0, 0)
		right, bottom := m.at(223, 223)
		aspect, area := (right-left+1)/(bottom-top+1), (right-left+1)*(bottom-top+1)/256/256
		if !(min(left, top) >= 0 && max(right, bottom) < 255.001 && aspect > 0.73 && aspect < 1.36) {
			t.Fatalf("the crop is x %v to %v, y %v to %v", left, right, top, bottom)
		}
		least, most = min(least, area), max(most, area)
	}
	if !(least > 0.078 && least < 0.085 && most > 0.97) {
		t.Errorf("areas run from %v to %v, want 0.08 to 1", least, most)
	}
}

func TestRotationKeepsTheCentre(t *testing.T) {
	least, most := 0.0, 0.0
	for row := range int32(draws) {
		m := draw(input(28, 32), 0, row, Rotate)
		if x, y := m.at(13.5, 13.5); !(math.Hypot(x-15.5, y-15.5) < 1e-4) || m[0] != m[4] || m[1] != -m[3] {
			t.Fatalf("%v is no rotation about the centre", m)
		}
		degrees := math.Asin(float64(m[3])) * 180 / math.Pi
		least, most = min(least, degrees), max(most, degrees)
	}
	if !(least > -15.001 && least < -14.9 && most < 15.001 && most > 14.9) {
		t.Errorf("angles run from %v to %v", least, most)
	}
}
