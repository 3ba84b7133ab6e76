package evaluate

import (
	"slices"

	"handoff/internal/deferral"
)

// The sizes of the parts of Confidences.
const (
	CalibrationBins = 10
	HistogramBins   = 20
	scatterPoints   = 600
)

// Confidences describes the first two stages of a cascade (Jitkrittum et al. 2023, appendices D and E.4).
type Confidences struct {
	// Calibration splits the rows by max p1 into equal bins.
	Calibration [CalibrationBins]CalibrationBin `json:"calibration"`
	// Groups holds the rows of the classes outside Spec.Focus, then those of the classes in it.
	Groups [2]ClassGroup `json:"groups"`
}

// CalibrationBin counts rows of similar confidence.
type CalibrationBin struct {
	Rows   int `json:"rows"`
	Wrong  int `json:"wrong"`  // the first stage is wrong
	Mended int `json:"mended"` // and the second is right
}

// ClassGroup describes the rows of some classes.
type ClassGroup struct {
	Rows int `json:"rows"`
	// Histograms counts max p1 and max p2 over [0, 1], then max p2 - max p1 and p2[y] - p1[y] over [-1, 1].
	Histograms [4][HistogramBins]int `json:"histograms"`
	// Scatter holds (max p1, max p2) of evenly spaced rows.
	Scatter [][2]float32 `json:"scatter,omitempty"`
}

func bin(share float64, bins int) int { return max(0, min(int(share*float64(bins)), bins-1)) }

// describeConfidences returns nil unless the first stage is a classifier and the second, which is no
// member of a team, has probabilities.
func describeConfidences(s deferral.System, focus []int) *Confidences {
	if s.Team > 1 || !s.Stages[0].Columns.Has(deferral.Classifier) || !s.Stages[1].Columns.Has(deferral.PlainAnswers) {
		return nil
	}
	var c Confidences
	focus = slices.Sorted(slices.Values(focus))
	stride := (len(s.Labels) + scatterPoints - 1) / scatterPoints
	for row, label := range s.Labels {
		first, second := s.Stages[0].At(row), s.Stages[1].At(row)
		calibration := &c.Calibration[bin(first.Confidence, CalibrationBins)]
		calibration.Rows++
		if first.Answer != label {
			calibration.Wrong++
			calibration.Mended += int(second.Quality)
		}
		group := &c.Groups[0]
		if _, found := slices.BinarySearch(focus, int(label)); found {
			group = &c.Groups[1]
		}
		for i, share := range [4]float64{
			first.Confidence,
			second.Confidence,
			(second.Confidence - first.Confidence + 1) / 2,
			(second.Truth - first.Truth + 1) / 2,
		} {
			group.Histograms[i][bin(share, HistogramBins)]++
		}
		if group.Rows%stride == 0 {
			group.Scatter = append(group.Scatter, [2]float32{float32(first.Confidence), float32(second.Confidence)})
		}
		group.Rows++
	}
	return &c
}
