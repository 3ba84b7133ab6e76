package coordinator

import (
	"slices"
	"strings"
	"testing"

	"handoff/internal/storage/ledger"
)

func TestBudgets(t *testing.T) {
	round := ledger.Control{ID: "ours", Round: 1}
	ends := func(outcome ledger.Outcome, count int, change func(int, *ledger.Attempt)) []ledger.Attempt {
		history := make([]ledger.Attempt, count)
		for i := range history {
			history[i] = ledger.Attempt{Sweep: "ours", Round: 1, Worker: "w", End: &ledger.End{Outcome: outcome, Error: "oops"}}
			if change != nil {
				change(i, &history[i])
			}
		}
		return history
	}
	for name, c := range map[string]struct {
		history []ledger.Attempt
		reason  string
	}{
		"final error":         {ends(ledger.Failed, 1, nil), "oops"},
		"two crashes":         {ends(ledger.Crashed, 2, nil), ""},
		"three crashes":       {ends(ledger.Crashed, 3, nil), "oops (3 attempts"},
		"another sweep's":     {ends(ledger.Failed, 5, func(_ int, a *ledger.Attempt) { a.Sweep = "theirs" }), ""},
		"an earlier round's":  {ends(ledger.Failed, 5, func(_ int, a *ledger.Attempt) { a.Round = 0 }), ""},
		"drains":              {ends(ledger.Returned, 100, nil), ""},
		"voided numbers":      {ends(ledger.Lost, 100, func(_ int, a *ledger.Attempt) { a.Worker = "" }), ""},
		"pre-emptions":        {ends(ledger.Lost, 100, func(i int, a *ledger.Attempt) { a.End.Saved = i / 9 }), ""},
		"a machine killer":    {ends(ledger.Lost, 10, nil), "vanished 10 times"},
		"rotting store":       {ends(ledger.BadInput, 10, nil), "damaged 10 times"},
		"losses, two crashes": {slices.Concat(ends(ledger.Lost, 9, nil), ends(ledger.Crashed, 2, nil)), ""},
	} {
		if got := judge(c.history, round).reason; (got == "") != (c.reason == "") || !strings.Contains(got, c.reason) {
			t.Errorf("%s: got %q, want %q", name, got, c.reason)
		}
	}
}
