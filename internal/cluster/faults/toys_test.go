//go:build integration && linux

package faults

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"handoff/internal/cli"
	"handoff/internal/cli/command"
	"handoff/internal/cluster"
	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/testserver"
	"handoff/internal/cluster/toy"
	"handoff/internal/jobs/job"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

const (
	// asCommand makes the test binary act as handoff, whose runners are then toys. Those wait rather than compute.
	asCommand = "HANDOFF_TEST_AS_COMMAND"
	// storeTimeout is the workers', a fifth of the default.
	storeTimeout = 2 * time.Second
	bulkBytes    = 1 << 20
	stepTime     = 100 * time.Millisecond
	// checkpointEvery has every step end in a checkpoint, which both writes and lists. So a job that passes the gate
	// meets any fault. One that only wrote would finish while answers stall, and leave nothing to take back.
	checkpointEvery = stepTime / 2
)

func serveIfCommand() {
	if os.Getenv(asCommand) == "" {
		return
	}
	root := cli.Root()
	root.AddCommand(&cobra.Command{Use: "submit-toys FOLDER", RunE: func(cmd *cobra.Command, args []string) error {
		options := cluster.Options{Store: os.Getenv("HANDOFF_STORE"), Redis: os.Getenv("HANDOFF_REDIS"), Log: slog.Default()}
		c, err := cluster.Open(cmd.Context(), options)
		if err == nil {
			_, err = c.Submit(cmd.Context(), toyGraph(args[0]))
		}
		return err
	}})
	os.Exit(command.Execute(root))
}

// toyGraph has three layers, in which each job reads two of the layer before. The first waits half-way for a file in dir.
func toyGraph(dir string) job.Graph {
	var b job.Builder
	upload := toy.Upload("data")
	layer := []string{upload.Key}
	for depth, width := range []int{4, 3, 2} {
		var next []string
		for i := range width {
			spec := toy.Spec{Name: fmt.Sprint(depth, ".", i), Steps: 2, StepTime: stepTime, Trace: filepath.Join(dir, "trace")}
			if depth == 0 {
				spec.Until = filepath.Join(dir, "gate")
			}
			if depth == 0 && i < 2 {
				spec.Bytes = bulkBytes
			}
			next = append(next, b.Add(spec.Name, spec, job.Light, map[string]string{"a": layer[0], "b": layer[(i+1)%len(layer)]}))
		}
		layer = next
	}
	g := b.Graph()
	g.Name, g.Uploads = "toys", []job.Upload{upload}
	return g
}

// playroom is what the runs of toy jobs share: the S3 server, and the results of a calm run.
type playroom struct {
	s3   testserver.S3
	calm map[string]string // the digest of each job's result, by label
}

func newPlayroom(t testing.TB) *playroom {
	testserver.Program(t, "redis-server")
	p := &playroom{s3: testserver.MinIO(t)}
	p.s3.Use(t)
	calm := p.newRun(t)
	calm.submit()
	calm.addCoordinator()
	calm.addWorker()
	p.calm = calm.results()
	calm.stop()
	return p
}

// toyRun is one sweep of toy jobs on a cluster of its own, in which each process has its own relay.
type toyRun struct {
	t        testing.TB
	playroom *playroom
	dir      string
	store    string
	redis    *testserver.Redis
	cluster  *cluster.Cluster // goes round the relays
	actors   []*actor
}

// actor is a process and its way to the store.
type actor struct {
	*testserver.Process
	*relay
}

func (p *playroom) newRun(t testing.TB) *toyRun {
	dir := t.TempDir()
	return &toyRun{
		t: t, playroom: p, dir: dir, redis: testserver.StartRedis(t),
		store: fmt.Sprintf("s3://%s/%s", testserver.Bucket, filepath.Base(filepath.Dir(dir))),
	}
}

// startWith starts a command behind a relay, with more variables.
func (r *toyRun) startWith(relay *relay, env []string, args ...string) *actor {
	r.t.Helper()
	where := []string{asCommand + "=1", "HANDOFF_STORE=" + r.store, "HANDOFF_REDIS=" + r.redis.URL(), "XDG_CACHE_HOME=" + r.t.TempDir()}
	return &actor{testserver.Start(r.t, slices.Concat(relay.Env(), where, env), os.Args[0], args...), relay}
}

func (r *toyRun) newRelay(fault meddler) *relay {
	relay := newRelay(r.t, r.playroom.s3)
	relay.set(fault)
	return relay
}

// command runs a command behind a fault, checks its exit code, and returns all that it printed.
func (r *toyRun) command(fault meddler, code int, args ...string) string {
	r.t.Helper()
	a := r.startWith(r.newRelay(fault), nil, args...)
	if got := a.ExitCode(r.t); got != code {
		r.t.Fatalf("handoff %v exited with %d, not %d", args, got, code)
	}
	return a.Output()
}

func (r *toyRun) submit() { r.submitBehind(nil) }

func (r *toyRun) submitBehind(fault meddler) (output string) {
	output = r.command(fault, 0, "submit-toys", r.dir)
	var err error
	r.cluster, err = cluster.Open(r.t.Context(), cluster.Options{Store: r.store, Redis: r.redis.URL()})
	must(r.t, err)
	r.t.Cleanup(r.cluster.Close)
	return output
}

func (r *toyRun) add(ready string, a *actor) *actor {
	r.t.Helper()
	r.actors = append(r.actors, a)
	r.awaitOutput(a, ready)
	return a
}

func (r *toyRun) addCoordinator(flags ...string) *actor {
	args := append([]string{"coordinator", "--listen", "off", "--claim-life", claimLife}, flags...)
	return r.add("advancing a sweep", r.startWith(r.newRelay(nil), nil, args...))
}

func (r *toyRun) addWorker(env ...string) *actor { return r.addWorkerBehind(r.newRelay(nil), env...) }

func (r *toyRun) addWorkerBehind(relay *relay, env ...string) *actor {
	env = append([]string{storage.TimeoutVariable + "=" + storeTimeout.String()}, env...)
	return r.add("taking jobs", r.startWith(relay, env, "worker", "--slots", "2", "--claim-life", claimLife, "--checkpoint-interval", checkpointEvery.String()))
}

func (r *toyRun) awaitOutput(a *actor, text string) {
	r.t.Helper()
	eventually(r.t, "a process says "+text, func() bool {
		exited := a.Exited()
		if strings.Contains(a.Output(), text) {
			return true
		}
		if exited {
			r.t.Fatalf("a process exited before it said %q", text)
		}
		return false
	})
}

// awaitHalfWay returns when some jobs wait at the gate.
func (r *toyRun) awaitHalfWay(jobs int) {
	eventually(r.t, "jobs are half-way", func() bool {
		return len(slices.DeleteFunc(toy.ReadTrace(filepath.Join(r.dir, "trace")), func(e toy.Event) bool { return e.What != "waiting" })) >= jobs
	})
}

func (r *toyRun) openGate() { must(r.t, os.WriteFile(filepath.Join(r.dir, "gate"), nil, 0o600)) }

func (r *toyRun) commands() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: r.redis.Address})
	r.t.Cleanup(func() { _ = client.Close() })
	return client
}

// attempts returns the attempts at all jobs that ended in one way.
func (r *toyRun) attempts(outcome ledger.Outcome) (attempts []ledger.Attempt) {
	for _, node := range toyGraph(r.dir).Nodes {
		history, err := r.cluster.Ledger().Attempts(r.t.Context(), node.Key)
		must(r.t, err)
		attempts = append(attempts, slices.DeleteFunc(history, func(a ledger.Attempt) bool { return a.End == nil || a.End.Outcome != outcome })...)
	}
	return attempts
}

// sparingly is eventually for a condition that costs MinIO a request.
func sparingly(t testing.TB, what string, condition func() bool) {
	t.Helper()
	eventually(t, what, func() bool {
		holds := condition()
		if !holds {
			time.Sleep(200 * time.Millisecond)
		}
		return holds
	})
}

// results lets the sweep end, and returns the digest of each job's result, which it has checked against the files.
func (r *toyRun) results() map[string]string {
	r.t.Helper()
	r.openGate()
	ctx, l := r.t.Context(), r.cluster.Ledger().ReadOnly()
	sweep, err := l.FindSweep(ctx, "toys")
	must(r.t, err)
	// Each job has a wait of its own, so that only a stall fails the test, and no slow machine.
	for _, node := range toyGraph(r.dir).Nodes {
		sparingly(r.t, "job "+node.Label+" is done", func() bool {
			standing, err := l.Standing(ctx, node.Key)
			return err == nil && standing.Done
		})
	}
	sparingly(r.t, "the sweep has ended", func() bool {
		control, err := l.Control(ctx, sweep.ID)
		return err == nil && control.Ended
	})
	if status, err := r.cluster.Status(ctx, sweep.ID); err != nil || status.State != coordinator.Done {
		r.t.Fatalf("the sweep ended as %+v, %v", status, err)
	}
	digests := map[string]string{}
	for _, node := range toyGraph(r.dir).Nodes {
		m, err := l.Result(ctx, node.Key)
		must(r.t, err)
		if digests[node.Label] = m.Digest(); m.Generation > 0 {
			r.t.Errorf("the sound result of %s was withdrawn", node.Label)
		}
		for _, name := range m.Names() {
			_, err := l.ReadFile(ctx, m, name)
			must(r.t, err)
		}
	}
	return digests
}

// finish holds the sweep to all that must be true whatever went wrong.
func (r *toyRun) finish() {
	r.t.Helper()
	if got := r.results(); !maps.Equal(got, r.playroom.calm) {
		r.t.Errorf("the results are %v, and those of the calm run %v", got, r.playroom.calm)
	}
	for _, a := range slices.Concat(r.attempts(ledger.BadInput), r.attempts(ledger.Crashed)) {
		r.t.Errorf("a job was blamed: %+v", a.End)
	}
}

// stop checks that every process still ends as it should.
func (r *toyRun) stop() {
	for _, a := range r.actors {
		a.set(nil)
		if !a.Exited() {
			if a.Signal(syscall.SIGTERM); a.ExitCode(r.t) != 0 {
				r.t.Errorf("process %d exited with %d on SIGTERM", a.PID(), a.ExitCode(r.t))
			}
		}
		if output := a.Output(); strings.Count(output, "\n") > 100 || strings.Contains(output, testserver.SecretKey) {
			r.t.Errorf("process %d flooded its log, or told a secret", a.PID())
		}
	}
}
