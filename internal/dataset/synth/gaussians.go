package synth

import (
	"math"

	"handoff/internal/fault"
	"handoff/internal/rng"
)

// maxMoment bounds the means and the variances, which are uniform below it.
const maxMoment = 10

// Gaussians is two groups of two classes, each of the four a Gaussian with a diagonal covariance,
// after Mozannar and Sontag (2020).
type Gaussians struct {
	Train      int `yaml:"train" min:"1" max:"1000000"`
	Test       int `yaml:"test" min:"1" max:"1000000"`
	Dimensions int `yaml:"dimensions" min:"1" max:"100"`
	// GroupShare is the share of group 1, or the range from which each seed draws it uniformly.
	GroupShare []float64 `yaml:"group_share" min:"0" max:"1"`
	// Seed fixes the distribution and the points. Without it, each seed of a sweep draws its own.
	Seed *int64 `yaml:"seed"`
}

// SetDefaults gives the settings their defaults.
func (g *Gaussians) SetDefaults() {
	*g = Gaussians{Train: 1000, Test: 1000, Dimensions: 10, GroupShare: []float64{0.5}}
}

// Validate checks the share.
func (g *Gaussians) Validate() error {
	if n := len(g.GroupShare); n < 1 || n > 2 || g.GroupShare[0] > g.GroupShare[n-1] {
		return fault.Setting("group_share", "needs a number, or the least and the most of a range, such as [0.02, 0.98]")
	}
	return nil
}

// Sample is the training rows and then the test rows.
type Sample struct {
	Features       []float32 // rows x dimensions
	Labels, Groups []int32
}

// Sample draws a distribution, and points from it.
func (g Gaussians) Sample(seed int64) Sample {
	if g.Seed != nil {
		seed = *g.Seed
	}
	means, variances := rng.New(seed, "gaussians/means"), rng.New(seed, "gaussians/variances")
	least, most := g.GroupShare[0], g.GroupShare[len(g.GroupShare)-1]
	share := least + float64((most-least)*rng.New(seed, "gaussians/share").Float(0)) // unfused, for equal rows on every processor
	var s Sample
	for row := range g.Train + g.Test {
		stream := rng.New(seed, "gaussians/train").Sub(uint64(row))
		if row >= g.Train {
			stream = rng.New(seed, "gaussians/test").Sub(uint64(row - g.Train))
		}
		r := stream.Rand()
		label, group := int32(r.IntN(2)), int32(0)
		if r.Float64() < share {
			group = 1
		}
		for d := range g.Dimensions {
			at := uint64(4*d) + uint64(2*group+label)
			v := maxMoment*means.Float(at) + math.Sqrt(maxMoment*variances.Float(at))*r.NormFloat64()
			s.Features = append(s.Features, float32(v))
		}
		s.Labels, s.Groups = append(s.Labels, label), append(s.Groups, group)
	}
	return s
}
