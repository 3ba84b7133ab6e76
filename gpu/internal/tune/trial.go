//go:build gpu

package tune

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"handoff/gpu/internal/card"
	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/driver"
	"handoff/gpu/internal/lower"
	"handoff/internal/nn/lowered"
)

// The largest difference from our own kernel, as a share of the largest element. One missing tap
// in 49 makes a difference of about 0.14.
const (
	toleranceFP32 = 1.0 / 4096
	toleranceBF16 = 1.0 / 64
)

// The reasons for passing over an engine. Any other error is a failure of the device.
var (
	errUnavailable = errors.New("unavailable")
	errWrong       = errors.New("wrong result")
)

func isRejection(err error) bool { return errors.Is(err, errUnavailable) || errors.Is(err, errWrong) }

// trial is a problem on the device, with random inputs and our own kernel's answer.
type trial struct {
	lower.Trial
	card      *card.Card
	problem   cudnn.Problem
	scope     driver.Scope
	addresses []driver.Pointer

	solve, compareOwn, compareAgain card.Steps

	workspace      driver.Pointer
	workspaceBytes int
	workspaceScope driver.Scope
}

// start allocates the trial's arrays in its scope, draws the inputs, and runs our own kernel.
func (t *trial) start() error {
	t.scope.Add(t.workspaceScope.Close)
	for id := range t.Values {
		address, err := t.scope.Alloc(t.Bytes(lowered.ID(id)))
		if err != nil {
			return err
		}
		t.addresses = append(t.addresses, address)
	}
	steps, err := t.card.Bind(&t.scope, card.Placed{Program: t.Program, Addresses: t.addresses}, t.Instrs)
	if err != nil {
		return err
	}
	next := func(part []lowered.Instr) card.Steps {
		taken := steps[:len(part)]
		steps = steps[len(part):]
		return taken
	}
	fill := next(t.Fill)
	t.solve, t.compareOwn, t.compareAgain = next(t.Solve), next(t.CompareOwn), next(t.CompareAgain)
	if err := fill.Queue(); err != nil {
		return err
	}
	if err := t.solve.Queue(); err != nil {
		return err
	}
	return t.card.Stream.Sync()
}

// try builds an engine's plan and checks it, both called directly and replayed from a graph. Until
// the next try, measure times it.
func (t *trial) try(convolution *cudnn.Convolution, engine cudnn.Engine) (p *cudnn.Plan, measure func() (time.Duration, error), err error) {
	if p, err = convolution.Build(engine); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errUnavailable, err)
	}
	if err := t.growWorkspace(p.Workspace); err != nil {
		return nil, nil, err
	}
	queue, once, err := t.runTwice(p)
	if err != nil {
		return nil, nil, fmt.Errorf("running cuDNN's %s on %s: %w", engine, t.problem, err)
	}
	if err := t.judge(engine); err != nil {
		return nil, nil, err
	}
	return p, func() (time.Duration, error) { return t.refine(queue, once) }, nil
}

// judge compares an engine's two results with our own kernel's, and with each other.
func (t *trial) judge(engine cudnn.Engine) error {
	tolerance := float32(toleranceFP32)
	if t.problem.BF16 {
		tolerance = toleranceBF16
	}
	difference, size, err := t.compare(t.compareOwn)
	if err != nil {
		return err
	}
	// Written so that NaN fails. A result that is all zeros would prove nothing.
	if agrees := difference <= tolerance*size && size > 0; !agrees {
		return fmt.Errorf("%w: on %s, %s is off by %g in elements of up to %g", errWrong, t.problem, engine, difference, size)
	}
	if difference, _, err = t.compare(t.compareAgain); err != nil {
		return err
	}
	if difference != 0 {
		return fmt.Errorf("%w: on %s, two runs of %s differ by %g", errWrong, t.problem, engine, difference)
	}
	return nil
}

func (t *trial) growWorkspace(bytes int) error {
	if bytes <= t.workspaceBytes {
		return nil
	}
	if bytes > t.WorkspaceLimit() {
		return fmt.Errorf("%w: an engine for %s wants %d MiB of workspace", errUnavailable, t.problem, bytes>>20)
	}
	t.workspace, t.workspaceBytes = 0, 0
	if err := t.workspaceScope.Close(); err != nil {
		return err
	}
	address, err := t.workspaceScope.Alloc(bytes)
	if driver.IsOutOfMemory(err) {
		return fmt.Errorf("%w: %w", errUnavailable, err)
	}
	if err == nil {
		t.workspace, t.workspaceBytes = address, bytes
	}
	return err
}

// runTwice solves the problem into Got, and then by a graph into Again. It returns what queues the
// second, and how long that took.
func (t *trial) runTwice(p *cudnn.Plan) (queue func() error, took time.Duration, err error) {
	stream := t.card.Stream
	// A call that is refused leaves the device sound, and rules out only this engine.
	refused := func(refusal error) error { return cmp.Or(stream.Sync(), fmt.Errorf("%w: %w", errUnavailable, refusal)) }
	if queue, err = t.prepare(p, t.Got); err != nil {
		return nil, 0, err
	}
	if err := queue(); err != nil {
		return nil, 0, refused(err)
	}
	if queue, err = t.prepare(p, t.Again); err != nil {
		return nil, 0, err
	}
	var scope driver.Scope
	defer scope.Close()
	graph, err := scope.Capture(stream, queue)
	if err != nil {
		return nil, 0, refused(err)
	}
	took, err = stream.Time(func() error { return stream.Replay(graph) })
	return queue, took, err
}

// prepare sets a result and the workspace to NaN, since in training they start as whatever was
// there, and returns what queues the plan.
func (t *trial) prepare(p *cudnn.Plan, into lowered.ID) (queue func() error, err error) {
	stream := t.card.Stream
	if err := cmp.Or(stream.Fill(t.addresses[into], 0xff, t.Bytes(into)), stream.Fill(t.workspace, 0xff, p.Workspace)); err != nil {
		return nil, err
	}
	return p.Bind([3]uintptr{uintptr(t.addresses[t.A]), uintptr(t.addresses[t.B]), uintptr(t.addresses[into])}, uintptr(t.workspace))
}

func (t *trial) compare(steps card.Steps) (difference, size float32, err error) {
	var largest [2]float32
	if err := t.card.Stream.Fill(t.addresses[t.Largest], 0, t.Bytes(t.Largest)); err != nil {
		return 0, 0, err
	}
	if err := steps.Queue(); err != nil {
		return 0, 0, err
	}
	err = t.card.Stream.Download(driver.Bytes(largest[:]), t.addresses[t.Largest])
	return largest[0], largest[1], err
}

func (t *trial) timeOwn() (time.Duration, error) {
	once, err := t.card.Stream.Time(t.solve.Queue)
	if err != nil {
		return 0, err
	}
	return t.refine(t.solve.Queue, once)
}

// refine improves on one timing of a short piece of work, most of which is the host's launching it.
// It times copies of the work in a graph, as it will run in training.
func (t *trial) refine(queue func() error, once time.Duration) (time.Duration, error) {
	const long, copies, rounds = time.Millisecond, 8, 3
	if once >= long {
		return once, nil
	}
	var scope driver.Scope
	defer scope.Close()
	stream := t.card.Stream
	graph, err := scope.Capture(stream, func() error {
		for range copies {
			if err := queue(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	best := once
	for range rounds {
		took, err := stream.Time(func() error { return stream.Replay(graph) })
		if err != nil {
			return 0, err
		}
		best = min(best, took/copies)
	}
	return best, nil
}
