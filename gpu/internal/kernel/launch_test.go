package kernel

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"handoff/internal/nn/lowered"
)

// arrays is a Memory in which value 0 is floats at 0x100, 1 is bf16 at 0x200 and 2 is ints at 0x300.
type arrays struct{ kept []byte }

func (*arrays) Locate(id lowered.ID) (uint64, string) {
	return 0x100 * uint64(id+1), []string{Float, BFloat16, Int}[id]
}

func (a *arrays) Keep(table []byte) uint64 {
	a.kept = table
	return 0x900
}

func parameters(t *testing.T) []Parameter {
	files := fstest.MapFS{
		"a.cu":  {Data: []byte("#include \"b.cuh\"\n// KERNEL unreal(int n)\n")},
		"b.cuh": {Data: []byte("KERNEL k(In<T> x, Mixed y, float* z,\n         int n, float a, u64 s, Table<Row> rows) {}")},
	}
	source, err := Module{File: "a"}.Source(files)
	if err != nil || len(Signatures(source)) != 1 {
		t.Fatalf("got %v and the kernels %v", err, Signatures(source))
	}
	return Signatures(source)["k"]
}

func goodArgs() []any {
	return []any{lowered.ID(1), lowered.ID(1), lowered.None, -1, float32(1), uint64(1 << 40), Table{{7, lowered.ID(1), float32(2)}}}
}

func TestEncode(t *testing.T) {
	memory := &arrays{}
	got, err := Launch{Module: Module{BF16: true}, Args: goodArgs()}.Encode(parameters(t), memory)
	if want := []uint64{0x200, 0x201, 0, 0xffffffff, 0x3f800000, 1 << 40, 0x900}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %x and %v, want %x", got, err, want)
	}
	// struct { int; Mixed; float; } has padding after its first and last fields.
	if want := []byte{7, 0, 0, 0, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x40, 0, 0, 0, 0}; !bytes.Equal(memory.kept, want) {
		t.Errorf("the table is %x, want %x", memory.kept, want)
	}
}

func TestEncodeRefusesWhatDoesNotSuit(t *testing.T) {
	for _, c := range []struct {
		at  int
		arg any
	}{{0, lowered.ID(0)}, {1, lowered.ID(2)}, {2, lowered.ID(1)}, {2, 0}, {3, 1 << 31}, {3, lowered.ID(2)}, {4, 1}, {4, 1.0}, {6, Table{{1.0}}}} {
		args := goodArgs()
		args[c.at] = c.arg
		_, err := Launch{Module: Module{BF16: true}, Args: args}.Encode(parameters(t), &arrays{})
		if name := parameters(t)[c.at].Name; err == nil || !strings.Contains(err.Error(), " "+name+" of kernel") {
			t.Errorf("%T %v as %s: got %v", c.arg, c.arg, name, err)
		}
	}
	if _, err := (Launch{Args: goodArgs()[1:]}).Encode(parameters(t), &arrays{}); err == nil {
		t.Error("too few arguments were taken")
	}
}
