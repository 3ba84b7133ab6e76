package pipeline_test

import (
	"context"
	"encoding/csv"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"

	"handoff/jobs"
	"handoff/pipeline"
	"handoff/storage"
	"handoff/workers"
)

// TestMain stands for a program's main. A worker runs each job in a second copy of the program,
// which goes no further than the first line.
func TestMain(m *testing.M) {
	jobs.ServeIfRunner()
	os.Exit(m.Run())
}

const sweep = `
device: cpu
seeds: [0]
data: {source: gaussians, holdout: 200}
train: {epochs: 3, batch_size: 32}
models:
  small: {arch: linear}
  large: {arch: mlp, hidden: [32]}
cascade: {models: [small, large], rules: [confidence]}
`

// This runs a sweep with no server, and reads its results. The program's main must begin with
// jobs.ServeIfRunner.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	ctx, store, out := context.Background(), filepath.Join(dir, "store"), filepath.Join(dir, "results")

	config, err := pipeline.Parse("tiny", []byte(sweep))
	check(err)
	client, err := pipeline.Connect(ctx, pipeline.Options{Store: store})
	check(err)
	defer client.Close()
	id, _, err := client.Submit(ctx, config, pipeline.PlanOptions{})
	check(err)

	// A worker takes the jobs until the sweep ends. If either side fails, the other stops too.
	worker, err := workers.New(ctx, workers.Config{Store: store})
	check(err)
	defer worker.Close()
	running, stop := context.WithCancel(ctx)
	group, running := errgroup.WithContext(running)
	group.Go(func() error { return worker.Run(running) })
	status, err := client.Advance(running, id, nil)
	stop()
	check(group.Wait())
	check(err)
	fmt.Printf("%s is %s: %d of %d jobs\n", status.Name, status.State, status.Jobs.Done, status.Jobs.Total)

	// Pull writes the CSVs, figures and report.
	_, err = client.Pull(ctx, id, pipeline.PullOptions{Out: out})
	check(err)
	file, err := os.Open(filepath.Join(out, "summary.csv"))
	check(err)
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	check(err)
	for _, row := range rows[1:] {
		cell := func(column string) string { return row[slices.Index(rows[0], column)] }
		if cell("metric") == "accuracy" && cell("group") == "" {
			accuracy, err := strconv.ParseFloat(cell("mean"), 64)
			check(err)
			fmt.Println(cell("method"), "beats chance:", accuracy > 0.6)
		}
	}

	// Package storage reads one job's files in place.
	artifacts, err := storage.Open(ctx, store)
	check(err)
	_, list, err := client.Jobs(ctx, id)
	check(err)
	for _, job := range list {
		if job.Kind == "train" {
			names, err := artifacts.Files(ctx, job.Key)
			check(err)
			fmt.Println(job.Label, "wrote", names)
		}
	}

	// Output:
	// tiny is done: 7 of 7 jobs
	// model:small beats chance: true
	// model:large beats chance: true
	// train small seed=0 wrote [history.json weights.safetensors]
	// train large seed=0 wrote [history.json weights.safetensors]
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
