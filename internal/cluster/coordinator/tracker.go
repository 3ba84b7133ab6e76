package coordinator

import (
	"container/heap"
	"context"
	"maps"
	"slices"
	"time"

	"handoff/internal/cluster/queue"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
)

type nodeState uint8

const (
	waiting nodeState = iota // for an input
	ready                    // held back until the queue has room
	queued
	running
	done
	failed
)

// node is a job of a sweep, or an upload.
type node struct {
	job.Node
	twin       string // the key of an earlier job of the same essence, whose result this one waits for
	children   []int
	missing    int // distinct inputs that are not done
	state      nodeState
	generation int      // of its result
	cached     bool     // it was done before the sweep began
	rechecked  bool     // some input has been computed more than once, so its result may be stale
	attempt    int      // the one that is queued or running
	workload   workload // once it has been asked for
}

// flight is what is known of a queued or running attempt.
type flight struct {
	started   time.Time
	notBefore time.Time // after a crash
	suspected time.Time // since when nobody has claimed it, although somebody took it
	stuck     time.Time // since when its worker cannot use the store, although this process can
	unseen    time.Time // since when it is recorded as done, although its result cannot be seen
}

// tracker is the state of one round of one sweep. Its nodes are the graph's jobs, then its uploads.
type tracker struct {
	ledger   *ledger.Ledger
	withdraw bool // whether it may withdraw stale results, as opposed to only looking
	sweep    ledger.Sweep
	control  ledger.Control
	fleet    *fleet

	nodes    []node
	jobs     int
	index    map[string]int
	ready    map[class]*positions // may hold nodes that have since left that state
	inFlight map[int]*flight
	failures map[int]ledger.Failure
	timings  map[workload]timing
}

func load(ctx context.Context, l *ledger.Ledger, control ledger.Control, withdraw bool) (*tracker, error) {
	sweep, err := l.Sweep(ctx, control.ID)
	if err != nil {
		return nil, err
	}
	g, err := l.Graph(ctx, control.ID)
	if err != nil {
		return nil, err
	}
	cached, err := l.Cached(ctx, control.ID)
	if err != nil {
		return nil, err
	}
	failures, err := l.Failures(ctx, control)
	if err != nil {
		return nil, err
	}
	t := newTracker(g)
	t.ledger, t.withdraw, t.sweep, t.control = l, withdraw, sweep, control
	for i := range t.jobs {
		t.nodes[i].cached = cached[i]
	}
	if err := t.survey(ctx); err != nil {
		return nil, err
	}
	for _, failure := range failures {
		if i, ok := t.index[failure.Key]; ok && t.nodes[i].state != done {
			t.fail(i, failure)
		}
	}
	return t, nil
}

func newTracker(g job.Graph) *tracker {
	t := &tracker{
		nodes: make([]node, 0, len(g.Nodes)+len(g.Uploads)), jobs: len(g.Nodes),
		index: map[string]int{}, ready: map[class]*positions{}, inFlight: map[int]*flight{},
		failures: map[int]ledger.Failure{}, timings: map[workload]timing{},
	}
	first := map[string]string{} // by essence
	for _, n := range g.Nodes {
		t.nodes = append(t.nodes, node{Node: n, twin: first[n.Essence]})
		if n.Essence != "" && first[n.Essence] == "" {
			first[n.Essence] = n.Key
		}
	}
	for _, upload := range g.Uploads {
		t.nodes = append(t.nodes, node{Node: job.Node{Key: upload.Key, Label: upload.Label}})
	}
	for i, n := range t.nodes {
		t.index[n.Key] = i
	}
	for i := range t.nodes {
		for _, parent := range t.parents(i) {
			t.nodes[parent].children = append(t.nodes[parent].children, i)
			t.nodes[i].missing++
		}
	}
	return t
}

func (t *tracker) parents(i int) []int {
	parents := make([]int, 0, len(t.nodes[i].Job.Inputs))
	for key := range maps.Values(t.nodes[i].Job.Inputs) {
		parents = append(parents, t.index[key])
	}
	if twin := t.nodes[i].twin; twin != "" {
		parents = append(parents, t.index[twin])
	}
	slices.Sort(parents)
	return slices.Compact(parents)
}

func (t *tracker) attemptID(i int) queue.AttemptID {
	return queue.AttemptID{Key: t.nodes[i].Key, Attempt: t.nodes[i].attempt}
}

// generations says which result of each of a node's inputs has been seen, by key.
func (t *tracker) generations(i int) map[string]int {
	generations := map[string]int{}
	for _, parent := range t.parents(i) {
		generations[t.nodes[parent].Key] = t.nodes[parent].generation
	}
	return generations
}

// setState is the only place where a node's state changes.
func (t *tracker) setState(i int, state nodeState) {
	n := &t.nodes[i]
	if n.state == state {
		return
	}
	n.state = state
	delete(t.failures, i)
	switch state {
	case queued, running:
		t.inFlight[i] = &flight{started: time.Now()}
	case ready:
		c := classOf(n.Job)
		if t.ready[c] == nil {
			t.ready[c] = &positions{}
		}
		heap.Push(t.ready[c], i)
		fallthrough
	default:
		delete(t.inFlight, i)
	}
}

func (t *tracker) fail(i int, failure ledger.Failure) {
	t.setState(i, failed)
	t.failures[i] = failure
}

// settle gives an unfinished node that nobody is working on the state that its inputs call for.
func (t *tracker) settle(i int) {
	switch n := &t.nodes[i]; {
	case i >= t.jobs && t.control.Ready:
		t.fail(i, ledger.Failure{Key: n.Key, Label: n.Label, Error: "the upload was damaged or deleted; submit the sweep again"})
	case i >= t.jobs || n.missing > 0:
		t.setState(i, waiting)
	default:
		t.setState(i, ready)
	}
}

// fly puts a node in flight under an attempt.
func (t *tracker) fly(i int, state nodeState, attempt int) {
	if t.nodes[i].attempt != attempt {
		t.setState(i, waiting) // forget the earlier flight
	}
	t.nodes[i].attempt = attempt
	t.setState(i, state)
}

// started notes that a worker says it has begun an attempt, perhaps for another sweep.
func (t *tracker) started(id queue.AttemptID) {
	i, ok := t.index[id.Key]
	if ok && t.nodes[i].state != done && t.nodes[i].state != failed && id.Attempt >= t.nodes[i].attempt {
		t.fly(i, running, id.Attempt)
	}
}

func (t *tracker) adopt() {
	for id := range t.fleet.running {
		t.started(id)
	}
}

func (t *tracker) forgetSuspicions() {
	for _, f := range t.inFlight {
		f.suspected, f.stuck = time.Time{}, time.Time{}
	}
}

// firstReady returns the earliest ready node of a class. Taking them in the graph's order finishes
// one point of a sweep before starting on the next, so results and failures show early.
func (t *tracker) firstReady(c class) (int, bool) {
	for waiting := t.ready[c]; waiting.Len() > 0; heap.Pop(waiting) {
		if i := (*waiting)[0]; t.nodes[i].state == ready {
			return i, true
		}
	}
	return 0, false
}

func (t *tracker) idle() bool {
	for c := range t.ready {
		if _, ok := t.firstReady(c); ok {
			return false
		}
	}
	return len(t.inFlight) == 0
}

// positions is a heap of nodes, the earliest first.
type positions []int

func (p positions) Len() int           { return len(p) }
func (p positions) Less(i, j int) bool { return p[i] < p[j] }
func (p positions) Swap(i, j int)      { p[i], p[j] = p[j], p[i] }
func (p *positions) Push(i any)        { *p = append(*p, i.(int)) }

func (p *positions) Pop() any {
	last := (*p)[len(*p)-1]
	*p = (*p)[:len(*p)-1]
	return last
}
