package workers

import (
	"context"
	"slices"

	"handoff/internal/cluster/queue"
)

// intake is some pools' queues, and the allocator of the slots in which their jobs run.
type intake struct {
	pools     []queue.Pool
	allocator *allocator
	// host is set if the jobs are commands that reserve whole GPUs, n of them for pools[n-1]. It starts their runners.
	host *device
}

// usable returns how many of the pools could have a job run, as far as whole GPUs decide that, and a
// channel that is closed when this may have changed.
func (l intake) usable() (int, <-chan struct{}) {
	a := l.allocator
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case l.host != nil:
		return len(a.idle()), a.changed
	case slices.ContainsFunc(a.devices, func(d *device) bool { return !d.held }):
		return len(l.pools), a.changed
	}
	return 0, a.changed
}

// whileUsable calls consume with the usable pools, anew whenever they change, until ctx ends or consume
// fails. The tasks of the others stay in their queues, for a worker that has the GPUs free.
func (l intake) whileUsable(ctx context.Context, consume func(context.Context, []queue.Pool) error) (err error) {
	for err == nil && ctx.Err() == nil {
		count, changed := l.usable()
		same, stop := context.WithCancel(ctx)
		go func() {
			defer stop()
			for now := count; now == count && same.Err() == nil; now, changed = l.usable() {
				select {
				case <-same.Done():
				case <-changed:
				}
			}
		}()
		if count > 0 {
			err = consume(same, l.pools[:count])
		} else {
			<-same.Done()
		}
		stop()
	}
	return err
}

// admit calls start with a slot for a task, and returns when there may be room for another. It drops
// the task if ctx ends first, or if its GPUs have just been taken; a coordinator offers it again.
func (l intake) admit(ctx context.Context, task queue.Task, start func(*slot)) {
	if l.host == nil {
		if s := l.allocator.take(ctx); s != nil {
			start(s)
			l.allocator.await(ctx)
		}
		return
	}
	gpus, _ := task.Job.Device.CommandGPUs()
	if s := l.allocator.takeWhole(gpus, *l.host); s != nil {
		start(s)
	}
}
