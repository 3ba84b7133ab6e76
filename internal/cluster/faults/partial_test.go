//go:build integration && linux

package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/lifecycle"
	"golang.org/x/sync/errgroup"

	"handoff/internal/cluster/testserver"
	"handoff/internal/cluster/toy"
	"handoff/internal/storage/ledger"
)

// ailment is a fault that keeps one process from the store, and what its messages must then hold.
type ailment struct {
	fault meddler
	says  string
}

func ailments() map[string]ailment {
	return map[string]ailment{
		"expired token":       {refuse(http.StatusBadRequest, "ExpiredToken"), "ExpiredToken"},
		"access denied":       {refuse(http.StatusForbidden, "AccessDenied"), "AccessDenied"},
		"bare 404":            {bare404, "did not come from S3"},
		"answers stall":       {stallAnswers(1), "no progress for"},
		"large answers stall": {stallAnswers(bulkBytes), "no progress for"},
		"uploads stall":       {stallUploads, "no progress for"},
	}
}

// TestPartialFaults strikes one process, one direction or one key at a time, and leaves the rest of the cluster well.
func TestPartialFaults(t *testing.T) {
	playroom := newPlayroom(t)
	faults := map[string]func(*toyRun){
		"hung mount":                 hangMount,
		"local disk broken":          breakLocalDisk,
		"a coordinator is refused":   refuseCoordinator,
		"outage for everybody":       cutOffEverybody,
		"slow uploads":               uploadSlowly,
		"SlowDown during submit":     slowDownSubmit,
		"conditional writes ignored": ignoreConditions,
		"versioned bucket":           keepVersions,
		"AWS profiles":               useProfiles,
		"new names out of sight":     hideNewNames,
		"pending list lost":          losePendingList,
		"Redis Cluster":              offerRedisCluster,
		"Valkey":                     useValkey,
		"claims refused":             refuseClaims,
	}
	for name, a := range ailments() {
		faults[name] = func(r *toyRun) { strikeWorker(r, a) }
	}
	playroom.runAll(t, faults)
}

// runAll runs more at once than t.Parallel would allow, as they mostly wait.
func (p *playroom) runAll(t *testing.T, faults map[string]func(*toyRun)) {
	var runs errgroup.Group
	runs.SetLimit(min(4*runtime.GOMAXPROCS(0), 16))
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		runs.Go(func() error {
			t.Run(name, func(t *testing.T) {
				r := p.newRun(t)
				faults[name](r)
				r.stop()
			})
			return nil
		})
	}
	must(t, runs.Wait())
}

func (r *toyRun) awaitStatus(parts ...string) {
	r.t.Helper()
	pattern := regexp.MustCompile(strings.Join(parts, ".*"))
	eventually(r.t, fmt.Sprint("the cluster warns of ", parts), func() bool {
		workers, _ := r.cluster.Workers(r.t.Context())
		// Only then is a process started to see it.
		return slices.ContainsFunc(r.cluster.Warnings(r.t.Context(), workers), pattern.MatchString) &&
			pattern.MatchString(r.command(nil, 0, "status", "toys"))
	})
}

// strikeWorker has a worker fall ill while it holds jobs, and stay so until the other has finished the sweep.
func strikeWorker(r *toyRun, a ailment) {
	r.submit()
	r.addCoordinator()
	sick := r.addWorker()
	r.awaitHalfWay(2)
	sick.set(a.fault)
	r.openGate()
	r.recover(sick, a.says, func() { sick.set(nil) })
}

// recover follows a worker that has fallen ill alone: it is named, gives up its jobs, and comes back after its cure.
func (r *toyRun) recover(sick *actor, says string, cure func()) {
	r.awaitStatus(fmt.Sprintf("worker .*-%d-.* takes no jobs", sick.PID()), says)
	well := r.addWorker()
	eventually(r.t, "a job is taken back", func() bool {
		return slices.ContainsFunc(r.attempts(ledger.Returned), func(a ledger.Attempt) bool { return strings.Contains(a.End.Error, says) })
	})
	r.finish()
	cure()
	well.Signal(syscall.SIGTERM)
	well.ExitCode(r.t)
	r.dir = r.t.TempDir() // the same jobs under other keys
	r.submit()
	r.finish()
	r.awaitOutput(sick, "the store works again")
}

// hangMount gives one worker its own view of a directory store, in which opening a file then blocks.
func hangMount(r *toyRun) {
	r.store = filepath.Join(r.t.TempDir(), "store")
	r.submit()
	r.addCoordinator()
	mount := r.t.TempDir()
	for _, folder := range []string{"attempts", "blobs", "results", "sweeps", "tmp"} {
		must(r.t, errors.Join(os.MkdirAll(filepath.Join(r.store, folder), 0o700), os.Symlink(filepath.Join(r.store, folder), filepath.Join(mount, folder))))
	}
	format, pipe, spare := filepath.Join(mount, "format.json"), filepath.Join(mount, "pipe"), filepath.Join(mount, "spare")
	must(r.t, os.Link(filepath.Join(r.store, "format.json"), format))
	sick := r.addWorker("HANDOFF_STORE=" + mount)
	r.awaitHalfWay(2)
	must(r.t, errors.Join(os.Rename(format, format+".kept"), syscall.Mkfifo(pipe, 0o600), os.Link(pipe, spare), os.Rename(spare, format)))
	r.recover(sick, "has not answered", func() {
		must(r.t, os.Rename(format+".kept", format))
		must(r.t, os.WriteFile(pipe, nil, 0o600))
	})
}

// breakLocalDisk leaves a worker no folder for the files that it sends and fetches.
func breakLocalDisk(r *toyRun) {
	r.submit()
	r.addCoordinator()
	cache := r.t.TempDir()
	blobs := filepath.Join(cache, "handoff", "blobs")
	must(r.t, errors.Join(os.Mkdir(filepath.Dir(blobs), 0o700), os.WriteFile(blobs, nil, 0o600)))
	sick := r.addWorker("XDG_CACHE_HOME=" + cache)
	r.openGate()
	r.recover(sick, "not a directory", func() { must(r.t, os.Remove(blobs)) })
}

func refuseCoordinator(r *toyRun) {
	r.submit()
	sick := r.addCoordinator()
	r.addWorker()
	r.awaitHalfWay(2)
	sick.set(refuse(http.StatusForbidden, "AccessDenied"))
	r.openGate()
	r.awaitStatus("the coordinator on", "AccessDenied")
	r.addCoordinator()
	r.finish()
}

// cutOffEverybody lasts until the worker offers its jobs. Moving them would only lose work.
func cutOffEverybody(r *toyRun) {
	r.submit()
	// The long claim life gives the worker time to recover, however slow this machine is.
	actors := []*actor{r.addCoordinator("--claim-life", "1m"), r.addWorker()}
	r.awaitHalfWay(2)
	for _, a := range actors {
		a.set(func(e exchange) bool {
			return e.request.Method == http.MethodPut && refuse(http.StatusInsufficientStorage, "XMinioStorageFull")(e)
		})
	}
	r.openGate()
	r.awaitStatus("takes no jobs", "XMinioStorageFull")
	r.awaitStatus("the coordinator on", "XMinioStorageFull")
	for _, a := range actors {
		a.set(nil)
	}
	if r.finish(); len(r.attempts(ledger.Returned)) > 0 {
		r.t.Errorf("jobs were taken back: %+v", r.attempts(ledger.Returned)[0].End)
	}
}

func uploadSlowly(r *toyRun) {
	r.submit()
	r.addCoordinator()
	worker := r.addWorkerBehind(r.newRelay(slowUploads(3 * storeTimeout)))
	if r.finish(); worker.fired.Load() == 0 {
		r.t.Error("no upload was slow")
	}
}

func slowDownSubmit(r *toyRun) {
	if output := r.submitBehind(slowDown(3)); !strings.Contains(output, "SlowDown") {
		r.t.Errorf("submit did not say why it waited:\n%s", output)
	}
	r.addCoordinator()
	r.addWorker()
	r.finish()
}

// ignoreConditions answers as a server would that overwrites whatever it has.
func ignoreConditions(r *toyRun) {
	r.submit()
	ignore := func(e exchange) bool { return e.request.Header.Get("If-None-Match") != "" }
	for _, args := range [][]string{{"worker"}, {"coordinator"}, {"submit-toys", r.dir}, {"cancel", "toys"}, {"doctor"}} {
		if output := r.command(ignore, 1, args...); !strings.Contains(output, "ignores conditional writes") {
			r.t.Errorf("%v said:\n%s", args, output)
		}
	}
	r.command(ignore, 0, "status")
	r.addCoordinator()
	r.addWorker()
	r.finish()
}

func keepVersions(r *toyRun) {
	ctx, client := r.t.Context(), r.playroom.s3.Client(r.t)
	must(r.t, errors.Join(client.MakeBucket(ctx, "versioned", minio.MakeBucketOptions{}), client.EnableVersioning(ctx, "versioned")))
	r.store = "s3://versioned/some/store"
	r.submit()
	r.addCoordinator()
	r.addWorker()
	r.finish()
	rule := regexp.MustCompile(`\{"ID".*\}`).FindString(r.command(nil, 0, "doctor"))
	for _, a := range r.actors {
		r.awaitOutput(a, "keeps versions")
	}
	var advised struct {
		lifecycle.Rule
		Filter lifecycle.Filter
	}
	must(r.t, json.Unmarshal([]byte(rule), &advised))
	advised.RuleFilter, advised.AbortIncompleteMultipartUpload = advised.Filter, lifecycle.AbortIncompleteMultipartUpload{} // MinIO does that unasked
	must(r.t, client.SetBucketLifecycle(ctx, "versioned", &lifecycle.Configuration{Rules: []lifecycle.Rule{advised.Rule}}))
	if output := r.command(nil, 0, "doctor"); strings.Contains(output, "keeps versions") || advised.Filter.Prefix != "some/store/" {
		r.t.Errorf("with the rule %s:\n%s", rule, output)
	}
}

// useProfiles gives the workers keys that soon expire. The relays check that every request is signed.
func useProfiles(r *toyRun) {
	r.submit()
	r.addCoordinator()
	var assumed atomic.Int64
	sts := testserver.STS(r.t, func() testserver.Keys {
		assumed.Add(1)
		return testserver.Keys{ID: testserver.AccessKey, Secret: testserver.SecretKey}
	})
	answer := filepath.Join(r.dir, "answer")
	must(r.t, os.WriteFile(answer, fmt.Appendf(nil, `{"Version":1,"AccessKeyId":%q,"SecretAccessKey":%q}`, testserver.AccessKey, testserver.SecretKey), 0o600))
	for _, profile := range []string{testserver.RoleProfile(sts), "[profile test]\nendpoint_url = ENDPOINT\ncredential_process = cat " + answer} {
		relay := r.newRelay(nil)
		r.addWorkerBehind(relay, relay.ProfileEnv(r.t, profile)...)
	}
	r.awaitHalfWay(4) // so on both
	before := assumed.Load()
	eventually(r.t, "the role is assumed again", func() bool { return assumed.Load() > before })
	r.finish()
}

func hideNewNames(r *toyRun) {
	r.submit()
	actors := []*actor{r.addCoordinator(), r.addWorker()}
	for _, a := range actors {
		a.set(lagBehind(toy.Upload("data").Key))
	}
	r.finish()
	if done := len(r.attempts(ledger.Done)); done > len(r.playroom.calm) || actors[0].fired.Load() == 0 || actors[1].fired.Load() == 0 {
		r.t.Errorf("%d attempts ran to their end, or no name was hidden", done)
	}
}

func losePendingList(r *toyRun) {
	ctx, commands := r.t.Context(), r.commands()
	must(r.t, commands.ConfigSet(ctx, "maxmemory-policy", "allkeys-lru").Err())
	if output := r.submitBehind(nil); !strings.Contains(output, "allkeys-lru") {
		r.t.Errorf("submit gave no warning:\n%s", output)
	}
	r.awaitStatus("may evict keys", "noeviction")
	r.addCoordinator()
	r.addWorker()
	r.awaitHalfWay(2)
	eventually(r.t, "a list of two tasks is lost", func() bool {
		lists := commands.Keys(ctx, "asynq:*:pending").Val()
		return len(lists) == 1 && commands.LLen(ctx, lists[0]).Val() == 2 && commands.Del(ctx, lists[0]).Val() == 1
	})
	r.finish()
}

func offerRedisCluster(r *toyRun) {
	sound := r.redis
	r.redis = testserver.StartRedis(r.t, "--cluster-enabled", "yes", "--cluster-port", "SPARE")
	refused := func(args ...string) {
		if output := r.command(nil, 1, args...); !strings.Contains(output, "is part of a Redis Cluster") {
			r.t.Errorf("%v said:\n%s", args, output)
		}
	}
	refused("worker")
	must(r.t, r.commands().ClusterAddSlotsRange(r.t.Context(), 0, 16383).Err())
	refused("submit-toys", r.dir)
	refused("coordinator", "--redis", r.redis.URL()+"/1")
	r.redis = sound
	r.submit()
	r.addCoordinator()
	r.addWorker()
	r.finish()
}

func useValkey(r *toyRun) {
	r.redis = testserver.StartValkey(r.t)
	r.submit()
	r.addCoordinator()
	r.addWorker()
	r.addWorker()
	r.finish()
	if output := r.command(nil, 0, "doctor"); !regexp.MustCompile(`Valkey \d+\.\d+`).MatchString(output) {
		r.t.Errorf("the doctor said:\n%s", output)
	}
}

// refuseClaims leaves a worker all that it needs of Redis but the keys of claims.
func refuseClaims(r *toyRun) {
	r.submit()
	r.addCoordinator()
	must(r.t, r.commands().ACLSetUser(r.t.Context(), "narrow", strings.Fields(
		"on >password &* +@all ~asynq:* ~handoff:*:worker* ~handoff:*:stopped:* ~handoff:*:{a}")...).Err())
	narrow := r.addWorker("HANDOFF_REDIS=redis://narrow:password@" + r.redis.Address)
	r.awaitOutput(narrow, `msg="dropped a task" step=claim`)
	eventually(r.t, "the errors are counted", func() bool {
		workers, _ := r.cluster.Workers(r.t.Context())
		return len(workers) == 1 && workers[0].Counters.Errors["claim"] > 0
	})
	r.awaitStatus(fmt.Sprintf("worker .*-%d-.* drops", narrow.PID()), "NOPERM")
	r.addWorker()
	r.finish()
}
