//go:build gpu

package gpu

import (
	"handoff/gpu/internal/driver"
	"handoff/internal/nn/lowered"
)

// feedSlots is how many runs the host may be ahead of the device.
const feedSlots = 2

// feeder carries feeds to the device on a stream of its own, so that one run's arrive while the
// run before is computed. A graph reads its feeds at fixed addresses, so they take a last, short
// step within the device.
type feeder struct {
	stream driver.Stream
	slots  [feedSlots]slot
	runs   int
}

type slot struct {
	pinned         []byte
	staged         driver.Pointer
	arrived, taken driver.Event
}

func (f *feeder) open(scope *driver.Scope, budget *budget, bytes int) (err error) {
	if bytes == 0 {
		return nil
	}
	for i := range f.slots {
		if err := f.slots[i].open(scope, budget, bytes); err != nil {
			return err
		}
	}
	f.stream, err = scope.NewStream()
	return err
}

func (s *slot) open(scope *driver.Scope, budget *budget, bytes int) (err error) {
	if s.pinned, err = scope.AllocPinned(bytes); err != nil {
		return err
	}
	if s.staged, err = budget.alloc(scope, bytes); err != nil {
		return err
	}
	if s.arrived, err = scope.NewEvent(); err != nil {
		return err
	}
	s.taken, err = scope.NewEvent()
	return err
}

// send queues a program's feeds on the stream that will run it.
func (f *feeder) send(compute driver.Stream, p *program, feeds lowered.Feeds) error {
	if p.feeds.bytes == 0 {
		return nil
	}
	s := &f.slots[f.runs%feedSlots]
	f.runs++
	if err := s.taken.Wait(); err != nil {
		return err
	}
	for _, id := range p.fed {
		v := &p.Values[id]
		into, data := s.pinned[p.Addresses[id]-p.feeds.address:], feeds[v.Name]
		switch v.Type {
		case lowered.Int32:
			copy(into, driver.Bytes(data.Ints))
		case lowered.Uint8:
			copy(into, data.Bytes)
		default:
			copy(into, driver.Bytes(data.Floats))
		}
	}
	if err := f.stream.StartUpload(s.staged, s.pinned[:p.feeds.bytes]); err != nil {
		return err
	}
	if err := compute.Follow(f.stream, s.arrived); err != nil {
		return err
	}
	if err := compute.Copy(p.feeds.address, s.staged, p.feeds.bytes); err != nil {
		return err
	}
	return compute.Record(s.taken)
}
