package coordinator

import (
	"encoding/json"
	"fmt"
	"time"

	"handoff/internal/cluster/queue"
	"handoff/internal/jobs/job"
)

// workload is the same for jobs that should take about equally long.
type workload struct {
	kind string
	// model tells apart the jobs that may take hours: a small model's time says nothing of a large one's.
	// It is empty for the others.
	model string
}

func workloadOf(j job.Job) workload {
	if j.Kind != "command" && (j.Kind != "train" || j.Device == job.Light) {
		return workload{kind: j.Kind}
	}
	var spec struct{ Model, Train, Args, Params json.RawMessage }
	_ = json.Unmarshal(j.Spec, &spec) // at worst all of the kind count as alike
	return workload{j.Kind, fmt.Sprintf("%s", spec)}
}

func (t *tracker) workload(i int) workload {
	n := &t.nodes[i]
	if n.workload.kind == "" {
		n.workload = workloadOf(n.Job)
	}
	return n.workload
}

// timing is the mean duration of some jobs.
type timing struct {
	seconds float64
	count   int
}

func (t timing) with(seconds float64) timing { return timing{t.seconds + seconds, t.count + 1} }

// estimate returns the seconds left if each job takes as long as the finished and running ones like it,
// and as many run at once as do now. It is 0, for unknown, while a model is left that nothing has timed.
// Other jobs that nothing has timed count for nothing.
func (t *tracker) estimate(unstarted map[workload]int, running []queue.RunningJob) float64 {
	if len(running) == 0 {
		return 0
	}
	projected := map[workload]timing{}
	for _, r := range running {
		if w := t.workload(t.index[r.Key]); r.ETASeconds > 0 && r.Step < r.Steps {
			projected[w] = projected[w].with(r.ETASeconds * float64(r.Steps) / float64(r.Steps-r.Step))
		}
	}
	known := true
	mean := func(w workload) float64 {
		count := t.timings[w].count + projected[w].count
		known = known && (count > 0 || w.model == "")
		return (t.timings[w].seconds + projected[w].seconds) / float64(max(count, 1))
	}
	var work, longest float64
	for _, r := range running {
		left := r.ETASeconds
		if left == 0 && (r.Steps == 0 || r.Step < r.Steps) {
			if left = mean(t.workload(t.index[r.Key])); !r.Started.IsZero() {
				left = max(left-time.Since(r.Started).Seconds(), 0)
			}
		}
		work, longest = work+left, max(longest, left)
	}
	for w, jobs := range unstarted {
		work, longest = work+float64(jobs)*mean(w), max(longest, mean(w))
	}
	if !known {
		return 0
	}
	return max(work/float64(len(running)), longest)
}
