package safetensors

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"handoff/internal/fault"
)

func recorded(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/types.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestReadsEveryTypeThatPyTorchWrote(t *testing.T) {
	file, err := Decode(recorded(t))
	if err != nil {
		t.Fatal(err)
	}
	numbers := Tensor{Shape: []int{2, 3}, Data: []float32{0, -1.5, 0x1p-24, 49152, -0x1p-14, float32(math.Inf(1))}}
	want := map[string]Tensor{
		"f16": numbers, "bf16": numbers, "f32": numbers, "f64": numbers,
		"i32": {Shape: []int{2}, Data: []float32{-3, 7}, Integer: true},
		"i64": {Shape: []int{}, Data: []float32{-3}, Integer: true},
	}
	if diff := cmp.Diff(want, file.Tensors); diff != "" || file.Metadata["torch"] == "" {
		t.Errorf("metadata %v; tensors (-want +got):\n%s", file.Metadata, diff)
	}
}

func TestRoundTrip(t *testing.T) {
	tensors := rapid.Custom(func(t *rapid.T) Tensor {
		shape := rapid.SliceOfN(rapid.IntRange(0, 3), 0, 3).Draw(t, "shape")
		n, _ := elements(shape)
		if rapid.Bool().Draw(t, "integer") {
			return Tensor{Shape: shape, Data: slices.Repeat([]float32{-7}, n), Integer: true}
		}
		return Tensor{Shape: shape, Data: rapid.SliceOfN(rapid.Float32(), n, n).Draw(t, "data")}
	})
	rapid.Check(t, func(t *rapid.T) {
		want := File{
			Tensors:  rapid.MapOf(rapid.String(), tensors).Draw(t, "tensors"),
			Metadata: rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "metadata"),
		}
		data, err := want.Encode()
		if err != nil {
			t.Fatal(err)
		}
		got, err := Decode(data)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Fatalf("error %v; (-want +got):\n%s", err, diff)
		}
		if again, _ := got.Encode(); !bytes.Equal(again, data) {
			t.Fatal("equal files have different bytes")
		}
	})
}

func withHeader(header string, bodyBytes int) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), make([]byte, bodyBytes))
}

func TestBadFilesAreNamed(t *testing.T) {
	good := recorded(t)
	const four = `{"dtype":"F32","shape":[1],"data_offsets":[0,4]}`
	for want, data := range map[string][]byte{
		"not a safetensors file": []byte("<html>404</html>"),
		"torch.save":             []byte("PK\x03\x04 and so on"),
		"its header needs":       good[:20],
		"the file is truncated":  good[:len(good)-1],
		"header is damaged":      withHeader(`{"a":`, 0),
		`type "F8_E4M3"`:         withHeader(`{"a":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}}`, 1),
		"cannot lie between":     withHeader(`{"a":{"dtype":"F32","shape":[4611686018427387904,4],"data_offsets":[0,0]}}`, 0),
		"overlaps":               withHeader(`{"a":`+four+`,"b":`+four+`}`, 4),
		"not a map of strings":   withHeader(`{"__metadata__":{"a":1}}`, 0),
	} {
		if _, err := Decode(data); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want an input fault with %q", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(recorded(f))
	f.Add(withHeader(`{"a":{"dtype":"F16","shape":[1,2],"data_offsets":[0,4]}}`, 4))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Decode(data)
		if err != nil {
			return
		}
		if _, err := file.Encode(); err != nil {
			t.Errorf("what was read cannot be written: %v", err)
		}
	})
}
