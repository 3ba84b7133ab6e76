//go:build gpu

package card

import "handoff/gpu/internal/driver"

// branch is a second queue, for the instructions that a program forks.
type branch struct {
	Queue
	trunk          driver.Stream
	forked, joined driver.Event
}

// BindBranched is Bind for a whole program, with the instructions that it forks on a second stream.
// Closing scope waits for that stream.
func (c *Card) BindBranched(scope *driver.Scope, p Placed) (steps Steps, err error) {
	b := &branch{trunk: c.Stream}
	if b.Stream, err = scope.NewStream(); err != nil {
		return nil, err
	}
	if c.CuDNN != nil { // a handle has scratch memory, so two streams cannot share one
		if b.CuDNN, err = c.CuDNN.Another(b.Stream.Handle()); err != nil {
			return nil, err
		}
		scope.Add(b.CuDNN.Close)
	}
	if b.forked, err = scope.NewEvent(); err != nil {
		return nil, err
	}
	if b.joined, err = scope.NewEvent(); err != nil {
		return nil, err
	}
	steps, err = c.bind(scope, p, p.Instrs, b)
	scope.Add(b.Stream.Sync)
	return steps, err
}

func (b *branch) fork() error { return b.Stream.Follow(b.trunk, b.forked) }
func (b *branch) join() error { return b.trunk.Follow(b.Stream, b.joined) }
