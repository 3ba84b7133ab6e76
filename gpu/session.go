//go:build gpu

package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"handoff/gpu/internal/card"
	"handoff/gpu/internal/driver"
	"handoff/internal/nn/lowered"
)

// array is a range of device memory.
type array struct {
	address driver.Pointer
	bytes   int
}

// table is a data set that stays on the device.
type table struct {
	address driver.Pointer
	scope   driver.Scope
}

// session implements lowered.Session.
type session struct {
	backend
	card     *card.Card
	scope    driver.Scope
	programs []*program
	state    map[string]array
	allState array
	tables   map[string]*table
	feeder   feeder
	outboxes [2]outbox
	pinned   []byte
	latest   *program
}

func (s *session) findState(name string, length int) (driver.Pointer, error) {
	state, ok := s.state[name]
	if !ok {
		return 0, fmt.Errorf("there is no state %q", name)
	}
	if state.bytes != 4*length {
		return 0, fmt.Errorf("state %q has %d elements, not %d", name, state.bytes/4, length)
	}
	return state.address, nil
}

// do runs f on the card. A replayed graph does not say which of its launches failed.
func (s *session) do(f func() error) error {
	err := s.card.Do(f)
	if _, ofDriver := errors.AsType[*driver.Error](err); ofDriver && s.latest != nil && s.latest.graph != nil {
		return fmt.Errorf("%s failed in or after plan %q (HANDOFF_CUDA_DEBUG=1 finds the launch): %w", s.card.Name, s.latest.Name, err)
	}
	return err
}

func (s *session) Write(name string, data []float32) error {
	address, err := s.findState(name, len(data))
	if err != nil {
		return err
	}
	return s.do(func() error { return s.card.Stream.Upload(address, driver.Bytes(data)) })
}

func (s *session) Read(name string, into []float32) error {
	address, err := s.findState(name, len(into))
	if err != nil {
		return err
	}
	return s.download(into, address)
}

func (s *session) findOutput(name string, length int) (driver.Pointer, error) {
	if s.latest == nil {
		return 0, fmt.Errorf("there is no output %q before a run", name)
	}
	id, ok := s.latest.Outputs[name]
	if !ok {
		return 0, fmt.Errorf("plan %q has no output %q", s.latest.Name, name)
	}
	if n := s.latest.Values[id].Len(); n != length {
		return 0, fmt.Errorf("output %q has %d elements, not %d", name, n, length)
	}
	return s.latest.Addresses[id], nil
}

func (s *session) Output(name string, into []float32) error {
	address, err := s.findOutput(name, len(into))
	if err != nil {
		return err
	}
	return s.download(into, address)
}

func (s *session) download(into []float32, from driver.Pointer) error {
	return s.do(func() error { return s.card.Stream.Download(driver.Bytes(into), from) })
}

func (s *session) Bind(name string, rows []byte) error {
	return s.do(func() (err error) {
		if err := s.dropTable(name); err != nil {
			return err
		}
		budget, t := &s.device.budget, &table{}
		if err := budget.claim(s.ctx, len(rows), len(rows), "the data set, besides the model,", modelAdvice); err != nil {
			return err
		}
		if t.address, err = budget.alloc(&t.scope, len(rows)); err != nil {
			return err
		}
		s.tables[name] = t
		return s.card.Stream.Upload(t.address, rows)
	})
}

// dropTable frees a table, and has every program bound again, since they hold its address.
func (s *session) dropTable(name string) error {
	old, ok := s.tables[name]
	if !ok {
		return nil
	}
	delete(s.tables, name)
	err := s.card.Stream.Sync()
	for _, p := range s.programs {
		err = errors.Join(err, p.unbind())
	}
	return errors.Join(err, old.scope.Close())
}

func (s *session) Run(source *lowered.Plan, feeds lowered.Feeds) error {
	at := slices.IndexFunc(s.programs, func(p *program) bool { return p.source == source })
	if at < 0 {
		return fmt.Errorf("plan %q is not one of this session's", source.Name)
	}
	if err := source.CheckFeeds(feeds); err != nil {
		return err
	}
	p := s.programs[at]
	return s.do(func() error {
		s.card.GiveWay(s.ctx)
		if err := s.feeder.send(s.card.Stream, p, feeds); err != nil {
			return err
		}
		s.latest = p
		return s.run(p)
	})
}

func (s *session) Sync() error { return s.do(s.card.Stream.Sync) }

func (s *session) Pinned() []byte { return s.pinned }

func (s *session) Close() error {
	return s.do(func() error {
		// After a fault every call fails alike, so the first error tells all.
		errs := []error{s.card.Stream.Sync()}
		for _, p := range s.programs {
			errs = append(errs, p.unbind())
		}
		for _, t := range s.tables {
			errs = append(errs, t.scope.Close())
		}
		s.programs, s.state, s.tables, s.latest = nil, nil, nil, nil
		return cmp.Or(append(errs, s.scope.Close())...)
	})
}
