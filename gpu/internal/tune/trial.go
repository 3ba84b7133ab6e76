//go:build gpu

package tune

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"handoff/gpu/internal/card"
	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/driver"
	"handoff/gpu/internal/lower"
	"handoff/internal/nn/lowered"
)

// The largest difference from our usual kernel, beyond the rounding of the result, as a share of the
// largest element. One missing tap in 49 makes a difference of about 0.14.
const (
	toleranceFP32 = 1.0 / 4096
	toleranceBF16 = 1.0 / 64
	// Some engines, such as weight-gradient engine 47 of cuDNN 9.20, split a long sum and add its
	// parts up in the bfloat16 result, and no numerical note says so. They are right, but off by more than this.
	precisionBF16 = 1.0 / 2048
)

// The reasons for passing over a way. Any other error is a failure of the device.
var (
	errUnavailable = errors.New("unavailable")
	errWrong       = errors.New("wrong result")
)

func isRejection(err error) bool { return errors.Is(err, errUnavailable) || errors.Is(err, errWrong) }

// entry is a choice that is ready to run.
type entry struct {
	choice
	way  lower.Way
	plan *cudnn.Plan // nil for a kernel of ours
}

// trial is a problem on the device, at its real size, with random inputs and our usual kernel's answer.
type trial struct {
	lower.Trial
	card      *card.Card
	problem   cudnn.Problem
	plans     *driver.Scope // which outlive the trial
	scope     driver.Scope
	addresses []driver.Pointer
	described map[lower.Variant]*cudnn.Convolution
}

// start allocates the trial's arrays in its scope, draws the inputs, and runs our usual kernel.
func (t *trial) start() error {
	placed, err := t.place(&t.scope, t.Program)
	if err != nil {
		return err
	}
	t.addresses = placed.Addresses
	steps, err := t.card.Bind(&t.scope, placed, t.Instrs)
	if err != nil {
		return err
	}
	return cmp.Or(steps.Queue(), t.card.Stream.Sync())
}

// place gives memory to those of a program's values that are not yet the trial's.
func (t *trial) place(scope *driver.Scope, p *lower.Program) (card.Placed, error) {
	placed := card.Placed{Program: p, Addresses: slices.Clone(t.addresses)}
	for id := lowered.ID(len(t.addresses)); int(id) < len(p.Values); id++ {
		address, err := scope.Alloc(p.Bytes(id))
		if err == nil && p.Values[id].Storage == lowered.State {
			err = t.card.Stream.Fill(address, 0, p.Bytes(id))
		}
		if err != nil {
			return placed, err
		}
		placed.Addresses = append(placed.Addresses, address)
	}
	return placed, nil
}

// describe puts the problem to cuDNN, which refuses if it is too old for the card.
func (t *trial) describe(way lower.Way) (*cudnn.Convolution, error) {
	if known := t.described[way.Variant]; known != nil {
		return known, nil
	}
	convolution, err := t.card.CuDNN.NewConvolution(way.Posed(t.problem))
	if err != nil {
		return nil, err
	}
	t.described[way.Variant] = convolution
	t.plans.Add(func() error {
		convolution.Close()
		return nil
	})
	return convolution, nil
}

// try checks a choice and, if asked, times it. One that faults is never tried again on this host.
func (t *trial) try(c choice, timed bool) (e *entry, took time.Duration, err error) {
	attempt := func() error {
		var scope driver.Scope
		defer scope.Close()
		a, err := t.bind(&scope, c)
		if err == nil && !c.usual() {
			took, err = a.check()
		} else if err == nil {
			took, err = t.card.Stream.Time(a.solve.Queue)
		}
		if err == nil && timed {
			took, err = t.refine(a.solve.Queue, took)
		}
		e = &a.entry
		return err
	}
	if c.usual() {
		err = attempt()
		return e, took, err
	}
	suspect := c.suspect(t.problem)
	if t.card.Suspects().Barred(suspect) {
		return nil, 0, fmt.Errorf("%w: %s has faulted on this host before", errUnavailable, suspect)
	}
	err = t.card.Suspects().Try(suspect, fmt.Sprint(c, " on ", t.problem), attempt, t.card.Sound)
	if isRejection(err) && !t.card.Sound() {
		err = errors.New(err.Error()) // nothing else can be tried in this process
	}
	return e, took, err
}

// attempt is an entry that is bound to the trial's arrays.
type attempt struct {
	*trial
	entry
	placed                          card.Placed
	solve, compareOwn, compareAgain card.Steps
}

func (t *trial) bind(scope *driver.Scope, c choice) (a attempt, err error) {
	a = attempt{trial: t, entry: entry{choice: c, way: lower.Way{Variant: c.Variant, CuDNN: c.Engine != nil}}}
	if a.way.CuDNN {
		convolution, err := t.describe(a.way)
		if err == nil {
			a.plan, err = convolution.Build(*c.Engine)
		}
		if err != nil {
			return a, fmt.Errorf("%w: %w", errUnavailable, err)
		}
		a.way.Workspace = a.plan.Workspace
	}
	launches := t.Attempt(a.way)
	if bytes := launches.BytesFrom(len(t.Values)); bytes > t.ScratchLimit() && !c.usual() {
		return a, fmt.Errorf("%w: on %s, %s wants %d MiB of workspace", errUnavailable, t.problem, c, bytes>>20)
	}
	if a.placed, err = t.place(scope, launches.Program); driver.IsOutOfMemory(err) {
		return a, fmt.Errorf("%w: %w", errUnavailable, err)
	}
	a.placed.Plans = map[cudnn.Problem]*cudnn.Plan{t.problem: a.plan}
	bind := func(instrs []lowered.Instr) (steps card.Steps) {
		if err == nil {
			steps, err = t.card.Bind(scope, a.placed, instrs)
		}
		return steps
	}
	a.solve, a.compareOwn, a.compareAgain = bind(launches.Solve), bind(launches.CompareOwn), bind(launches.CompareAgain)
	return a, err
}

// check solves the problem directly and then from a graph, judges the results, and returns how long
// the graph took.
func (a attempt) check() (took time.Duration, err error) {
	stream := a.card.Stream
	// A call that is refused leaves the device sound, and rules out only this way.
	refused := func(refusal error) error { return cmp.Or(stream.Sync(), fmt.Errorf("%w: %w", errUnavailable, refusal)) }
	if err := a.spoil(); err != nil {
		return 0, err
	}
	if err := a.solve.Queue(); err != nil {
		return 0, refused(err)
	}
	if err := cmp.Or(stream.Copy(a.addresses[a.Again], a.addresses[a.Got], a.placed.Bytes(a.Got)), a.spoil()); err != nil {
		return 0, err
	}
	var scope driver.Scope
	defer scope.Close()
	graph, err := scope.Capture(stream, a.solve.Queue)
	if err != nil {
		return 0, refused(err)
	}
	if took, err = stream.Time(func() error { return stream.Replay(graph) }); err != nil {
		return 0, fmt.Errorf("running %s on %s: %w", a.choice, a.problem, err)
	}
	return took, a.judge()
}

// spoil sets the result and the scratch memory to NaN, since in training they start as whatever was there.
func (a attempt) spoil() (err error) {
	for i, v := range a.placed.Values {
		if id := lowered.ID(i); id == a.Got || i >= len(a.addresses) && v.Storage == lowered.Temp {
			err = cmp.Or(err, a.card.Stream.Fill(a.placed.Addresses[id], 0xff, a.placed.Bytes(id)))
		}
	}
	return err
}

// judge compares the two results with our usual kernel's, and with each other.
func (a attempt) judge() error {
	tolerance := float32(toleranceFP32)
	if a.problem.BF16 && a.way.CuDNN {
		tolerance = toleranceBF16
	}
	difference, size, err := a.compare(a.compareOwn)
	if err != nil {
		return err
	}
	// Written so that NaN fails. A result that is all zeros would prove nothing.
	if agrees := difference <= tolerance*size && size > 0; !agrees {
		return fmt.Errorf("%w: on %s, %s is off by %g in elements of up to %g", errWrong, a.problem, a.choice, difference, size)
	}
	unsteadiness, _, err := a.compare(a.compareAgain)
	switch {
	case err != nil:
		return err
	case unsteadiness != 0:
		return fmt.Errorf("%w: on %s, two runs of %s differ by %g", errWrong, a.problem, a.choice, unsteadiness)
	case difference > precisionBF16*size:
		return fmt.Errorf("%w: on %s, %s rounds its partial sums, by %g in elements of up to %g", errUnavailable, a.problem, a.choice, difference, size)
	}
	return nil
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
