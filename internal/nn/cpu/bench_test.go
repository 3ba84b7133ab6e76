package cpu

import (
	"cmp"
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	"handoff/internal/nn/lowered"
)

func timedProblems() []problem {
	return []problem{
		{"resnet8", 128, 32}, {"resnet56", 128, 32}, {"wrn28-4", 32, 32},
		{"mobilenet_v2", 16, 224}, {"efficientnet_b0", 16, 224}, {"densenet121", 16, 224},
	}
}

var profile = flag.Int("steps", 0, "make BenchmarkNetworks list this many of the costliest steps")

// BenchmarkNetworks adds up the best time of each step, which other processes disturb the least.
func BenchmarkNetworks(b *testing.B) {
	for _, p := range timedProblems() {
		for _, mode := range []string{"train", "infer"} {
			b.Run(p.arch+"/"+mode, func(b *testing.B) {
				var best []lowered.Timing
				at := 0
				tr := p.open(b, Backend{Profile: func(t lowered.Timing) {
					if t.Op == "prepare" && mode == "infer" { // only the first run has it
						return
					}
					if at == len(best) {
						best = append(best, t)
					}
					best[at].Elapsed = min(best[at].Elapsed, t.Elapsed)
					at++
				}})
				for b.Loop() {
					at = 0
					check(b, tr.Run(map[string]*lowered.Plan{"train": tr.step, "infer": tr.infer}[mode], tr.feeds))
				}
				report(b, best, p.rows)
			})
		}
	}
}

func report(b *testing.B, steps []lowered.Timing, rows int) {
	var total time.Duration
	kinds := map[string]lowered.Timing{}
	for _, t := range steps {
		total += t.Elapsed
		for _, name := range []string{t.Op, t.Op + " " + t.Shape} {
			kinds[name] = lowered.Timing{Op: name, Elapsed: kinds[name].Elapsed + t.Elapsed, FLOPs: kinds[name].FLOPs + t.FLOPs}
		}
	}
	b.ReportMetric(float64(rows)/total.Seconds(), "images/s")
	sorted := slices.SortedFunc(maps.Values(kinds), func(a, b lowered.Timing) int { return cmp.Compare(b.Elapsed, a.Elapsed) })
	for _, t := range sorted[:min(*profile, len(sorted))] {
		b.Logf("%8.2f ms %4.0f GFLOP/s  %s", t.Elapsed.Seconds()*1e3, float64(t.FLOPs)/t.Elapsed.Seconds()/1e9, t.Op)
	}
}

// BenchmarkThreads takes steps on one thread and on two in turn, so that a drift in the machine's speed
// touches both. It reports the median gain, and beside it that of arithmetic that shares nothing.
func BenchmarkThreads(b *testing.B) {
	for _, p := range timedProblems() {
		b.Run(p.arch, func(b *testing.B) {
			tr := p.open(b, Backend{})
			threads := tr.Session.(*session).pool
			step := func() { check(b, tr.Run(tr.step, tr.feeds)) }
			control := func() { threads.resize(); threads.run(burn(32)) }
			gain := func(work func()) float64 {
				var took [2]time.Duration
				for i := range took {
					threads.limit = i + 1
					start := time.Now()
					work()
					took[i] = time.Since(start)
				}
				return took[0].Seconds() / took[1].Seconds()
			}
			step()
			gains := map[string][]float64{}
			for b.Loop() {
				gains["two/one"], gains["control"] = append(gains["two/one"], gain(step)), append(gains["control"], gain(control))
			}
			for name, all := range gains {
				slices.Sort(all)
				b.ReportMetric(all[len(all)/2], name)
				b.Logf("%s: quartiles %.2f and %.2f of %d", name, all[len(all)/4], all[3*len(all)/4], len(all))
			}
		})
	}
}
