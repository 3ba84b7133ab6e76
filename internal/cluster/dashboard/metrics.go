package dashboard

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"handoff/internal/cluster/queue"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
	"handoff/internal/version"
)

// scrapeTimeout is below Prometheus's default, so that an outage is reported and not timed out.
const scrapeTimeout = 8 * time.Second

// scrape is the metrics of one moment. Nothing is kept between scrapes, so a sweep's series end with it.
type scrape struct{ metrics []prometheus.Metric }

// add takes labels as names and values in turn.
func (s *scrape) add(kind prometheus.ValueType, name, help string, value float64, labels ...string) {
	var names, values []string
	for pair := range slices.Chunk(labels, 2) {
		names, values = append(names, pair[0]), append(values, strings.ToValidUTF8(pair[1], ""))
	}
	description := prometheus.NewDesc("handoff_"+name, help, names, nil)
	s.metrics = append(s.metrics, prometheus.MustNewConstMetric(description, kind, value, values...))
}

func (s *scrape) gauge(name, help string, value int, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, float64(value), labels...)
}

func (s *scrape) flag(name, help string, holds bool, labels ...string) {
	value := 0
	if holds {
		value = 1
	}
	s.gauge(name, help, value, labels...)
}

func (s *scrape) serve(w http.ResponseWriter, r *http.Request) {
	s.gauge("build_info", "Always 1.", 1, "release", version.String())
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, metric := range s.metrics {
			out <- metric
		}
	}))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

// activeSweeps reads nothing of the sweeps that have ended, however many a store has.
func (d *dashboard) activeSweeps(ctx context.Context) ([]sweepView, error) {
	controls, err := d.controls(ctx)
	if err != nil {
		return nil, err
	}
	return d.views(ctx, slices.DeleteFunc(slices.Clone(controls), func(c ledger.Control) bool { return !c.Active() }))
}

// demandOf counts the jobs that run or could, by the kind of slot that they need. Leaving out
// those that run would make an autoscaler remove busy workers.
func demandOf(sweeps []sweepView) map[job.Device]int {
	demand := map[job.Device]int{job.CPU: 0, job.CUDA: 0}
	for _, sweep := range sweeps {
		demand[job.CPU] += sweep.Demand["light"] + sweep.Demand[string(job.CPU)]
		demand[job.CUDA] += sweep.Demand[string(job.CUDA)]
		for class, jobs := range sweep.Demand { // not every worker takes commands, so they count apart
			if _, isCommand := job.Device(class).CommandGPUs(); isCommand {
				demand[job.Device(class)] += jobs
			}
		}
	}
	return demand
}

// serveDemand fails in an outage. An answer of zero would stop every worker.
func (d *dashboard) serveDemand(w http.ResponseWriter, r *http.Request) error {
	sweeps, err := d.activeSweeps(r.Context())
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(demandOf(sweeps)) // the client may have left
	return nil
}

func (d *dashboard) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), scrapeTimeout)
	defer cancel()
	var s scrape
	s.flag("up", "Whether the store and the queue answered.", d.measure(ctx, &s) == nil)
	s.serve(w, r)
	return nil
}

// measure adds nothing if it fails.
func (d *dashboard) measure(ctx context.Context, s *scrape) error {
	f := d.fleet(ctx)
	if f.Problem != nil {
		return f.Problem
	}
	if err := d.cluster.Ping(ctx); err != nil {
		return err
	}
	sweeps, err := d.activeSweeps(ctx)
	if err != nil {
		return err
	}
	s.gauge("workers", "Connected workers.", len(f.Workers))
	s.gauge("active_sweeps", "Sweeps that have neither ended nor been cancelled.", len(sweeps))
	for device, jobs := range demandOf(sweeps) {
		s.gauge("demand_jobs", "Jobs that run or are ready to, by the kind of slot that they need.", jobs, "device", string(device))
	}
	for _, sweep := range sweeps {
		labels, jobs := []string{"sweep", sweep.ID, "name", sweep.Name}, sweep.Jobs
		for _, part := range []stateCount{
			{"done", jobs.Done}, {"running", jobs.Running}, {"failed", jobs.Failed}, {"blocked", jobs.Blocked}, {"unstarted", sweep.Unstarted()},
		} {
			s.gauge("sweep_jobs", "An active sweep's jobs, by state.", part.Count, append([]string{"state", part.State}, labels...)...)
		}
		s.flag("sweep_waiting", "Whether an active sweep has jobs that could run, and a reason why they do not.", sweep.Waiting != "", labels...)
		s.add(prometheus.GaugeValue, "sweep_eta_seconds", "An active sweep's estimated time left; 0 if unknown.", sweep.ETASeconds, labels...)
	}
	return nil
}

// ForWorker returns a worker's /metrics.
func ForWorker(stats func() queue.Worker) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/metrics", func(w http.ResponseWriter, r *http.Request) { measureWorker(stats()).serve(w, r) })
	return mux
}

func measureWorker(w queue.Worker) *scrape {
	s := &scrape{}
	s.gauge("worker_slots", "Jobs that may run at once on the CPU.", w.Slots)
	s.gauge("worker_gpus", "GPUs in use.", w.GPUs)
	s.gauge("worker_running_jobs", "Jobs that are running.", len(w.Running))
	s.flag("worker_draining", "Whether the worker is handing its jobs back.", len(w.Pools) == 0)
	s.flag("worker_unwell", "Whether the worker takes no jobs because it cannot use the store.", w.Problem != "")
	for _, step := range []string{"decode", "claim", "begin"} {
		s.add(prometheus.CounterValue, "worker_task_errors_total", "Tasks that were dropped, by the step that failed.",
			float64(w.Counters.Errors[step]), "step", step)
	}
	var speed float64
	for _, running := range w.Running {
		speed += running.ImagesPerSecond
	}
	s.add(prometheus.GaugeValue, "worker_images_per_second", "The speed of the running jobs together.", speed)
	s.add(prometheus.CounterValue, "worker_busy_seconds_total", "The time taken by the attempts that have ended.", w.Counters.BusySeconds)
	// A counter that first appears at 1 shows no increase.
	outcomes := map[string]int{string(ledger.Done): 0, string(ledger.Returned): 0, string(ledger.Crashed): 0, string(ledger.Failed): 0}
	maps.Copy(outcomes, w.Counters.Outcomes)
	for outcome, attempts := range outcomes {
		s.add(prometheus.CounterValue, "worker_attempts_total", "Attempts that have ended, by outcome.", float64(attempts), "outcome", outcome)
	}
	return s
}
