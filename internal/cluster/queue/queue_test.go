package queue

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"handoff/internal/cluster/testserver"
)

var must = testserver.Must

func dial(t *testing.T, url, storeID string) *Queue {
	t.Helper()
	q, err := Dial(t.Context(), url, storeID)
	must(t, err)
	t.Cleanup(q.Close)
	return q
}

func wantRefusal(t *testing.T, url, want string) {
	t.Helper()
	_, err := Dial(t.Context(), url, "store")
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("dialling %s gave %v, want %q and no secret", url, err, want)
	}
}

// checkQueue uses every command that the queue needs of a server.
func checkQueue(t *testing.T, q *Queue) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	pool, task := Pool{Kinds: map[string]int{"toy": 1}}, Task{AttemptID: AttemptID{"key", 1}, Label: "label"}
	wantProbe := func(claimed, pending, missing bool) {
		t.Helper()
		probes := []Probe{{AttemptID: task.AttemptID, Pools: []string{pool.Name()}}}
		must(t, q.Probe(ctx, probes))
		if p := probes[0]; p.Claimed != claimed || p.Pending != pending || p.Missing != missing {
			t.Errorf("the probe says %+v", p)
		}
	}
	wantProbe(false, false, true)
	for range 2 {
		must(t, q.Enqueue(ctx, task, []string{pool.Name()}))
	}
	wantProbe(false, true, false)

	delivered, consumed := make(chan Task), make(chan error)
	go func() {
		consumed <- q.Consume(ctx, []Pool{pool}, func(task Task, _ error) {
			delivered <- task
			<-ctx.Done()
		})
	}()
	if got := <-delivered; got.Label != task.Label {
		t.Errorf("got %+v", got)
	}
	wantProbe(false, false, false)
	checkClaims(t, q, task.AttemptID, func(claimed bool) { wantProbe(claimed, false, false) })

	events := q.Listen(ctx)
	q.Announce(ctx, Event{Ended, task.AttemptID})
	if got := <-events; got != (Event{Ended, task.AttemptID}) {
		t.Errorf("heard %+v", got)
	}
	must(t, q.Register(ctx, Worker{ID: "stays"}, time.Hour))
	must(t, q.Register(ctx, Worker{ID: "goes"}, time.Hour))
	must(t, q.Deregister(ctx, "goes"))
	if workers, err := q.Workers(ctx); len(workers) != 1 || workers[0].ID != "stays" {
		t.Errorf("the workers are %+v, %v", workers, err)
	}
	cancel()
	must(t, <-consumed)
}

func checkClaims(t *testing.T, q *Queue, id AttemptID, wantClaimed func(bool)) {
	want := func(what string, want bool) func(bool, error) {
		return func(got bool, err error) {
			if err != nil || got != want {
				t.Errorf("%s gave %v, %v", what, got, err)
			}
		}
	}
	renews := func(want ClaimState) {
		if got, err := q.Renew(t.Context(), id, "first", time.Hour); err != nil || got != want {
			t.Errorf("renewing gave %v, %v; want %v", got, err, want)
		}
	}
	want("claiming", true)(q.Claim(t.Context(), id, "first", time.Hour))
	want("a rival's claiming", false)(q.Claim(t.Context(), id, "second", time.Hour))
	want("revoking a held claim", false)(q.Revoke(t.Context(), id))
	renews(Held)
	must(t, q.Release(t.Context(), id))
	renews(Restored)
	wantClaimed(true)
	must(t, q.Release(t.Context(), id))
	for range 2 {
		want("revoking", true)(q.Revoke(t.Context(), id))
	}
	renews(Revoked)
	wantClaimed(false)
}

func TestEmbeddedQueue(t *testing.T) {
	dir := t.TempDir()
	if Join(t.Context(), dir, "store") != nil {
		t.Fatal("joined a queue that nobody runs")
	}
	host, err := Serve(t.Context(), dir, "store")
	must(t, err)
	defer host.Close()
	guest := Join(t.Context(), dir, "store")
	defer guest.Close()
	checkQueue(t, guest)

	if info, err := os.Stat(filepath.Join(dir, endpointFile)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file with the password: %v, %v", info, err)
	}
	wantRefusal(t, "redis://"+host.embedded.endpoint.Address, "refused the user name or password")

	id := AttemptID{"brief", 1}
	for _, holder := range []string{"first", "second"} {
		testserver.Eventually(t, "the claim is free", func() bool {
			claimed, _ := guest.Claim(t.Context(), id, holder, 200*time.Millisecond)
			return claimed
		})
	}
}

func TestStoresShareAServerWithoutMeeting(t *testing.T) {
	url := "redis://" + miniredis.RunT(t).Addr()
	checkQueue(t, dial(t, url, "one"))
	checkQueue(t, dial(t, url, "two"))
}

func TestBadAddresses(t *testing.T) {
	server := miniredis.RunT(t)
	server.RequireAuth("right")
	wantRefusal(t, "redis://:hunter2@"+server.Addr(), "refused the user name or password")
	wantRefusal(t, "redis://:hunter2@"+testserver.FreeAddress(t), "cannot reach the Redis server 127.0.0.1")
	wantRefusal(t, "http://:hunter2@"+server.Addr(), "must have the form")
	wantRefusal(t, "redis://:hunter2%@"+server.Addr(), "percent-encoded")
	t.Setenv("HANDOFF_REDIS_PASSWORD", "right")
	dial(t, "redis://"+server.Addr(), "store")
}
