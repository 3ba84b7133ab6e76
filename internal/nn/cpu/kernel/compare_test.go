package kernel

import (
	"math"
	"os"
	"slices"
	"testing"
)

func needAVX512(t *testing.T) {
	t.Helper()
	if slices.Contains(Supported(), AVX512) {
		return
	}
	if os.Getenv("HANDOFF_KERNELS") == string(AVX512) {
		t.Fatal("this processor has no AVX-512")
	}
	t.Skip("this processor has no AVX-512; tools/test-avx512.sh emulates one that has")
}

func TestAVX512HasTheBitsOfAVX2(t *testing.T) {
	needAVX512(t)
	if err := Compare(AVX512, AVX2); err != nil {
		t.Error(err)
	}
}

// spoilEach makes each routine of a table in turn wrong by one bit, for the unit that owns args.
func spoilEach[Args any](t *testing.T, table []func(*Args), args *Args, result **float32, compare func() error) {
	t.Helper()
	for i, routine := range table {
		if routine == nil {
			continue
		}
		table[i] = func(given *Args) {
			if routine(given); given == args {
				**result = math.Float32frombits(math.Float32bits(**result) ^ 1)
			}
		}
		if compare() == nil {
			t.Errorf("a fault in routine %d of %T goes unseen", i, table)
		}
		table[i] = routine
	}
}

// The comparison guards users only if it runs every routine, and sees the least fault in each.
func TestCompareSeesAFaultInAnyRoutine(t *testing.T) {
	if fastest() == Portable || testing.Short() {
		t.Skip("it needs assembly kernels, and is slow under QEMU")
	}
	spoilt, sound := NewUnit(fastest()), NewUnit(fastest())
	check := func() error { return compare(spoilt, sound) }
	if err := check(); err != nil {
		t.Fatal(err)
	}
	spoilEach(t, spoilt.assembly.row, &spoilt.row, &spoilt.row.data[0], check)
	spoilEach(t, spoilt.assembly.winograd, &spoilt.winograd, &spoilt.winograd.dst, check)
	spoilEach(t, spoilt.assembly.product, &spoilt.product, &spoilt.product.c, check)
}

func BenchmarkCompare(b *testing.B) {
	for b.Loop() {
		if err := Compare(fastest(), fastest()); err != nil {
			b.Fatal(err)
		}
	}
}
