package main

import "fmt"

const tileRows = 6

// productFamily is the register tiles of kernel.Product, of 1 to 6 rows. They are one or two narrow
// vectors across, which is at most a panel, or up to four wide ones, each of which is a panel. A lanewise
// tile loads a vector for each multiplication, and would gain nothing from a second panel.
func productFamily(widest int) family {
	f := family{name: "product"}
	most := map[int]int{narrowBytes: 2, wideBytes: 4}[widest]
	for vectors := 1; vectors <= most; vectors++ {
		for k, kind := range []string{"dense", "lanewise"} {
			t := tile{vectors: vectors, lanewise: kind == "lanewise", panels: vectors*widest > lineBytes}
			for t.rows = 1; t.rows <= tileRows && !(t.lanewise && t.panels); t.rows++ {
				f.routines = append(f.routines, routine{
					name: fmt.Sprintf("%s%dx%d", kind, t.rows, vectors*widest/4),
					slot: fmt.Sprint((2*(vectors-1)+k)*tileRows + t.rows - 1),
					emit: t.emit,
				})
			}
		}
	}
	return f
}

// tile computes a column of blocks of C for each product of a batch. It holds a block in registers.
type tile struct {
	rows, vectors int
	lanewise      bool // each column has its own element of A
	panels        bool // each vector of B and of C lies in a panel of its own

	*builder
	sums                   [][]vector
	a, aLower, aRow, aStep register // aLower points three rows below a
	b, bStep, bPanel, c    register
	scratch, segment       register
	granted                register // the offset of the next wish
}

func (t tile) emit(b *builder) {
	t.builder = b
	t.sums = make([][]vector, t.rows)
	for i := range t.sums {
		for range t.vectors {
			t.sums[i] = append(t.sums[i], b.vector())
		}
	}
	t.a, t.aRow, t.aStep = b.field("a"), b.field("aRow"), b.field("aStep")
	t.bStep, t.c = b.field("bStep"), b.field("c")
	t.aLower, t.b, t.scratch, t.segment = b.register(), b.register(), b.register(), b.register()
	t.granted = b.field("granted")
	if t.panels {
		t.bPanel = b.field("bPanel")
	}
	blocks, batch := b.register(), b.newLabel("batch")
	b.label(batch)
	b.loadField(blocks, "blocks", 0)
	b.repeat(blocks, 1, t.block)
	b.addField(t.a, "aBatchGap")
	b.addField(t.c, "cBatchGap")
	// No register is left for the start of B, or for the count of products.
	b.loadField(t.b, "bOffset", 0)
	b.addField(t.b, "bBatch")
	b.storeField(t.b, "bOffset")
	b.loadField(blocks, "batch", 0)
	b.addBytes(blocks, -1)
	b.storeField(blocks, "batch")
	b.jumpIfAtLeast(blocks, 1, batch)
	b.storeField(t.granted, "granted")
}

// fetchAhead comes about every 24 cycles, at which memory just keeps up.
func (t tile) fetchAhead() {
	done := t.newLabel("granted")
	t.grantWish(t.granted, done)
	t.label(done)
}

func (t tile) block() {
	for _, row := range t.sums {
		for _, sum := range row {
			t.zero(sum)
		}
	}
	t.loadField(t.b, "b", 0)
	t.addField(t.b, "bOffset")
	t.loadField(t.segment, "segments", 0)
	t.repeat(t.segment, 1, t.addSegment)
	t.addField(t.a, "aBlockGap")

	t.loadField(t.segment, "plain", 0)
	t.unless(t.segment, t.normalise)
	t.loadField(t.scratch, "cRow", 0)
	t.loadField(t.segment, "overwrite", 0)
	t.unless(t.segment, func() {
		t.eachSum(func(sum vector, home address) {
			old := t.loaded(home)
			t.apply(add, sum, sum, old)
			t.release(old)
		})
	})
	t.eachSum(t.store)
	t.addField(t.c, "cBlock")
}

func (t tile) addSegment() {
	if t.rows > 3 {
		t.copyRegister(t.aLower, t.a)
		t.advance(t.aLower, t.aRow, 3)
	}
	t.loadField(t.scratch, "depth", 0)
	unroll := 4
	if t.lanewise { // the side of most windows
		unroll = 3
	} else if t.vectors > 2 {
		unroll = 2
	}
	t.repeat(t.scratch, unroll, func() {
		t.fetchAhead()
		for range unroll {
			t.step()
		}
	})
	t.repeat(t.scratch, 1, t.step)
	t.addField(t.a, "aSegmentGap")
	t.addField(t.b, "bSegmentGap")
}

// normalise applies the row op NormClamp to the sums, by the same instructions.
func (t tile) normalise() {
	low, high := t.vector(), t.vector()
	t.splatField(low, "bounds", 0)
	t.splatField(high, "bounds", 1)
	t.loadField(t.scratch, "scale", 0)
	t.loadField(t.segment, "shift", 0)
	for j := range t.vectors {
		scale := t.loaded(address{base: t.scratch, offset: j * t.width})
		shift := t.loaded(address{base: t.segment, offset: j * t.width})
		for _, row := range t.sums {
			t.apply(horner, row[j], scale, shift)
			t.apply(atLeast, row[j], row[j], low)
			t.apply(atMost, row[j], row[j], high)
		}
		t.release(scale, shift)
	}
	t.release(low, high)
}

// eachSum visits the accumulators with their places in C, whose row stride is in scratch.
func (t tile) eachSum(visit func(vector, address)) {
	if !t.panels {
		for i, row := range t.sums {
			for j, sum := range row {
				visit(sum, address{base: t.c, stride: t.scratch, times: i, offset: j * t.width})
			}
		}
		return
	}
	panel := t.segment
	t.copyRegister(panel, t.c)
	for j := range t.vectors {
		for i, row := range t.sums {
			visit(row[j], address{base: panel, stride: t.scratch, times: i})
		}
		t.addField(panel, "cPanel")
	}
}

// step adds the outer product of one column of A and one row of B.
func (t tile) step() {
	var right []vector
	for j := range t.vectors {
		from := address{base: t.b, offset: j * t.width}
		if t.panels {
			from = address{base: t.b, stride: t.bPanel, times: j}
		}
		right = append(right, t.loaded(from))
	}
	left := t.vector()
	for i, row := range t.sums {
		from := address{base: t.a, stride: t.aRow, times: i}
		if i >= 3 {
			from.base, from.times = t.aLower, i-3
		}
		for j, sum := range row {
			if from.offset = j * t.width; t.lanewise {
				t.load(left, from)
			} else if j == 0 {
				t.splat(left, from)
			}
			t.apply(addMul, sum, left, right[j])
		}
	}
	t.release(append(right, left)...)
	t.advance(t.a, t.aStep, 1)
	if t.rows > 3 {
		t.advance(t.aLower, t.aStep, 1)
	}
	t.advance(t.b, t.bStep, 1)
}
