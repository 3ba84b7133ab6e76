//go:build gpu

package gpu

import (
	"handoff/gpu/internal/driver"
	"handoff/gpu/internal/lower"
	"handoff/internal/nn/lowered"
)

var (
	_ lowered.Accelerator = backend{}
	_ lowered.Overlapper  = (*session)(nil)
)

// BatchFactor gives a batch up to an eighth of the card, which leaves room to check its convolutions
// and for other jobs. It goes by the card's size and not by what is free, so that a job's rounding
// does not depend on its neighbours.
func (b backend) BatchFactor(p *lowered.Plan) int {
	const most, share = 16, 8
	var total int
	_ = b.device.card.Do(func() (err error) { // opening the plan will meet the same error
		_, total, err = driver.FreeMemory()
		return err
	})
	elements := lowered.Assign(p, func(id lowered.ID) int { return p.Values[id].Len() }, 1).Size
	factor := most
	for factor > 1 && (4*elements*factor > total/share || elements*factor > lower.MaxElements) {
		factor /= 2
	}
	return factor
}

// outbox is pinned memory that an output is copied to while the host goes on.
type outbox struct {
	pinned  []byte
	arrived driver.Event
}

func (s *session) StartOutput(name string, into []float32) (wait func() error, err error) {
	from, err := s.findOutput(name, len(into))
	if err != nil {
		return nil, err
	}
	s.outboxes[0], s.outboxes[1] = s.outboxes[1], s.outboxes[0]
	box, bytes := &s.outboxes[0], driver.Bytes(into)
	err = s.do(func() (err error) {
		if len(box.pinned) < len(bytes) {
			if box.arrived, err = s.scope.NewEvent(); err != nil {
				return err
			}
			if box.pinned, err = s.scope.AllocPinned(len(bytes)); err != nil {
				return err
			}
		}
		if err := s.card.Stream.StartDownload(box.pinned[:len(bytes)], from); err != nil {
			return err
		}
		return s.card.Stream.Record(box.arrived)
	})
	sent := *box
	return func() error {
		err := s.do(sent.arrived.Wait)
		copy(bytes, sent.pinned)
		return err
	}, err
}
