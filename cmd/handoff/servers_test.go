//go:build integration

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"handoff/internal/cluster/testserver"
	"handoff/pipeline"
)

func TestRealServersGiveTheEmbeddedResults(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("tiny.yaml", tinySweep+"seeds: [0, 1]\n")
	u.run(0, "run", "tiny.yaml", "--out", "embedded")

	u.env = append(u.env, testserver.MinIO(t).Env()...)
	u.env = append(u.env, "HANDOFF_REDIS="+testserver.StartRedis(t).URL(), "HANDOFF_STORE=s3://"+testserver.Bucket+"/sweeps")
	self, err := os.Executable()
	testserver.Must(t, err)
	testserver.Start(t, u.env, self, "coordinator", "--listen", testserver.FreeAddress(t))
	var workers []*testserver.Process
	for _, threads := range []string{"1", "2"} {
		cache := filepath.Join(u.dir, "worker-"+threads)
		workers = append(workers, testserver.Start(t, u.env, self, "worker", "--slots", "1", "--threads", threads, "--cache-dir", cache))
	}
	id := strings.TrimSpace(first(u.run(0, "submit", "tiny.yaml", "--wait")))
	u.run(0, "pull", id, "--out", "cluster")
	u.sameResults("embedded", "cluster")
	for _, w := range workers {
		contains(t, w.Output(), "seed=") // it ran some job
	}

	var again pipeline.Status
	u.json(0, &again, "run", "tiny.yaml", "--slots", "0")
	if again.Jobs.Total == 0 || again.Jobs.Cached != again.Jobs.Total {
		t.Errorf("a second run has %+v", again.Jobs)
	}
}
