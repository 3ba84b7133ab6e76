package workers

import (
	"context"
	"slices"
	"sync"

	"handoff/internal/cluster/runner"
)

// usablePercent of a GPU's memory may be reserved by jobs that share it.
const usablePercent = 90

// device is the CPU or one GPU.
type device struct {
	name    string
	command runner.Command
	kinds   map[string]int // as the worker has announced them
	slots   int
	isGPU   bool

	seats  []*seat
	memory int64 // as its runners report it
	full   bool  // a job did not fit, and none has left since
}

// seat is one job's place on a device.
type seat struct {
	room     *room
	device   *device
	reserved int64
	refused  bool
}

// room hands out the seats of some devices.
type room struct {
	mu      sync.Mutex
	devices []*device
	changed chan struct{} // closed and replaced whenever room may have appeared
}

func newRoom(devices []*device) *room { return &room{devices: devices, changed: make(chan struct{})} }

// hasRoom guesses, for a GPU, that the next job will be no larger than the largest that is there.
func (d *device) hasRoom() bool {
	if !d.isGPU || len(d.seats) == 0 || len(d.seats) >= d.slots {
		return len(d.seats) < d.slots
	}
	var largest int64
	for _, s := range d.seats {
		if s.reserved == 0 {
			return false // it has not said what it needs
		}
		largest = max(largest, s.reserved)
	}
	return !d.full && d.fits(largest)
}

func (d *device) fits(more int64) bool {
	for _, s := range d.seats {
		more += s.reserved
	}
	return more <= d.memory/100*usablePercent
}

// whenFree calls use, under the lock, with the emptiest device that has room, unless ctx ends first.
func (r *room) whenFree(ctx context.Context, use func(*device)) {
	for ctx.Err() == nil {
		r.mu.Lock()
		var best *device
		for _, d := range r.devices {
			if d.hasRoom() && (best == nil || len(d.seats) < len(best.seats)) {
				best = d
			}
		}
		changed := r.changed
		if best != nil {
			use(best)
			r.mu.Unlock()
			return
		}
		r.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

// await returns when there is room, or ctx has ended.
func (r *room) await(ctx context.Context) { r.whenFree(ctx, func(*device) {}) }

// take waits for a seat. It returns nil if ctx ends first.
func (r *room) take(ctx context.Context) (s *seat) {
	r.whenFree(ctx, func(d *device) {
		s = &seat{room: r, device: d}
		d.seats = append(d.seats, s)
	})
	return s
}

func (r *room) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	close(r.changed)
	r.changed = make(chan struct{})
}

// reserve reports whether the seat's job may have this much memory. Alone, it may have any amount:
// if the device has too little, the runner says so best.
func (s *seat) reserve(wish runner.Reservation) (granted bool) {
	s.room.update(func() {
		d := s.device
		d.memory = wish.Total
		if granted = len(d.seats) == 1 || d.fits(wish.Bytes-s.reserved); granted {
			s.reserved = wish.Bytes
		} else {
			s.refused, d.full = true, true
		}
	})
	return granted
}

// giveWay is for a runner that did not start. It reports whether the others on its GPU may be the
// cause, as when the GPU admits only one process, and then closes the GPU until one of them leaves.
func (s *seat) giveWay() bool {
	s.room.update(func() {
		if s.device.isGPU && len(s.device.seats) > 1 {
			s.refused, s.device.full = true, true
		}
	})
	return s.refused
}

func (s *seat) leave() {
	s.room.update(func() {
		s.device.seats = slices.DeleteFunc(s.device.seats, func(other *seat) bool { return other == s })
		s.device.full = s.device.full && s.refused
	})
}
