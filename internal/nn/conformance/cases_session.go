package conformance

import (
	"errors"
	"fmt"

	"handoff/internal/nn/graph"
	"handoff/internal/nn/lowered"
)

func sessionCases() []Case {
	return []Case{
		{Name: "session/state-starts-at-zero", run: withSum(func(d *driver, p *lowered.Plan, j *judge) error {
			d.run(p, lowered.Feeds{"x": {Floats: []float32{1, 2, 3}}})
			return j.elements("sum", d.output("sum", 3), []float32{1, 2, 3}, exact)
		})},
		{Name: "session/copies-what-it-is-given", run: withSum(func(d *driver, p *lowered.Plan, j *judge) error {
			data := []float32{1, 2, 3}
			d.write("state", data)
			data[0] = 10
			d.run(p, lowered.Feeds{"x": {Floats: data}})
			clear(data)
			return errors.Join(
				j.elements("sum", d.output("sum", 3), []float32{11, 4, 6}, exact),
				j.elements("state", d.read("state", 3), []float32{1, 2, 3}, exact))
		})},
		{Name: "session/refuses-misuse", run: withSum(refusesMisuse)},
	}
}

// withSum runs a check on a session whose one plan adds the feed "x" and the state "state".
func withSum(check func(*driver, *lowered.Plan, *judge) error) func(lowered.Backend, *judge) error {
	return func(backend lowered.Backend, j *judge) error {
		b := graph.NewInference()
		p, err := b.Lower("sum", map[string]graph.Tensor{"sum": b.Floats("x", 3).Add(b.Buffer("state", 3))})
		if err != nil {
			return err
		}
		return drive(backend, []*lowered.Plan{p}, nil, func(d *driver) {
			verdict := check(d, p, j)
			d.do(func() error { return verdict })
		})
	}
}

func refusesMisuse(d *driver, p *lowered.Plan, _ *judge) error {
	s, three, four := d.session, make([]float32, 3), make([]float32, 4)
	d.run(p, lowered.Feeds{"x": {Floats: three}})
	for _, attempt := range []struct {
		what string
		err  error
	}{
		{"reading an unknown output", s.Output("other", three)},
		{"reading an output of another length", s.Output("sum", four)},
		{"writing unknown state", s.Write("other", three)},
		{"writing state of another length", s.Write("state", four)},
		{"reading unknown state", s.Read("other", three)},
		{"reading state of another length", s.Read("state", four)},
		{"running without a feed", s.Run(p, nil)},
		{"running with a feed of another length", s.Run(p, lowered.Feeds{"x": {Floats: four}})},
		{"running another session's plan", s.Run(&lowered.Plan{Name: "other"}, nil)},
	} {
		if attempt.err == nil {
			return fmt.Errorf("%s gave no error", attempt.what)
		}
	}
	return s.Sync()
}
