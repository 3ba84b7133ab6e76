package layout_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"handoff/internal/pipeline/layout"
)

func TestSafeNames(t *testing.T) {
	got := layout.SafeNames([]string{"deep,train.lr=0.1", "", "../x", "a/b", "A_b", "-é"})
	if want := []string{"deep,train.lr=0.1", "default", "_._x", "a_b", "A_b-5", "_é"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.StringN(0, 300, -1), rapid.StringMatching(`[aA./\\_2-]{0,3}`))
		seen := map[string]bool{}
		for _, name := range layout.SafeNames(rapid.SliceOf(text).Draw(t, "texts")) {
			if !filepath.IsLocal(name) || filepath.Base(name) != name || name[0] == '.' || len(name) > 120 || seen[strings.ToLower(name)] {
				t.Fatalf("%q is unsafe or taken", name)
			}
			seen[strings.ToLower(name)] = true
		}
	})
}

func TestDecodeRefusesWhatItCannotUse(t *testing.T) {
	for text, want := range map[string]string{
		`{"version":2}`: "version 2",
		`{"version":1,"keys":["k"],"points":[{}]}`: "0 values for 1 keys",
	} {
		if _, err := layout.Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want an error about %q", text, err, want)
		}
	}
}
