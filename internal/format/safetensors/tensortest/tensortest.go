// Package tensortest helps tests to read recorded tensors, and to compare numbers with them.
package tensortest

import (
	"math"
	"os"
	"testing"

	"handoff/internal/format/safetensors"
	"handoff/internal/nn/lowered"
)

// Read returns the tensors of a file.
func Read(t testing.TB, path string) map[string]safetensors.Tensor {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	file, err := safetensors.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return file.Tensors
}

// Feed returns a tensor's numbers in every type that a feed may have.
func Feed(tensor safetensors.Tensor) lowered.Data {
	data := lowered.Data{Floats: tensor.Data}
	for _, v := range tensor.Data {
		data.Ints, data.Bytes = append(data.Ints, int32(v)), append(data.Bytes, byte(int32(v)))
	}
	return data
}

// Outputs runs a plan once in a new session, and returns all its outputs.
func Outputs(t testing.TB, backend lowered.Backend, p *lowered.Plan, feeds lowered.Feeds) map[string][]float32 {
	t.Helper()
	session, err := backend.Open([]*lowered.Plan{p}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	if err := session.Run(p, feeds); err != nil {
		t.Fatal(err)
	}
	outputs := map[string][]float32{}
	for name, id := range p.Outputs {
		outputs[name] = make([]float32, p.Values[id].Len())
		if err := session.Output(name, outputs[name]); err != nil {
			t.Fatal(err)
		}
	}
	return outputs
}

// Near fails the test unless each number is within tolerance * (1 + |want|). NaN never is, and
// neither are empty slices.
func Near[T float32 | float64](t testing.TB, what string, got, want []T, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Errorf("%s has %d elements, want %d", what, len(got), len(want))
		return
	}
	for i, w := range want {
		if allowed := tolerance * (1 + math.Abs(float64(w))); !(math.Abs(float64(got[i]-w)) <= allowed) {
			t.Errorf("%s[%d] is %g, want %g within %.2g", what, i, got[i], w, allowed)
			return
		}
	}
}
