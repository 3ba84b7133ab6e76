package conformance

import (
	"errors"

	"handoff/internal/nn/lowered"
)

// driver wraps a session and keeps its first error, so that a case reads as a list of steps.
type driver struct {
	session lowered.Session
	err     error
}

// drive opens a session, runs steps on it, and closes it.
func drive(backend lowered.Backend, plans []*lowered.Plan, pinned []byte, steps func(*driver)) error {
	session, err := backend.Open(plans, pinned)
	if err != nil {
		return err
	}
	d := &driver{session: session}
	steps(d)
	return errors.Join(d.err, session.Close())
}

func (d *driver) do(step func() error) {
	if d.err == nil {
		d.err = step()
	}
}

func (d *driver) write(name string, data []float32) {
	d.do(func() error { return d.session.Write(name, data) })
}

func (d *driver) bind(name string, rows []byte) {
	d.do(func() error { return d.session.Bind(name, rows) })
}

func (d *driver) run(p *lowered.Plan, feeds lowered.Feeds) {
	d.do(func() error { return d.session.Run(p, feeds) })
}

func (d *driver) read(name string, n int) []float32 {
	data := make([]float32, n)
	d.do(func() error { return d.session.Read(name, data) })
	return data
}

func (d *driver) output(name string, n int) []float32 {
	data := make([]float32, n)
	d.do(func() error { return d.session.Output(name, data) })
	return data
}

// planner collects plans, and keeps the errors met in making them.
type planner struct {
	plans []*lowered.Plan
	err   error
}

func (p *planner) add(made *lowered.Plan, err error) *lowered.Plan {
	p.plans, p.err = append(p.plans, made), errors.Join(p.err, err)
	return made
}
