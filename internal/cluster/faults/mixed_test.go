//go:build integration && linux

package faults

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"handoff/internal/cluster/toy"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

func numberIn(t testing.TB, variable, otherwise string) uint64 {
	number, err := strconv.ParseUint(cmp.Or(os.Getenv(variable), otherwise), 10, 64)
	must(t, err)
	return number
}

// TestMixedFaults runs HANDOFF_FAULT_RUNS sweeps, with seeds from HANDOFF_FAULT_SEED on.
func TestMixedFaults(t *testing.T) {
	runs, first := map[string]func(*toyRun){}, numberIn(t, "HANDOFF_FAULT_SEED", "1")
	for i := range numberIn(t, "HANDOFF_FAULT_RUNS", "6") {
		runs[fmt.Sprint("seed=", first+i)] = func(r *toyRun) { mixPartialFaults(r, rand.New(rand.NewPCG(first+i, 0))) }
	}
	newPlayroom(t).runAll(t, runs)
}

// mixPartialFaults strikes four times, at random moments, while the sweep cannot yet have ended.
// Two of the three workers may stay ill for good; the other, and the coordinator, only for a while.
func mixPartialFaults(r *toyRun, random *rand.Rand) {
	r.submit()
	actors := []*actor{r.addWorker(), r.addWorker(), r.addWorker(), r.addCoordinator()}
	const doomed = 2
	faults := map[string]meddler{
		"slow uploads": slowUploads(2 * storeTimeout), "SlowDown": slowDown(2), "names out of sight": lagBehind(toy.Upload("data").Key),
	}
	for name, a := range ailments() {
		faults[name] = a.fault
	}
	names := append(slices.Sorted(maps.Keys(faults)), "pending lists lost", "keys evicted", "worker killed")
	ctx, commands := r.t.Context(), r.commands()
	var cures sync.WaitGroup
	defer cures.Wait()
	for range 4 {
		time.Sleep(time.Duration(random.Int64N(int64(storeTimeout / 2))))
		name, victim := names[random.IntN(len(names))], random.IntN(len(actors))
		lasts, forGood, choice := time.Duration(random.Int64N(int64(5*storeTimeout))), random.IntN(3) > 0 && victim < doomed, random.Uint64()
		r.t.Logf("%s: process %d, for %v (for good: %v)", name, actors[victim].PID(), lasts.Round(time.Millisecond), forGood)
		switch name {
		case "pending lists lost":
			for _, key := range commands.Keys(ctx, "asynq:*:pending").Val() {
				must(r.t, commands.Del(ctx, key).Err())
			}
		case "keys evicted":
			for i, key := range slices.Sorted(slices.Values(commands.Keys(ctx, "*").Val())) {
				if choice>>(i%64)&1 == 1 {
					must(r.t, commands.Del(ctx, key).Err())
				}
			}
		case "worker killed":
			actors[victim%doomed].Kill()
		default:
			if actors[victim].set(faults[name]); !forGood {
				cures.Go(func() {
					time.Sleep(lasts)
					actors[victim].set(nil)
				})
			}
		}
	}
	r.finish()
}

// BenchmarkGiveUp measures, at the default timeouts, from the start of a fault until a coordinator
// has taken back both of a worker's jobs.
func BenchmarkGiveUp(b *testing.B) {
	playroom := newPlayroom(b)
	for _, name := range []string{"expired token", "answers stall", "uploads stall"} {
		b.Run(name, func(b *testing.B) {
			r := playroom.newRun(b)
			r.submit()
			r.addCoordinator("--claim-life", "6s")
			sick := r.add("taking jobs", r.startWith(r.newRelay(nil), []string{storage.TimeoutVariable + "="}, "worker", "--slots", "2"))
			r.awaitHalfWay(2)
			began := time.Now()
			sick.set(ailments()[name].fault)
			if name == "uploads stall" { // the others strike jobs that ask nothing of the store
				r.openGate()
			}
			eventually(b, "both jobs are taken back", func() bool { return len(r.attempts(ledger.Returned)) == 2 })
			b.ReportMetric(time.Since(began).Seconds(), "s")
			sick.Signal(syscall.SIGKILL)
		})
	}
}
