package main

import "fmt"

// productFamily is the register tiles of kernel.Product: 1 to 6 rows by 8 or 16 columns.
func productFamily() family {
	f := family{name: "product"}
	for _, kind := range []string{"dense", "lanewise"} {
		for vectors := 1; vectors <= 2; vectors++ {
			for rows := 1; rows <= 6; rows++ {
				t := tile{rows: rows, vectors: vectors, lanewise: kind == "lanewise"}
				f.routines = append(f.routines, routine{
					name: fmt.Sprintf("%s%dx%d", kind, rows, 8*vectors),
					slot: fmt.Sprint(len(f.routines)),
					emit: t.emit,
				})
			}
		}
	}
	return f
}

// tile computes a column of blocks of C, each of which it holds in registers.
type tile struct {
	rows, vectors int
	lanewise      bool // each column has its own element of A

	*builder
	sums                          [][]vector
	a, aLower, aRow, aStep        register // aLower points three rows below a
	b, bStep, c, scratch, segment register
	granted                       register // the offset of the next wish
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
	b.repeat(b.field("blocks"), 1, t.block)
	b.storeField(t.granted, "granted")
}

// fetchAhead comes about every 24 cycles, at which memory just keeps up.
func (t tile) fetchAhead() {
	done := t.newLabel("granted")
	t.grantWish(t.granted, done)
	t.label(done)
}

func (t tile) block() {
	t.eachSum(func(sum vector, _ address) { t.zero(sum) })
	t.loadField(t.b, "b", 0)
	t.loadField(t.segment, "segments", 0)
	t.repeat(t.segment, 1, func() {
		if t.rows > 3 {
			t.copyRegister(t.aLower, t.a)
			t.advance(t.aLower, t.aRow, 3)
		}
		t.loadField(t.scratch, "depth", 0)
		if unroll := 4; !t.lanewise {
			t.repeat(t.scratch, unroll, func() {
				t.fetchAhead()
				for range unroll {
					t.step()
				}
			})
		} else {
			t.fetchAhead()
		}
		t.repeat(t.scratch, 1, t.step)
		t.addField(t.a, "aSegmentGap")
		t.addField(t.b, "bSegmentGap")
	})
	t.addField(t.a, "aBlockGap")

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

// eachSum visits the accumulators with their places in C, whose row stride is in scratch.
func (t tile) eachSum(visit func(vector, address)) {
	for i, row := range t.sums {
		for j, sum := range row {
			visit(sum, address{base: t.c, stride: t.scratch, times: i, offset: j * vectorBytes})
		}
	}
}

// step adds the outer product of one column of A and one row of B.
func (t tile) step() {
	var right []vector
	for j := range t.vectors {
		right = append(right, t.loaded(address{base: t.b, offset: j * vectorBytes}))
	}
	left := t.vector()
	for i, row := range t.sums {
		from := address{base: t.a, stride: t.aRow, times: i}
		if i >= 3 {
			from.base, from.times = t.aLower, i-3
		}
		for j, sum := range row {
			if from.offset = j * vectorBytes; t.lanewise {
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
