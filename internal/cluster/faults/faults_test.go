//go:build integration && linux

package faults

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"handoff/internal/cluster/queue"
	"handoff/internal/storage/ledger"
)

// outageTime is longer than it takes to lose a claim.
const outageTime = 6 * time.Second

// mixable returns the faults after which training goes on. Each checks that it fired.
func mixable() map[string]func(*scene) {
	return map[string]func(*scene){
		"worker killed mid-epoch":      killWorker,
		"worker killed mid-checkpoint": killWorkerInCheckpoint,
		"runner killed":                killRunner,
		"coordinator killed":           killCoordinator,
		"worker frozen":                freezeWorker,
		"two coordinators":             addSecondCoordinator,
		"duplicate delivery":           deliverTwice,
		"FLUSHALL":                     flushRedis,
		"Redis restart":                restartRedis,
		"S3 outage":                    cutOffS3,
		"full disk":                    fillDisk,
		"corrupted checkpoint":         corruptCheckpoint,
	}
}

func TestFaults(t *testing.T) {
	stage := newStage(t)
	faults := mixable()
	faults["none"] = shareTheWork
	faults["worker killed mid-upload"] = killWorkerInUpload
	faults["corrupted blob"] = corruptBlob
	faults["a random mix"] = mixFaults
	var scenes errgroup.Group
	scenes.SetLimit(6) // they mostly wait, so more run at once than t.Parallel would allow
	scenes.Go(func() error {
		t.Run("Ctrl-C", func(t *testing.T) { interruptRun(stage.newScene(t)) })
		t.Run("start-up errors", func(t *testing.T) { checkStartUpErrors(t, stage) })
		return nil
	})
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		scenes.Go(func() error {
			t.Run(name, func(t *testing.T) {
				c := stage.newScene(t)
				c.addCoordinator()
				c.addWorker()
				faults[name](c)
				c.finish()
			})
			return nil
		})
	}
	must(t, scenes.Wait())
}

func mixFaults(c *scene) {
	seed := numberIn(c.t, "HANDOFF_FAULT_SEED", "1")
	names := slices.Sorted(maps.Keys(mixable()))
	for _, at := range rand.New(rand.NewPCG(seed, 0)).Perm(len(names))[:5] {
		c.t.Logf("seed %d: %s", seed, names[at])
		mixable()[names[at]](c)
	}
}

func shareTheWork(c *scene) {
	c.addWorker()
	v := c.aim()
	for _, worker := range c.workers {
		c.awaitOutput(worker, "job started")
	}
	c.wantUndisturbed(v)
}

func killWorker(c *scene) {
	v := c.aim()
	v.worker.Kill()
	c.addWorker()
	c.awaitEnd(v.attempt, ledger.Lost)
	c.train(v.attempt + 1)
}

// killInUpload kills the worker when half of an upload to the named folder has reached the server.
func killInUpload(c *scene, v victim, folder string) {
	var once sync.Once
	var cut atomic.Pointer[string]
	c.setFault(func(w http.ResponseWriter, r *http.Request, server http.Handler) (handled bool) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, folder) && r.ContentLength > 100_000 {
			once.Do(func() {
				r.Body = io.NopCloser(halfBody{io.LimitReader(r.Body, r.ContentLength/2), v.worker.Kill})
				server.ServeHTTP(w, r)
				_, name, _ := strings.Cut(r.URL.Path, folder)
				cut.Store(new(folder[1:] + name))
				handled = true
			})
		}
		return handled
	})
	c.feed("an upload is cut", func() bool { return cut.Load() != nil })
	c.setFault(nil)
	if _, err := c.store.Stat(c.t.Context(), *cut.Load()); err == nil {
		c.t.Errorf("half of %s is in the store", *cut.Load())
	}
	c.addWorker()
	c.awaitEnd(v.attempt, ledger.Lost)
}

func killWorkerInCheckpoint(c *scene) {
	v := c.aim()
	killInUpload(c, v, "/attempts/"+c.key+"/")
	c.train(v.attempt + 1)
}

func killWorkerInUpload(c *scene) {
	v := c.aim()
	c.release()
	killInUpload(c, v, "/blobs/")
}

func killRunner(c *scene) {
	v := c.aim()
	must(c.t, syscall.Kill(v.runner, syscall.SIGKILL))
	c.awaitEnd(v.attempt, ledger.Crashed)
	c.train(v.attempt + 1)
}

func killCoordinator(c *scene) {
	v := c.aim()
	for _, coordinator := range c.coordinators {
		coordinator.Kill()
	}
	eventually(c.t, "the coordinator is missed", func() bool {
		status, err := c.cluster.Status(c.t.Context(), c.sweep)
		return err == nil && strings.Contains(status.Waiting, "needs a coordinator")
	})
	addSecondCoordinator(c)
	c.wantUndisturbed(v)
}

func addSecondCoordinator(c *scene) {
	c.addCoordinator()
	c.addWorker()
	c.awaitOutput(c.coordinators[len(c.coordinators)-1], "advancing a sweep")
	c.wantUndisturbed(c.aim())
}

func freezeWorker(c *scene) {
	v := c.aim()
	signal := func(signal syscall.Signal) {
		must(c.t, syscall.Kill(v.runner, signal))
		v.worker.Signal(signal)
	}
	signal(syscall.SIGSTOP)
	c.addWorker()
	c.awaitEnd(v.attempt, ledger.Lost)
	c.train(v.attempt + 1)
	signal(syscall.SIGCONT)
	c.awaitOutput(v.worker, "given up while this worker was out of touch")
	c.wantUndisturbed(victim{attempt: v.attempt + 1})
}

func deliverTwice(c *scene) {
	v := c.aim()
	c.addWorker()
	workers, err := c.cluster.Workers(c.t.Context())
	must(c.t, err)
	pool := workers[len(workers)-1].Pools[1].Name()
	prefix := fmt.Sprintf("asynq:{handoff:%s:%s}:", c.cluster.Ledger().ID(), pool)
	id := fmt.Sprintf("%s.%d", c.key, v.attempt)
	if c.commands.Exists(c.t.Context(), prefix+"t:"+id).Val() == 0 { // an earlier fault emptied Redis
		task := queue.Task{AttemptID: queue.AttemptID{Key: c.key, Attempt: v.attempt}, Sweep: c.sweep, Job: c.stage.find("train", "large").Job}
		q, err := c.cluster.Serve(c.t.Context())
		must(c.t, err)
		must(c.t, q.Enqueue(c.t.Context(), task, []string{pool}))
	} else { // as asynq's own recovery does
		must(c.t, c.commands.LPush(c.t.Context(), prefix+"pending", id).Err())
	}
	eventually(c.t, "another worker has dealt with the task", func() bool {
		return c.commands.Exists(c.t.Context(), prefix+"t:"+id).Val() == 0
	})
	c.wantUndisturbed(v)
}

func flushRedis(c *scene) {
	v := c.aim()
	pipe := c.commands.TxPipeline()
	before, _, after := pipe.DBSize(c.t.Context()), pipe.FlushAll(c.t.Context()), pipe.DBSize(c.t.Context())
	if _, err := pipe.Exec(c.t.Context()); err != nil || before.Val() == 0 || after.Val() != 0 {
		c.t.Fatalf("Redis went from %d keys to %d: %v", before.Val(), after.Val(), err)
	}
	c.awaitClaim(v)
}

func restartRedis(c *scene) {
	v := c.aim()
	c.redis.Kill()
	c.awaitOutput(v.worker, "Redis is unavailable")
	c.train(v.attempt) // training needs no Redis
	time.Sleep(outageTime)
	c.redis.Restart(c.t)
	c.awaitOutput(v.worker, "Redis is back")
	c.awaitClaim(v)
}

func (c *scene) awaitClaim(v victim) {
	claim := fmt.Sprintf("handoff:%s:claim:%s.%d", c.cluster.Ledger().ID(), c.key, v.attempt)
	eventually(c.t, "the claim is restored", func() bool { return c.commands.Exists(c.t.Context(), claim).Val() == 1 })
	c.wantUndisturbed(v)
}

// failStore has refuse answer in the store's place for a while, where it wishes to.
func failStore(c *scene, want string, refuse func(http.ResponseWriter, *http.Request, http.Handler) bool) {
	v := c.aim()
	c.setFault(refuse)
	began := time.Now()
	c.feed("the worker says why the job waits", func() bool {
		workers, _ := c.cluster.Workers(c.t.Context())
		data, _ := json.Marshal(workers)
		logged := string(data)
		return time.Since(began) > outageTime && strings.Contains(logged, "waiting for the store") && strings.Contains(logged, want)
	})
	c.setFault(nil)
	c.wantUndisturbed(v)
}

func cutOffS3(c *scene) {
	failStore(c, "", func(http.ResponseWriter, *http.Request, http.Handler) bool { panic(http.ErrAbortHandler) })
}

// fillDisk answers writes as MinIO does when its disk is full.
func fillDisk(c *scene) {
	failStore(c, "XMinioStorageFull", func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.Method == http.MethodPut {
			w.WriteHeader(http.StatusInsufficientStorage)
			fmt.Fprint(w, "<Error><Code>XMinioStorageFull</Code><Message>The drive is full.</Message></Error>")
		}
		return r.Method == http.MethodPut
	})
}

func (c *scene) flipByte(name string) {
	data, err := c.store.Get(c.t.Context(), name)
	must(c.t, err)
	data[len(data)/2] ^= 1
	must(c.t, c.store.Put(c.t.Context(), name, data))
}

func corruptCheckpoint(c *scene) {
	v := c.aim()
	for _, coordinator := range c.coordinators { // so that nobody resumes too soon
		coordinator.Kill()
	}
	v.worker.Signal(syscall.SIGTERM)
	c.feed("the worker has drained", v.worker.Exited)
	c.awaitEnd(v.attempt, ledger.Returned)
	var newest save
	c.locked(func() {
		newest = *c.furthest()
		for _, s := range c.saves {
			s.sound = s.sound && s.step != newest.step
		}
	})
	c.flipByte(fmt.Sprintf("attempts/%s/%d.checkpoint.%d", c.key, newest.attempt, newest.step))
	c.addCoordinator()
	c.addWorker()
	c.train(v.attempt + 1)
	eventually(c.t, "the damage is logged", func() bool {
		log, _ := c.cluster.Ledger().Log(c.t.Context(), c.key, v.attempt+1)
		return strings.Contains(string(log), "dropping a damaged checkpoint")
	})
}

func corruptBlob(c *scene) {
	c.aim()
	key := c.stage.find("split", "").Key // the jobs after training read it too
	m, err := c.cluster.Ledger().Result(c.t.Context(), key)
	must(c.t, err)
	for _, blob := range m.Files {
		must(c.t, c.store.Put(c.t.Context(), blob.Name(), make([]byte, blob.Size)))
	}
	c.recomputed[key] = true
	c.release()
	eventually(c.t, "the result has been recomputed", func() bool {
		standing, err := c.cluster.Ledger().Standing(c.t.Context(), key)
		return err == nil && standing.Done && standing.Generation > 0
	})
}

// interruptRun uses run with its embedded queue, coordinator and worker.
func interruptRun(c *scene) {
	c.env = append(c.env, "HANDOFF_REDIS=")
	args := []string{"run", sweepFile, "--device", "cpu", "--out", c.t.TempDir(), "--checkpoint-interval", checkpointInterval}
	run := c.start(args...)
	c.train(1)
	run.Signal(syscall.SIGINT)
	c.feed("run has exited", run.Exited)
	c.awaitEnd(1, ledger.Returned)
	if run.ExitCode(c.t) != 130 || len(c.processes()) > 0 {
		c.t.Errorf("run exited with %d, and left %v", run.ExitCode(c.t), c.processes())
	}
	c.release()
	c.run(args...)
	c.finish()
}
