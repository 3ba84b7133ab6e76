package synth

import (
	"math"

	"handoff/internal/rng"
)

// maxMoment bounds the means and the variances, which are uniform below it.
const maxMoment = 10

// Gaussians is two groups of two classes, each of the four a Gaussian with a diagonal covariance,
// after Mozannar and Sontag (2020).
type Gaussians struct {
	Train      int     `yaml:"train" min:"1" max:"1000000"`
	Test       int     `yaml:"test" min:"1" max:"1000000"`
	Dimensions int     `yaml:"dimensions" min:"1" max:"100"`
	GroupShare float64 `yaml:"group_share" min:"0" max:"1"` // of group 1
	// Seed fixes the distribution and the points. Without it, each seed of a sweep draws its own.
	Seed *int64 `yaml:"seed"`
}

// SetDefaults gives the settings their defaults.
func (g *Gaussians) SetDefaults() {
	*g = Gaussians{Train: 1000, Test: 1000, Dimensions: 10, GroupShare: 0.5}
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
	var s Sample
	for row := range g.Train + g.Test {
		stream := rng.New(seed, "gaussians/train").Sub(uint64(row))
		if row >= g.Train {
			stream = rng.New(seed, "gaussians/test").Sub(uint64(row - g.Train))
		}
		r := stream.Rand()
		label, group := int32(r.IntN(2)), int32(0)
		if r.Float64() < g.GroupShare {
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
