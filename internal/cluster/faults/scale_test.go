//go:build integration && linux

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"handoff/internal/cluster"
	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/queue"
	"handoff/internal/cluster/testserver"
	"handoff/internal/cluster/toy"
	"handoff/internal/jobs/job"
	"handoff/workers"
)

// rig is a real coordinator process, with workers of toy jobs in the benchmark's own.
type rig struct {
	handoff
	b           *testing.B
	options     cluster.Options
	cluster     *cluster.Cluster
	coordinator *testserver.Process
	trace       string
	// The requests that the S3 server got from the coordinator, and from everyone else.
	ofCoordinator, ofOthers atomic.Int64
}

func newRig(b *testing.B, binary handoff, s3 testserver.S3) *rig {
	r := &rig{b: b, trace: filepath.Join(b.TempDir(), "trace")}
	counted := func(count *atomic.Int64) testserver.S3 {
		return testserver.Proxy(b, s3, func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				count.Add(1)
				next.ServeHTTP(w, request)
			})
		})
	}
	r.options = cluster.Options{Store: fmt.Sprintf("s3://%s/%d", testserver.Bucket, time.Now().UnixNano()), Redis: testserver.StartRedis(b).URL()}
	where := []string{"HANDOFF_STORE=" + r.options.Store, "HANDOFF_REDIS=" + r.options.Redis}
	r.handoff = binary.with(b, append(s3.Env(), where...)...)
	r.coordinator = binary.with(b, append(counted(&r.ofCoordinator).Env(), where...)...).start("coordinator")
	counted(&r.ofOthers).Use(b)
	var err error
	r.cluster, err = cluster.Open(b.Context(), r.options)
	must(b, err)
	b.Cleanup(r.cluster.Close)
	return r
}

func (r *rig) addWorkers(count int) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	r.b.Cleanup(func() {
		cancel()
		running.Wait()
	})
	for range count {
		w, err := workers.New(ctx, workers.Config{Store: r.options.Store, Redis: r.options.Redis, Slots: 1, Threads: 1})
		must(r.b, err)
		running.Go(func() {
			defer w.Close()
			if err := w.Run(ctx); err != nil {
				r.b.Error(err)
			}
		})
	}
}

// submit records chains of jobs, in which each reads the one before.
func (r *rig) submit(chains, length int, wait time.Duration) string {
	var b job.Builder
	for chain := range chains {
		var inputs map[string]string
		for link := range length {
			spec := toy.Spec{Name: fmt.Sprint(chain, ".", link), Steps: 1, StepTime: wait, Trace: r.trace}
			inputs = map[string]string{"before": b.Add(spec.Name, spec, job.Light, inputs)}
		}
	}
	id, err := r.cluster.Submit(r.b.Context(), b.Graph())
	must(r.b, err)
	return id
}

// wait leaves the store alone until the sweep is over, so as not to add to the count of requests.
func (r *rig) wait(id string, jobs int) {
	for len(toy.ReadTrace(r.trace)) < 2*jobs {
		time.Sleep(2 * time.Second)
	}
	eventually(r.b, "the sweep has ended", func() bool { return strings.Contains(r.coordinator.Output(), "sweep ended") })
	if status, err := r.cluster.Status(r.b.Context(), id); err != nil || status.State != coordinator.Done {
		r.b.Fatalf("the sweep ended as %+v, %v", status, err)
	}
}

// time reports the median time of a command, from starting its process to its exit.
func (h handoff) time(b *testing.B, metric string, args ...string) (output string) {
	var times []time.Duration
	for range 3 {
		began := time.Now()
		output = h.run(args...)
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(times[1].Seconds(), metric)
	return output
}

// BenchmarkScale gives the figures of docs/cluster.md. Run it with -benchtime 1x.
func BenchmarkScale(b *testing.B) {
	s3, binary := testserver.MinIO(b), build(b)
	b.Run("plan", func(b *testing.B) { benchmarkPlan(b, binary.with(b)) })
	for _, jobs := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("jobs=", jobs), func(b *testing.B) { benchmarkSweep(b, newRig(b, binary, s3), jobs) })
	}
	b.Run("hop", func(b *testing.B) { benchmarkHop(b, newRig(b, binary, s3)) })
	b.Run("busy", func(b *testing.B) { benchmarkBusy(b, newRig(b, binary, s3)) })
}

func benchmarkPlan(b *testing.B, h handoff) {
	seeds := make([]string, 1430) // each has seven jobs
	for i := range seeds {
		seeds[i] = fmt.Sprint(i)
	}
	var plan struct{ Jobs struct{ Total int } }
	output := h.time(b, "s/plan", "plan", sweepFile, "--device", "cpu", "--json", "--set", "seeds=["+strings.Join(seeds, ",")+"]")
	must(b, json.Unmarshal([]byte(output), &plan))
	b.ReportMetric(float64(plan.Jobs.Total), "jobs")
}

func benchmarkSweep(b *testing.B, r *rig, jobs int) {
	eventually(b, "the coordinator is up", func() bool { return strings.Contains(r.coordinator.Output(), "coordinating") })
	r.addWorkers(4)
	idle, began := procStatus(r.coordinator.PID(), "VmRSS"), time.Now()
	id := r.submit(jobs/5, 5, 0)
	b.ReportMetric(time.Since(began).Seconds(), "s/submit")
	eventually(b, "jobs run", func() bool { return len(toy.ReadTrace(r.trace)) > 200 })
	r.time(b, "s/status-running", "status", id)
	r.wait(id, jobs)
	b.ReportMetric(float64(jobs)/time.Since(began).Seconds(), "jobs/s")
	b.ReportMetric(float64(r.ofCoordinator.Load())/float64(jobs), "coordinator-requests/job")
	b.ReportMetric(float64(r.ofOthers.Load())/float64(jobs), "other-requests/job")
	b.ReportMetric(float64(idle)/1024, "idle-MiB")
	b.ReportMetric(float64(procStatus(r.coordinator.PID(), "VmHWM"))/1024, "peak-MiB")
	r.time(b, "s/status-ended", "status", id)
	r.time(b, "s/status-jobs-done", "status", id, "--jobs")
	r.coordinator.Kill()
	r.run("retry", id) // a round that nobody ends has to be read from the store
	r.time(b, "s/status-jobs-listing", "status", id, "--jobs")
}

// benchmarkHop measures from the end of one job's work to the start of the next one's.
func benchmarkHop(b *testing.B, r *rig) {
	const length = 201
	r.addWorkers(2)
	r.wait(r.submit(1, length, 0), length)
	var hops []time.Duration
	for events := toy.ReadTrace(r.trace)[1:]; len(events) > 1; events = events[2:] {
		hops = append(hops, events[1].Time.Sub(events[0].Time))
	}
	slices.Sort(hops)
	b.ReportMetric(hops[len(hops)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(hops[len(hops)-1].Seconds()*1000, "max-ms")
}

// benchmarkBusy measures the share of the time from submission to the last job's end that slots spend inside jobs.
func benchmarkBusy(b *testing.B, r *rig) {
	const slots, rounds, wait = 64, 8, 5 * time.Second
	r.addWorkers(slots)
	began := time.Now()
	r.wait(r.submit(slots*rounds/2, 2, wait), slots*rounds)
	events := toy.ReadTrace(r.trace)
	b.ReportMetric(100*(rounds*wait).Seconds()/events[len(events)-1].Time.Sub(began).Seconds(), "%busy")
}

// BenchmarkResume measures from kill -9 of a worker until another reads the checkpoint, at the default claim life.
func BenchmarkResume(b *testing.B) {
	c := newStage(b).newScene(b)
	c.claimLife = queue.DefaultClaimLife.String()
	c.addCoordinator()
	c.addWorker()
	var longest time.Duration
	for range 5 {
		v := c.aim()
		c.addWorker()
		killed := time.Now()
		v.worker.Kill()
		c.train(v.attempt + 1)
		c.locked(func() { longest = max(longest, c.resumed.Sub(killed)) })
	}
	c.finish()
	b.ReportMetric(longest.Seconds(), "max-s")
}
