package lower

import (
	"slices"

	"handoff/internal/nn/lowered"
)

// Fork says that the next Count instructions, a weight gradient, may run on a second stream beside
// those that follow them, up to the next Join. On one stream, Fork and Join do nothing.
type Fork struct{ Count int }

// Join waits for the latest Fork's instructions.
//
//	In: all of their operands, so that the arena gives that memory to nothing else meanwhile
type Join struct{}

// Name implements lowered.Op.
func (Fork) Name() string { return "fork" }

// Name implements lowered.Op.
func (Join) Name() string { return "join" }

// Forks returns the number of the program's forks.
func (p *Program) Forks() int {
	n := 0
	for _, instr := range p.Instrs {
		if _, ok := instr.Op.(Fork); ok {
			n++
		}
	}
	return n
}

// branch is a weight gradient that has been forked and not yet joined. There is only ever one, which
// bounds the memory that waits for it.
type branch struct {
	source   lowered.Instr
	operands []lowered.ID
}

// branching lowers an instruction, with the join that it needs before it and, for a weight gradient, a fork.
func (l *lowering) branching(instr lowered.Instr) error {
	_, forks := instr.Op.(lowered.ConvGradWeights)
	if b := l.branch; b != nil && (forks || share(instr.In, b.source.Out) || share(instr.Out, b.operands)) {
		l.join()
	}
	at := len(l.Instrs)
	l.aside = forks
	if err := l.instruction(instr); err != nil || !forks {
		return err
	}
	l.branch = &branch{source: instr}
	for _, made := range l.Instrs[at:] {
		l.branch.operands = append(l.branch.operands, made.In...)
	}
	l.Instrs = slices.Insert(l.Instrs, at, lowered.Instr{Op: Fork{Count: len(l.Instrs) - at}})
	return nil
}

func (l *lowering) join() {
	if l.branch != nil {
		l.Instrs = append(l.Instrs, lowered.Instr{Op: Join{}, In: l.branch.operands})
		l.branch = nil
	}
}

func share(some, others []lowered.ID) bool {
	return slices.ContainsFunc(some, func(id lowered.ID) bool { return id != lowered.None && slices.Contains(others, id) })
}
