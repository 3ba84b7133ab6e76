package dashboard

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"handoff/internal/cluster/queue"
	"handoff/internal/jobs/job"
)

func answer(t testing.TB, handler http.Handler, path string) string {
	t.Helper()
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, path, nil))
	if recorder.Code != http.StatusOK {
		t.Fatalf("%s answered %d: %s", path, recorder.Code, recorder.Body)
	}
	return recorder.Body.String()
}

func TestWorkerMetrics(t *testing.T) {
	running := queue.RunningJob{Progress: job.Progress{ImagesPerSecond: 100}}
	body := answer(t, ForWorker(func() queue.Worker {
		return queue.Worker{
			Slots: 4, Running: []queue.RunningJob{running, running},
			Counters: queue.Counters{Outcomes: map[string]int{"done": 7, "lost": 1}, BusySeconds: 2.5},
		}
	}), "/metrics")
	for _, want := range []string{
		"slots 4", "running_jobs 2", "images_per_second 200", "draining 1", "busy_seconds_total 2.5",
		`attempts_total{outcome="done"} 7`, `attempts_total{outcome="lost"} 1`, `attempts_total{outcome="crashed"} 0`,
	} {
		if !strings.Contains(body, "\nhandoff_worker_"+want+"\n") {
			t.Errorf("no handoff_worker_%s in:\n%s", want, body)
		}
	}
}

func TestViewersShareOneLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memo[string, int32]
		var loads atomic.Int32
		expect := func(want int32) {
			got, _ := m.get("key", time.Second, func() (int32, error) {
				number := loads.Add(1)
				time.Sleep(2 * time.Second)
				return number, nil
			})
			if got != want {
				t.Errorf("got load %d, want %d", got, want)
			}
		}
		expect(1)
		time.Sleep(19 * time.Second) // a slow load is kept for ten times as long as it took
		expect(1)
		time.Sleep(2 * time.Second)
		expect(2)
	})

	var m memo[string, int]
	var loads atomic.Int32
	var viewers sync.WaitGroup
	for range 20 {
		viewers.Go(func() {
			_, _ = m.get("key", time.Hour, func() (int, error) { return int(loads.Add(1)), nil })
		})
	}
	if viewers.Wait(); loads.Load() != 1 {
		t.Errorf("20 viewers caused %d loads", loads.Load())
	}
}

func TestErrorsAreNotRemembered(t *testing.T) {
	var m memo[int, int]
	for key := range 3 {
		_, _ = m.get(key, time.Hour, func() (int, error) { return 0, errors.New("outage") })
	}
	if got, err := m.get(2, time.Hour, func() (int, error) { return 5, nil }); got != 5 || err != nil || len(m.entries) != 1 {
		t.Errorf("got %d and %v, with %d entries", got, err, len(m.entries))
	}
}

func TestChartByHand(t *testing.T) {
	c := newChart("epoch", []queue.Point{{Step: 1, Loss: 2}, {Step: 2, Loss: 1}, {Step: 3, Loss: 0}})
	// The losses run from -0.1 to 2.1 over 146 units, and the epochs over 340.
	if want := "44,16.6 214,83 384,149.4 "; c.Line != want {
		t.Errorf("the line is %q, want %q", c.Line, want)
	}
	if got, want := fmt.Sprint(c.Across, c.Down), "[{44 1} {214 2} {384 3}] [{149.4 0} {116.2 0.5} {83 1} {49.8 1.5} {16.6 2}]"; got != want {
		t.Errorf("the ticks are %s, want %s", got, want)
	}
}

func TestAnyCurveFitsItsChart(t *testing.T) {
	point := rapid.Custom(func(t *rapid.T) queue.Point {
		return queue.Point{Step: rapid.IntRange(0, math.MaxInt32).Draw(t, "step"), Loss: rapid.Float64().Draw(t, "loss")}
	})
	rapid.Check(t, func(t *rapid.T) {
		c := newChart("step", rapid.SliceOfN(point, 1, 20).Draw(t, "points"))
		for pair := range strings.FieldsSeq(c.Line) {
			var x, y float64
			_, err := fmt.Sscanf(pair, "%g,%g", &x, &y)
			if fits := x >= chartLeft && x <= chartRight && y >= chartTop && y <= chartBottom; err != nil || !fits {
				t.Fatalf("%s is outside the chart", pair)
			}
		}
		for _, ticks := range [][]tick{c.Across, c.Down} {
			if distinct := slices.CompactFunc(slices.Clone(ticks), func(a, b tick) bool { return a.Label == b.Label }); len(distinct) < max(len(ticks), 2) {
				t.Fatalf("the ticks %v give no scale", ticks)
			}
		}
	})
}

func TestSpans(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "under 1 s", 59600 * time.Millisecond: "1 min 0 s", 125 * time.Minute: "2 h 5 min", 50 * time.Hour: "2 d 2 h",
	} {
		if got := span(d); got != want {
			t.Errorf("%v reads %q, want %q", d, got, want)
		}
	}
}
