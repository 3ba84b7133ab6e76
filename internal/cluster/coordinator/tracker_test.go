package coordinator

import (
	"fmt"
	"math"
	"testing"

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
	train := func(key, spec string) job.Node {
		return job.Node{Key: key, Job: job.Job{Kind: "train", Device: job.CPU, Spec: []byte(spec)}}
	}
	tr := newTracker(job.Graph{Nodes: []job.Node{
		train("a", `{"model": "small", "seed": 0}`), train("b", `{"model": "small", "seed": 1}`), train("c", `{"model": "large", "seed": 0}`),
	}})
	small, large, extract := tr.workload(1), tr.workload(2), workload{kind: "extract"}
	tr.timings[extract] = timing{10, 1}
	halfWay := queue.RunningJob{AttemptID: queue.AttemptID{Key: "a"}, Progress: job.Progress{Step: 5, Steps: 10}, ETASeconds: 50}
	starting := queue.RunningJob{AttemptID: queue.AttemptID{Key: "c"}}
	for name, c := range map[string]struct {
		unstarted map[workload]int
		running   []queue.RunningJob
		want      float64
	}{
		"more of the same": {
			map[workload]int{small: 4, extract: 6, {kind: "unseen"}: 9}, []queue.RunningJob{halfWay, halfWay}, (2*50 + 4*100 + 6*10) / 2.0,
		},
		"another model is to come":     {map[workload]int{large: 1}, []queue.RunningJob{halfWay}, 0},
		"another model has just begun": {nil, []queue.RunningJob{halfWay, starting}, 0},
	} {
		if got := tr.estimate(c.unstarted, c.running); !(math.Abs(got-c.want) < 1e-9) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
