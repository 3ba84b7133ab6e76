package conformance

import (
	"errors"
	"math/rand/v2"

	"handoff/internal/nn/graph"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/lowered"
	"handoff/internal/nn/reference"
	"handoff/internal/rng"
)

// lossCases checks the value and gradient of every loss, at ordinary logits and at logits near ±80.
func lossCases() []Case {
	extreme := func(r *rand.Rand) float64 { return float64(160*r.IntN(2)-80) + r.Float64() }
	var cases []Case
	for _, name := range loss.Names() {
		cases = append(cases,
			// A logit of 80 is itself known only to 4e-6, and so is any exponential of it.
			Case{Name: "loss/" + name, run: lossCheck{name, 0, (*rand.Rand).NormFloat64, summed}.run},
			Case{Name: "loss/" + name + "-extremes", run: lossCheck{name, 0, extreme, transformed}.run})
		if loss.TraitsOf(name).Teams {
			cases = append(cases,
				Case{Name: "loss/" + name + "-team", run: lossCheck{name, 3, (*rand.Rand).NormFloat64, summed}.run},
				Case{Name: "loss/" + name + "-team-extremes", run: lossCheck{name, 3, extreme, transformed}.run})
		}
	}
	return cases
}

type lossCheck struct {
	name      string
	experts   int
	logit     func(*rand.Rand) float64
	tolerance float64
}

func (c lossCheck) run(backend lowered.Backend, j *judge) error {
	const rows, tasks = 19, 3
	classes := 2 // which every loss but a regression takes
	if c.name == loss.Squared || c.name == loss.Absolute {
		classes = 1
	}
	l, err := loss.New(loss.Spec{Name: c.name, Experts: c.experts}, classes, tasks)
	if err != nil {
		return err
	}
	b := graph.NewTraining(0)
	logits := b.Floats("logits", rows, tasks, l.Outputs())
	value := l.Build(logits)
	p, err := b.Lower(c.name, map[string]graph.Tensor{"value": value, "gradient": b.Gradients(value, logits)[0]})
	if err != nil {
		return err
	}
	feeds := lowered.Feeds{}
	for _, v := range p.Values {
		if v.Storage != lowered.Feed {
			continue
		}
		r, data := rng.New(0, v.Name).Rand(), lowered.Data{}
		for range v.Len() {
			number := float64(r.IntN(3)) / 2
			if v.Name == "logits" {
				number = c.logit(r)
			}
			data.Floats, data.Ints = append(data.Floats, float32(number)), append(data.Ints, int32(r.IntN(classes)))
		}
		feeds[v.Name] = data
	}
	var values, gradients [2][]float32
	for i, backend := range []lowered.Backend{backend, reference.Backend{}} {
		if err := drive(backend, []*lowered.Plan{p}, nil, func(d *driver) {
			d.run(p, feeds)
			values[i], gradients[i] = d.output("value", 1), d.output("gradient", logits.Len())
		}); err != nil {
			return err
		}
	}
	return errors.Join(j.elements("loss", values[0], values[1], summed), j.elements("gradient", gradients[0], gradients[1], c.tolerance))
}
