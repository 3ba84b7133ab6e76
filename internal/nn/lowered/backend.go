package lowered

import (
	"fmt"
	"time"
)

// Backend runs plans on one kind of device, at the precision that it was made with.
type Backend interface {
	// Open prepares plans that share their state and one arena. Pinned is nil, or what
	// Session.Pinned returned in the run that is being resumed.
	Open(plans []*Plan, pinned []byte) (Session, error)
}

// Session holds the state of a set of plans. It is used by one goroutine at a time, which need not
// always be the same one.
type Session interface {
	// Write sets the named state. The length must match.
	Write(name string, data []float32) error
	// Read waits for every run so far and copies out the named state. The length must match.
	Read(name string, into []float32) error
	// Bind sets the named table, replacing any earlier one. The session may keep the slice, so
	// the caller leaves it unchanged.
	Bind(name string, rows []byte) error
	// Run executes one of the plans given to Open. It may return before the work is done, and a
	// later call then reports any failure, but the caller may reuse the feeds at once.
	Run(p *Plan, feeds Feeds) error
	// Output waits for the latest run and copies out one of its outputs. The length must match.
	Output(name string, into []float32) error
	// Sync waits for every run so far.
	Sync() error
	// Pinned returns the choices, if any, that the backend made by timing and that affect rounding.
	// A checkpoint keeps them, so that a resumed run repeats the same arithmetic.
	Pinned() []byte
	// Close frees the session.
	Close() error
}

// Accelerator is a Backend that is fastest on large batches, and for which each plan is slow to open.
type Accelerator interface {
	// BatchFactor returns how many times the rows of an inference plan the device should take at once.
	BatchFactor(p *Plan) int
}

// Overlapper is a Session whose device goes on working while the host collects an earlier output.
type Overlapper interface {
	// StartOutput is Output without the wait: into is filled once wait has returned, whatever has run
	// in between. Call each wait once, and have no more than two outstanding.
	StartOutput(name string, into []float32) (wait func() error, err error)
}

// StartOutput is Overlapper.StartOutput for any session.
func StartOutput(s Session, name string, into []float32) (wait func() error, err error) {
	if o, ok := s.(Overlapper); ok {
		return o.StartOutput(name, into)
	}
	return func() error { return nil }, s.Output(name, into)
}

// Timing is the cost of one step of a run, with any instructions that the backend fused into it.
type Timing struct {
	Op      string // such as "conv_winograd_backward"
	Shape   string // such as "128x32x32x16->16 3x3/1"
	Elapsed time.Duration
	// FLOPs counts convolutions and matrix products by the direct algorithm, or is 0. Winograd's
	// needs fewer, so its rate can exceed the machine's peak.
	FLOPs int64
}

// Data is the content of one buffer, in the field that matches its type.
type Data struct {
	Floats []float32
	Ints   []int32
	Bytes  []byte
}

// Feeds holds a run's feeds by name. Those that the plan lacks are ignored.
type Feeds map[string]Data

// CheckFeeds reports a feed of the plan that is missing, or has the wrong type or length.
func (p *Plan) CheckFeeds(feeds Feeds) error {
	for i := range p.Values {
		v := &p.Values[i]
		if v.Storage != Feed {
			continue
		}
		data := feeds[v.Name]
		n, field := len(data.Floats), "floats"
		switch v.Type {
		case Int32:
			n, field = len(data.Ints), "ints"
		case Uint8:
			n, field = len(data.Bytes), "bytes"
		}
		if n != v.Len() {
			return fmt.Errorf("plan %q: feed %q has %d %s, want %d", p.Name, v.Name, n, field, v.Len())
		}
	}
	return nil
}
