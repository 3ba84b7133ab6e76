package coordinator

import (
	"fmt"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"handoff/internal/cluster/queue"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
)

// TestTrackerMatchesTheDefinitions finishes, withdraws and fails the jobs of random graphs, and
// compares the states that are kept incrementally with those that follow from the definitions.
func TestTrackerMatchesTheDefinitions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var g job.Graph
		size := rapid.IntRange(1, 8).Draw(t, "size")
		for i := range size {
			inputs := map[string]string{}
			for name := range min(i, 3) { // two names may well stand for one key
				inputs[fmt.Sprint(name)] = fmt.Sprint(rapid.IntRange(0, i-1).Draw(t, "input"))
			}
			g.Nodes = append(g.Nodes, job.Node{Key: fmt.Sprint(i), Job: job.Job{Inputs: inputs}})
		}
		tr := newTracker(g)
		tr.control.Ready, tr.fleet = true, newFleet(nil, "")
		for i := range size {
			tr.settle(i)
		}
		isDone, isFailed := map[string]bool{}, map[string]bool{}
		for range 20 {
			i := rapid.IntRange(0, size-1).Draw(t, "job")
			switch key := g.Nodes[i].Key; rapid.IntRange(0, 3).Draw(t, "event") {
			case 0:
				tr.note(i, ledger.Standing{})
				isDone[key] = false
			case 1:
				if !isDone[key] {
					tr.fail(i, ledger.Failure{})
					isFailed[key] = true
				}
			default:
				tr.note(i, ledger.Standing{Done: true})
				isDone[key], isFailed[key] = true, false
			}
			want, wantFirst := byDefinition(g, isDone, isFailed)
			first, found := tr.firstReady(class{})
			if got := tr.status().Jobs; got != want || found == tr.idle() || found != (wantFirst >= 0) || found && first != wantFirst {
				t.Fatalf("got %+v with %d first (%v), want %+v with %d first", got, first, found, want, wantFirst)
			}
		}
	})
}

func byDefinition(g job.Graph, isDone, isFailed map[string]bool) (counts ledger.Counts, firstReady int) {
	counts.Total, firstReady = len(g.Nodes), -1
	isBlocked := map[string]bool{}
	for i, node := range g.Nodes {
		canRun, blocked := true, false
		for _, input := range node.Job.Inputs {
			canRun, blocked = canRun && isDone[input], blocked || isFailed[input] || isBlocked[input]
		}
		switch {
		case isDone[node.Key]:
			counts.Done++
		case isFailed[node.Key]:
			counts.Failed++
		case blocked:
			counts.Blocked++
			isBlocked[node.Key] = true
		case canRun && firstReady < 0:
			firstReady = i
		}
	}
	return counts, firstReady
}

func TestEstimate(t *testing.T) {
	tr := newTracker(job.Graph{})
	tr.timingOf("extract").add(10 * time.Second)
	halfWay := queue.RunningJob{Kind: "train", Progress: job.Progress{Step: 5, Steps: 10}, ETASeconds: 50}
	got := tr.estimate(map[string]int{"train": 4, "extract": 6, "unseen": 9}, []queue.RunningJob{halfWay, halfWay})
	if want := (2*50 + 4*100 + 6*10) / 2.0; !(math.Abs(got-want) < 1e-9) {
		t.Errorf("got %v, want %v", got, want)
	}
}
