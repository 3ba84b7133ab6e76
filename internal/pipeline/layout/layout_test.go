package layout_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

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

func TestLongLabelsKeepTheirOwnFolders(t *testing.T) {
	long := strings.Repeat("é", 70)
	points := []layout.Point{{Label: long + ",lr=1"}, {Label: long + ",lr=2"}, {Label: long + "1" + long}, {Label: long + "2" + long}}
	names := layout.PointNames(points)
	if names[0] != points[0].Label || names[1] != points[1].Label {
		t.Errorf("labels that fit a folder's name became %q", names[:2])
	}
	for i, name := range names {
		if alone := layout.PointNames(points[i : i+1])[0]; name != alone || len(name) > 255 || !utf8.ValidString(name) {
			t.Errorf("%q is no name, or is %q in another sweep", name, alone)
		}
		if layout.FindPoint(points, name) != i || layout.FindPoint(points, points[i].Label) != i {
			t.Errorf("%q does not find point %d", name, i)
		}
	}
	if at := layout.FindPoint(points, long[:100]+"-2"); at != 1 {
		t.Errorf("the second point's name of an early release finds point %d", at)
	}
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
