package job

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

type forward struct {
	A int64   `json:"a"`
	B float64 `json:"b"`
	C string  `json:"c,omitzero"`
}

type backward struct {
	B float64 `json:"b"`
	A int64   `json:"a"`
}

func (forward) Kind() (string, int)  { return "toy", 1 }
func (backward) Kind() (string, int) { return "toy", 1 }

// Stores depend on these bytes.
func TestKeyHashesTheCanonicalForm(t *testing.T) {
	const form = `{"kind":"toy","version":1,"device":"cpu","spec":{"a":9007199254740993,"b":0.5},"inputs":{"x":"1","y":"2"}}` + "\n"
	want := fmt.Sprintf("%x", sha256.Sum256([]byte(form)))
	for _, spec := range []Spec{forward{A: 1<<53 + 1, B: 0.5}, backward{A: 1<<53 + 1, B: 0.5}} {
		j, err := New(spec, CPU, map[string]string{"y": "2", "x": "1"})
		if err != nil || j.Key() != want {
			t.Errorf("%T: key %s, error %v; want %s", spec, j.Key(), err, want)
		}
	}
}

func TestDecodeRefusesUnknownSettings(t *testing.T) {
	j, err := New(forward{C: "new"}, Light, nil)
	if err == nil {
		err = j.Decode(new(backward))
	}
	if err == nil || !strings.Contains(err.Error(), `"c"`) {
		t.Errorf("got %v, want an error that names c", err)
	}
}

func TestBuilderKeepsOneOfEachJob(t *testing.T) {
	var b Builder
	first := b.Add("first", forward{A: 1}, Light, nil)
	again := b.Add("again", backward{A: 1}, Light, nil)
	other := b.Add("other", forward{A: 1}, CPU, nil)
	if nodes := b.Graph().Nodes; first != again || first == other || len(nodes) != 2 || nodes[0].Label != "first" {
		t.Errorf("got %+v", nodes)
	}
}
