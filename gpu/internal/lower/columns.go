package lower

import (
	"handoff/gpu/internal/kernel"
	"handoff/internal/nn/lowered"
)

// Grids are sized by these and never by the card, since they set the order of sums.
const (
	// summingBlocks is about four blocks for each multiprocessor of a large card.
	summingBlocks = 512
	// maxShares bounds the work of the block that finishes a sum.
	maxShares = 256
	// streamingBlocks is enough that the last wave of blocks is a small part of the whole.
	streamingBlocks = 4096
	// rowsPerThread is the least that repays a thread's loading of its channels' constants.
	rowsPerThread = 4
)

// columns is the host's side of columns.cuh: an array of [outer, rows, channels] cut into tiles.
type columns struct {
	outer, rows, channels int
	lanes, tiles          int
}

func tile(m kernel.Module, outer, rows, channels int) columns {
	most, across := kernel.Warp, vectors(m, channels)
	if m.Wide {
		most = 8
	}
	tiles := ceilDiv(across, most)
	lanes := ceilDiv(across, tiles)
	if tiles > 1 {
		lanes += lanes % 2 // so that tiles begin on 32-byte sectors
	}
	return columns{outer: outer, rows: rows, channels: channels, lanes: lanes, tiles: ceilDiv(across, lanes)}
}

// grid shares the rows between up to about `blocks` blocks, if each thread gets perThread of them.
func (c columns) grid(blocks, perThread int) [2]int {
	across := c.tiles * c.outer
	useful := ceilDiv(c.rows, kernel.Block/c.lanes*perThread)
	return [2]int{across, max(1, min(useful, blocks/across))}
}

// sum launches a kernel that ends in column_totals of `sums` vectors. It adds the last three arguments.
func (l *lowering) sum(m kernel.Module, name string, c columns, sums, perThread int, args ...any) {
	grid := c.grid(summingBlocks, perThread)
	grid[1] = min(grid[1], maxShares)
	partials, tickets := lowered.None, lowered.None
	if grid[1] > 1 {
		partials, tickets = l.scratch(c.outer*grid[1]*sums*c.channels, kernel.Float), l.streamTickets()
	}
	l.launch(m, name, grid, append(args, c.lanes, partials, tickets)...)
}

// streamTickets returns the tickets of column_totals. Launches that may run at once cannot share them.
func (l *lowering) streamTickets() lowered.ID {
	name := "cuda/tickets"
	if l.aside {
		name = "cuda/branch tickets"
	}
	if _, made := l.tickets[name]; !made {
		l.tickets[name] = l.add(lowered.Value{Name: name, Shape: []int{summingBlocks}, Storage: lowered.State}, kernel.Unsigned)
	}
	return l.tickets[name]
}
