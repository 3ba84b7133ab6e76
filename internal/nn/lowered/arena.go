package lowered

import (
	"cmp"
	"slices"
)

// Arena places a plan's temporaries in one block of memory.
type Arena struct {
	Offsets []int // in bytes, by ID; -1 for a value that has no place here
	Size    int
}

// span is a temporary's need: size bytes from instruction first to instruction last, inclusive.
type span struct {
	id          ID
	first, last int
	size        int
}

// Assign places every Temp that an instruction uses, so that two overlap only if one is dead before
// the other is first used. The plan's outputs live to its end. Size gives a value's bytes, and
// offsets are multiples of align.
//
// A backend's own instructions may write a value more than once. They get scratch space by listing
// an output that nothing reads, and work in place by listing one value as input and output.
func Assign(p *Plan, size func(ID) int, align int) Arena {
	spans := liveSpans(p)
	for i := range spans {
		spans[i].size = (size(spans[i].id) + align - 1) / align * align
	}
	// Placing the largest first leaves gaps that the small ones fill.
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Compare(b.size, a.size) })

	arena := Arena{Offsets: slices.Repeat([]int{-1}, len(p.Values))}
	var placed []span // by offset
	for _, s := range spans {
		offset := 0
		for _, other := range placed {
			if other.last < s.first || s.last < other.first {
				continue
			}
			if offset+s.size <= arena.Offsets[other.id] {
				break
			}
			offset = max(offset, arena.Offsets[other.id]+other.size)
		}
		arena.Offsets[s.id] = offset
		arena.Size = max(arena.Size, offset+s.size)
		at, _ := slices.BinarySearchFunc(placed, offset, func(other span, offset int) int {
			return cmp.Compare(arena.Offsets[other.id], offset)
		})
		placed = slices.Insert(placed, at, s)
	}
	return arena
}

func liveSpans(p *Plan) []span {
	var spans []span
	index := map[ID]int{}
	use := func(id ID, at int) {
		if id == None || p.Values[id].Storage != Temp {
			return
		}
		if _, seen := index[id]; !seen {
			index[id] = len(spans)
			spans = append(spans, span{id: id, first: at})
		}
		spans[index[id]].last = at
	}
	for at, instr := range p.Instrs {
		for _, id := range slices.Concat(instr.In, instr.Out) {
			use(id, at)
		}
	}
	for _, id := range p.Outputs {
		use(id, len(p.Instrs))
	}
	return spans
}
