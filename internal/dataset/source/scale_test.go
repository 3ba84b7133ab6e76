package source

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"handoff/internal/dataset/datatest"
	"handoff/internal/dataset/imaging"
	"handoff/internal/dataset/loader"
	"handoff/internal/dataset/shard"
	"handoff/internal/jobs/job"
	"handoff/internal/jobs/job/jobtest"
)

// onDisk moves the shards of a job's inputs into files, as a worker's cache holds them.
type onDisk struct {
	*jobtest.Env
	dir string
}

func newOnDisk(t testing.TB, env *jobtest.Env) onDisk {
	in := onDisk{env, t.TempDir()}
	for _, part := range must(shard.ReadParts(t.Context(), env))(t) {
		for _, s := range part.Shards {
			datatest.Write(t, filepath.Join(in.dir, part.Input, s.File), env.In[part.Input][s.File])
			delete(env.In[part.Input], s.File)
		}
	}
	return in
}

func (d onDisk) Open(_ context.Context, input, name string) (*os.File, error) {
	return os.Open(filepath.Join(d.dir, input, name))
}

// copies returns a source whose rows are all one photo.
func copies(t testing.TB, rows int, photo imaging.Picture, settings string) *Source {
	dir := filepath.Dir(datatest.Image(t, filepath.Join(t.TempDir(), "photo.jpg"), photo))
	manifest := []byte("file,label\n")
	for range rows / 2 {
		manifest = append(manifest, "photo.jpg,0\nphoto.jpg,1\n"...)
	}
	path := datatest.Write(t, filepath.Join(dir, "all.csv"), manifest)
	return open(t, "source: csv, path: %q, image: file, holdout: 0, test_size: 1, %s", path, settings)
}

func TestStreamingMemoryDoesNotGrowWithTheData(t *testing.T) {
	allocated := func(rows int) float64 {
		d := load(t, copies(t, rows, picture(0), "image_size: 96"), 0)
		in := newOnDisk(t, d.env)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for batch, err := range must(loader.Open(t.Context(), in, d.Info, d.Train.Rows))(t).Shuffled(t.Context(), 0, 0, 64, 0) {
			must(batch, err)(t)
		}
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	if few, many := allocated(100), allocated(1000); !(many < 1.2*few) {
		t.Errorf("an epoch allocates %v bytes, and %v for ten times the images", few, many)
	}
}

// perCore reports images per second of processor time, which other load on the machine leaves alone.
func perCore(b *testing.B, images int, pass func()) {
	used := func() time.Duration {
		var usage syscall.Rusage
		must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))(b)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	start := used()
	for b.Loop() {
		pass()
	}
	b.ReportMetric(math.Round(float64(b.N*images)/(used()-start).Seconds()), "images/core-s")
}

// benchmarkPhoto has the usual size of an ImageNet image.
func benchmarkPhoto() imaging.Picture {
	return datatest.Picture(imaging.Size{Height: 375, Width: 500, Channels: 3}, 0, 0)
}

const imagenetGeometry = "image_size: 224, center_crop: 0.875"

func BenchmarkPrepare(b *testing.B) {
	const rows = 128
	var plan job.Builder
	copies(b, rows, benchmarkPhoto(), imagenetGeometry).Plan(&plan, 0)
	perCore(b, rows, func() { must(datatest.Run(b, plan.Graph()))(b) })
}

func BenchmarkStream(b *testing.B) {
	d := load(b, copies(b, 2048, picture(0), imagenetGeometry), 0)
	batches := must(loader.Open(b.Context(), newOnDisk(b, d.env), d.Info, d.Train.Rows))(b)
	perCore(b, d.Train.Len(), func() {
		for batch, err := range batches.Shuffled(b.Context(), 0, 0, 128, 0) {
			must(batch, err)(b)
		}
	})
}
