package source

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
)

const coded = "key,label,site\n007,no,2.1\n7,yes,2.10\n08,no,None\n9,yes,\n"

func TestSideFilesAreJoinedByID(t *testing.T) {
	const settings = "source: labels, path: %q, id: key, holdout: 0, answers_file: %q"
	labels := write(t, "labels.csv", coded)
	src := open(t, settings, labels, write(t, "a.csv", "note,key,answer\nx,9,no\ny,7,yes\nz,007,no\nw,08,\n"))
	if got := src.contents.sides.Answers; !slices.Equal(got, []int32{0, 1, -1, 0}) {
		t.Errorf("the answers are %v", got)
	}
	if len(src.LeftOut) != 1 || !strings.HasSuffix(src.LeftOut[0], "counted from 0: 2") {
		t.Errorf("the rows left out are %q", src.LeftOut)
	}
	refuses(t, `lacks IDs that`, settings, labels, write(t, "a.csv", "key,answer\n9,no\n7,yes\n007,no\n"))
	refuses(t, `the ID "7" is repeated`, settings, labels, write(t, "a.csv", "key,answer\n9,no\n7,yes\n7,no\n08,no\n"))
}

func TestGroupsKeepTheirSpelling(t *testing.T) {
	labels := write(t, "labels.csv", coded)
	for column, want := range map[string][]string{"key": {"007", "7", "08", "9"}, "site": {"2.1", "2.10", "None"}} {
		if got := open(t, "source: labels, path: %q, holdout: 0, group: %s", labels, column).Info.Groups; !slices.Equal(got, want) {
			t.Errorf("the groups are %q, want %q", got, want)
		}
	}
}

func TestReadingATableCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	// The broken last row shows whether the reading went on.
	path := write(t, "a.csv", "x,label\n"+strings.Repeat("1,0\n", 10)+"1,2,3\n")
	if _, err := (reader{Files{Source: "csv", Path: path}, options(t), ctx.Err}).readCSV(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
