package lower

import "handoff/internal/nn/lowered"

// alignment is that of the driver's own allocations, which is more than any kernel needs.
const alignment = 256

// Region is a range of bytes.
type Region struct{ Offset, Bytes int }

// Layout places all that some programs use, but for their tables, in one block of memory: state,
// then each program's constants, then one area for feeds and one arena, which the programs share.
type Layout struct {
	Bytes      int
	StateBytes int // of all state, which begins the block
	State      map[string]Region
	Offsets    [][]int  // by program and ID; -1 for a table, or a temporary that nothing uses
	Feeds      []Region // by program: the area that one copy fills
}

// Place lays out programs.
func Place(programs []*Program) (Layout, error) {
	plans := make([]*lowered.Plan, len(programs))
	for i, p := range programs {
		plans[i] = &p.Plan
	}
	states, err := lowered.States(plans...)
	if err != nil {
		return Layout{}, err
	}
	l := Layout{State: map[string]Region{}}
	for _, v := range states {
		l.State[v.Name] = Region{Offset: take(&l.Bytes, 4*v.Len()), Bytes: 4 * v.Len()}
	}
	l.StateBytes = l.Bytes

	arenas := make([]lowered.Arena, len(programs))
	for i, p := range programs {
		arenas[i] = lowered.Assign(&p.Plan, p.Bytes, alignment)
		l.Offsets = append(l.Offsets, arenas[i].Offsets)
		p.each(lowered.State, func(id lowered.ID) { l.Offsets[i][id] = l.State[p.Values[id].Name].Offset })
		p.each(lowered.Const, func(id lowered.ID) { l.Offsets[i][id] = take(&l.Bytes, p.Bytes(id)) })
	}
	feeds := l.Bytes
	for i, p := range programs {
		end := feeds
		p.each(lowered.Feed, func(id lowered.ID) { l.Offsets[i][id] = take(&end, p.Bytes(id)) })
		l.Feeds = append(l.Feeds, Region{Offset: feeds, Bytes: end - feeds})
		l.Bytes = max(l.Bytes, end)
	}
	arena := l.Bytes
	for i, p := range programs {
		p.each(lowered.Temp, func(id lowered.ID) {
			if l.Offsets[i][id] >= 0 {
				l.Offsets[i][id] += arena
			}
		})
		l.Bytes = max(l.Bytes, arena+arenas[i].Size)
	}
	return l, nil
}

// FeedBytes returns the size of the largest program's feeds.
func (l Layout) FeedBytes() int {
	largest := 0
	for _, feeds := range l.Feeds {
		largest = max(largest, feeds.Bytes)
	}
	return largest
}

// take returns *end, and moves it past an array.
func take(end *int, bytes int) int {
	offset := *end
	*end += ceilDiv(bytes, alignment) * alignment
	return offset
}

func (p *Program) each(storage lowered.Storage, visit func(lowered.ID)) {
	for id, v := range p.Values {
		if v.Storage == storage {
			visit(lowered.ID(id))
		}
	}
}
