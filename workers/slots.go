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
	pin     string // what CUDA_VISIBLE_DEVICES calls it

	taken  []*slot
	memory int64 // as its runners report it
	full   bool  // a job did not fit, and none has left since
	held   bool  // a command has all of it
}

// slot is one job's place on a device.
type slot struct {
	allocator *allocator
	device    *device
	reserved  int64
	refused   bool
	whole     []*device // the GPUs that a command holds
}

// allocator hands out the slots of some devices.
type allocator struct {
	mu      sync.Mutex
	devices []*device
	changed chan struct{} // closed and replaced whenever a slot is taken, or may have become free
}

func newAllocator(devices []*device) *allocator {
	return &allocator{devices: devices, changed: make(chan struct{})}
}

// hasFreeSlot guesses, for a GPU, that the next job will be no larger than the largest that is there.
func (d *device) hasFreeSlot() bool {
	if !d.isGPU || len(d.taken) == 0 || len(d.taken) >= d.slots {
		return len(d.taken) < d.slots && !d.held
	}
	var largest int64
	for _, s := range d.taken {
		if s.reserved == 0 {
			return false // it has not said what it needs
		}
		largest = max(largest, s.reserved)
	}
	return !d.full && d.fits(largest)
}

func (d *device) fits(more int64) bool {
	for _, s := range d.taken {
		more += s.reserved
	}
	return more <= d.memory/100*usablePercent
}

// whenFree calls use, under the lock, with the emptiest device that has a free slot, unless ctx ends first.
func (a *allocator) whenFree(ctx context.Context, use func(*device)) {
	for ctx.Err() == nil {
		a.mu.Lock()
		var best *device
		for _, d := range a.devices {
			if d.hasFreeSlot() && (best == nil || len(d.taken) < len(best.taken)) {
				best = d
			}
		}
		changed := a.changed
		if best != nil {
			use(best)
			a.mu.Unlock()
			return
		}
		a.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

// await returns when a slot is free, or ctx has ended.
func (a *allocator) await(ctx context.Context) { a.whenFree(ctx, func(*device) {}) }

// take waits for a slot. It returns nil if ctx ends first.
func (a *allocator) take(ctx context.Context) (s *slot) {
	a.whenFree(ctx, func(d *device) {
		s = &slot{allocator: a, device: d}
		d.taken = append(d.taken, s)
	})
	a.update(func() {}) // the device is no longer idle
	return s
}

func (a *allocator) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	close(a.changed)
	a.changed = make(chan struct{})
}

// reserve reports whether the slot's job may have this much memory. Alone, it may have any amount:
// if the device has too little, the runner says so best.
func (s *slot) reserve(wish runner.Reservation) (granted bool) {
	s.allocator.update(func() {
		d := s.device
		d.memory = wish.Total
		if granted = len(d.taken) == 1 || d.fits(wish.Bytes-s.reserved); granted {
			s.reserved = wish.Bytes
		} else {
			s.refused, d.full = true, true
		}
	})
	return granted
}

// giveWay is for a runner that did not start. It reports whether the others on its GPU may be the
// cause, as when the GPU admits only one process, and then closes the GPU until one of them leaves.
func (s *slot) giveWay() bool {
	s.allocator.update(func() {
		if s.device.isGPU && len(s.device.taken) > 1 {
			s.refused, s.device.full = true, true
		}
	})
	return s.refused
}

func (s *slot) leave() {
	s.allocator.update(func() {
		s.device.taken = slices.DeleteFunc(s.device.taken, func(other *slot) bool { return other == s })
		s.device.full = s.device.full && s.refused
		for _, gpu := range s.whole {
			gpu.held = false
		}
	})
}
