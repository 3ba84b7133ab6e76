//go:build integration && linux

package faults

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"handoff/internal/cluster"
	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/testserver"
	"handoff/internal/jobs/job"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

const (
	claimLife          = "3s"
	checkpointInterval = "10ms" // about a step, so that the job has checkpoints to spare on a fast machine
)

// stage is what all scenes share: the binary, the S3 server, and the undisturbed embedded run.
type stage struct {
	handoff
	s3       testserver.S3
	csvs     map[string]string
	graph    job.Graph
	training string // the key of the job that faults aim at
}

func newStage(t testing.TB) *stage {
	testserver.Program(t, "redis-server")
	s := &stage{s3: testserver.MinIO(t), handoff: build(t)}
	s.s3.Use(t)
	store, out := t.TempDir(), t.TempDir()
	s.run("run", sweepFile, "--device", "cpu", "--store", store, "--out", out)
	s.csvs = readCSVs(t, out)
	l, err := ledger.Open(t.Context(), store)
	must(t, err)
	sweep, err := l.FindSweep(t.Context(), "faults")
	must(t, err)
	s.graph, err = l.Graph(t.Context(), sweep.ID)
	must(t, err)
	s.training = s.find("train", "large").Key
	return s
}

func (s *stage) find(kind, label string) job.Node {
	at := slices.IndexFunc(s.graph.Nodes, func(n job.Node) bool { return n.Job.Kind == kind && strings.Contains(n.Label, label) })
	return s.graph.Nodes[at]
}

// scene is one sweep on a cluster of its own.
type scene struct {
	handoff
	*pacer
	t         testing.TB
	stage     *stage
	redis     *testserver.Redis
	commands  *redis.Client
	cluster   *cluster.Cluster // these two go round the pacer
	store     *storage.Store
	claimLife string

	sweep        string
	coordinators []*testserver.Process
	workers      []*testserver.Process
	recomputed   map[string]bool
}

func (s *stage) newScene(t testing.TB) *scene {
	c := &scene{
		t: t, stage: s, pacer: newPacer(t, s.training), redis: testserver.StartRedis(t),
		claimLife: claimLife, recomputed: map[string]bool{},
	}
	location := fmt.Sprintf("s3://%s/%s", testserver.Bucket, filepath.Base(filepath.Dir(t.TempDir())))
	proxy := testserver.Proxy(t, s.s3, c.wrap)
	c.handoff = s.with(t, append(proxy.Env(), "HANDOFF_STORE="+location, "HANDOFF_REDIS="+c.redis.URL())...)
	c.commands = redis.NewClient(&redis.Options{Addr: c.redis.Address})
	t.Cleanup(func() { _ = c.commands.Close() })
	c.sweep = c.run("submit", sweepFile, "--device", "cpu")
	var err error
	c.cluster, err = cluster.Open(t.Context(), cluster.Options{Store: location, Redis: c.redis.URL()})
	must(t, err)
	t.Cleanup(c.cluster.Close)
	c.store, err = storage.Open(t.Context(), location)
	must(t, err)
	return c
}

func (c *scene) addCoordinator() {
	c.coordinators = append(c.coordinators, c.start("coordinator", "--claim-life", c.claimLife))
}

func (c *scene) addWorker() {
	p := c.start("worker", "--slots", "1", "--threads", "1", "--claim-life", c.claimLife, "--checkpoint-interval", checkpointInterval)
	c.workers = append(c.workers, p)
	c.awaitOutput(p, "taking jobs")
}

func (c *scene) awaitOutput(p *testserver.Process, text string) {
	c.t.Helper()
	eventually(c.t, "a process says "+text, func() bool { return strings.Contains(p.Output(), text) })
}

func (c *scene) history(key string) []ledger.Attempt {
	attempts, err := c.cluster.Ledger().Attempts(c.t.Context(), key)
	must(c.t, err)
	return attempts
}

// victim is the training job's attempt, and the processes that run it.
type victim struct {
	attempt int
	worker  *testserver.Process
	runner  int
}

// aim returns once the job has saved another checkpoint and is back in its epoch.
func (c *scene) aim() victim {
	c.t.Helper()
	v := victim{attempt: c.train(len(c.history(c.key))).attempt}
	id := c.history(c.key)[v.attempt-1].Worker
	for _, worker := range c.workers {
		if strings.Contains(id, fmt.Sprintf("-%d-", worker.PID())) {
			v.worker = worker
		}
	}
	for pid, parent := range c.processes() {
		if parent == v.worker.PID() {
			v.runner = pid
		}
	}
	if v.runner == 0 {
		c.t.Fatal("the worker has no runner")
	}
	c.train(v.attempt) // looking it up took a while
	return v
}

// awaitEnd waits for an attempt at the training job to end, and checks how.
func (c *scene) awaitEnd(attempt int, want ledger.Outcome) {
	c.t.Helper()
	var end *ledger.End
	eventually(c.t, "the attempt has ended", func() bool {
		end = c.history(c.key)[attempt-1].End
		return end != nil
	})
	if end.Outcome != want {
		c.t.Errorf("attempt %d ended as %+v, want %s", attempt, end, want)
	}
}

// wantUndisturbed checks that an attempt at the training job goes on.
func (c *scene) wantUndisturbed(v victim) {
	c.t.Helper()
	if newest := c.train(v.attempt); newest.attempt != v.attempt || len(c.history(c.key)) != v.attempt {
		c.t.Errorf("attempt %d was interrupted: %+v", v.attempt, c.history(c.key))
	}
}

func (c *scene) release() {
	select {
	case <-c.free:
	default:
		close(c.free)
	}
}

// finish lets the sweep end, and holds it to all that must be true whatever went wrong.
func (c *scene) finish() {
	c.release()
	if code := c.start("wait", c.sweep).ExitCode(c.t); code != 0 {
		c.t.Fatalf("wait exited with %d", code)
	}
	out := c.t.TempDir()
	c.run("pull", c.sweep, "--out", out)
	if diff := cmp.Diff(c.stage.csvs, readCSVs(c.t, out)); diff != "" {
		c.t.Errorf("the CSVs differ from the undisturbed run's:\n%s", diff)
	}
	c.run("verify")
	for _, p := range slices.Concat(c.workers, c.coordinators) {
		if !p.Exited() {
			if p.Signal(syscall.SIGTERM); p.ExitCode(c.t) != 0 {
				c.t.Errorf("process %d exited with %d on SIGTERM", p.PID(), p.ExitCode(c.t))
			}
		}
		if output := p.Output(); strings.Count(output, "\n") > 60 || strings.Contains(output, testserver.SecretKey) {
			c.t.Errorf("process %d flooded its log, or told a secret", p.PID())
		}
	}
	eventually(c.t, "no process is left", func() bool { return len(c.processes()) == 0 })
	c.checkNothingRanTwice()
}

func (c *scene) checkNothingRanTwice() {
	_, jobs, err := c.cluster.Jobs(c.t.Context(), c.sweep)
	must(c.t, err)
	for _, j := range jobs {
		done := slices.DeleteFunc(c.history(j.Key), func(a ledger.Attempt) bool { return a.End == nil || a.End.Outcome != ledger.Done })
		if j.State != string(coordinator.Done) || len(done) > 1 && !c.recomputed[j.Key] {
			c.t.Errorf("%s is %s, and ran to its end %d times", j.Label, j.State, len(done))
		}
	}
}
