package main

// transposeFamily is the one routine of kernel.Transpose, which goes along 8 rows of the source.
func transposeFamily() family {
	return family{name: "transpose", routines: []routine{{name: "transpose8x4", slot: "0", emit: transposeStrip}}}
}

// transposeStrip puts rows i and i+4 into the halves of one vector. Two rounds of interleaving
// then transpose the two 4x4 blocks side by side.
func transposeStrip(b *builder) {
	src, srcRow, dst, dstRow := b.field("src"), b.field("srcRow"), b.field("dst"), b.field("dstRow")
	lower := b.register()
	b.copyRegister(lower, src)
	b.advance(lower, srcRow, 4)
	b.repeat(b.field("cols"), 4, func() {
		var rows [4]vector
		for i := range rows {
			rows[i] = b.vector()
			for half, base := range []register{src, lower} {
				b.loadHalf(rows[i], half, address{base: base, stride: srcRow, times: i})
			}
		}
		for range 2 {
			next := [4]vector{b.vector(), b.vector(), b.vector(), b.vector()}
			for i := range 2 {
				b.apply(zipLow, next[2*i], rows[i], rows[i+2])
				b.apply(zipHigh, next[2*i+1], rows[i], rows[i+2])
			}
			b.release(rows[:]...)
			rows = next
		}
		for i, v := range rows {
			b.store(v, address{base: dst, stride: dstRow, times: i})
		}
		b.advance(dst, dstRow, 4)
		b.addBytes(src, narrowBytes/2)
		b.addBytes(lower, narrowBytes/2)
	})
}
