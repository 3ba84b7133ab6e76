package report

import (
	"fmt"
	"slices"
	"strconv"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/results/typeset"
)

// ComparisonsFile is the CSV of the comparisons that the settings ask for.
const ComparisonsFile = "comparisons.csv"

// sheet is a CSV whose first columns are the swept keys.
type sheet struct{ *typeset.CSV }

func (s *sweep) newSheet(columns ...string) sheet {
	return sheet{typeset.NewCSV(slices.Concat(s.keys, columns)...)}
}

func (s sheet) add(p *point, cells ...string) { s.Add(slices.Concat(p.Values, cells)...) }

func number(n evaluate.Number) string { return typeset.Rounded(float64(n)) }
func seedText(seed int64) string      { return strconv.FormatInt(seed, 10) }

// sheets returns the CSVs by file name. Each is there even without rows, so that pulling into a
// used folder leaves no stale one.
func (s *sweep) sheets() map[string]sheet {
	frontier, policies := s.frontiers()
	return map[string]sheet{
		"frontier.csv":         frontier,
		"policies.csv":         policies,
		"curves.csv":           s.curves(),
		"metrics.csv":          s.measures("group", func(m measured) []evaluate.Metric { return m.Metrics }),
		"classes.csv":          s.measures("class", func(m measured) []evaluate.Metric { return m.Classes }),
		"summary.csv":          s.statistics(),
		"verdict.csv":          s.verdicts(),
		ComparisonsFile:        s.comparisons(),
		"history.csv":          s.histories(),
		"operating_points.csv": s.operatingPoints(),
	}
}

// binary reports whether the task has two classes, which is when it has an AU-ROC, defined or not.
func (t trial) binary() bool {
	return slices.ContainsFunc(t.Stages[0].Metrics, func(m evaluate.Metric) bool { return m.Name == evaluate.MetricAUROC })
}

func (s *sweep) curves() sheet {
	binary, stages := false, 0
	for _, p := range s.points {
		for _, t := range p.trials {
			binary, stages = binary || t.binary(), max(stages, len(t.Methods[t.Baseline].ByRate[0].Shares))
		}
	}
	columns := []string{"seed", "method", "task", "deferral_rate", "accuracy", "relative_cost"}
	if binary {
		columns = append(columns, evaluate.MetricAUROC, evaluate.MetricAUPR)
	}
	for stage := range stages {
		columns = append(columns, fmt.Sprintf("share_%d", stage+1))
	}
	out := s.newSheet(columns...)
	for _, p := range s.points {
		for _, t := range p.trials {
			for i, m := range t.Methods {
				for _, at := range m.ByRate {
					row := []string{seedText(t.seed), t.methods[i], t.Name, number(at.Rate), number(at.Accuracy), number(at.RelativeCost)}
					if binary {
						row = append(row, number(at.AUROC), number(at.AUPR))
					}
					for _, share := range at.Shares {
						row = append(row, number(share))
					}
					out.add(p, append(row, make([]string, stages)...)[:len(columns)]...)
				}
			}
		}
	}
	return out
}

func (s *sweep) measures(part string, metrics func(measured) []evaluate.Metric) sheet {
	out := s.newSheet("seed", "method", "task", part, "metric", "value")
	for _, p := range s.points {
		for m := range p.measures() {
			for _, metric := range metrics(m) {
				out.add(p, seedText(m.seed), m.method, m.task, metric.Of, metric.Name, number(metric.Value))
			}
		}
	}
	return out
}

func (s *sweep) statistics() sheet {
	out := s.newSheet("method", "task", "group", "metric", "mean", "std", "n", "ci_low", "ci_high")
	for _, p := range s.points {
		for _, m := range p.metrics {
			out.add(p, m.Method, m.Task, m.Group, m.Metric, number(m.Mean), number(m.Std), strconv.Itoa(m.N), number(m.Low), number(m.High))
		}
	}
	return out
}

func (s *sweep) comparisons() sheet {
	out := s.newSheet("method", "task", "baseline", "metric", "difference", "ci_low", "ci_high")
	for _, p := range s.points {
		for _, v := range p.compared {
			for _, c := range v.Comparisons {
				out.add(p, c.Method, v.Task, v.Baseline, v.Metric, number(c.Difference), number(c.Low), number(c.High))
			}
		}
	}
	return out
}

func (s *sweep) histories() sheet {
	out, metrics := s.newSheet("seed", "model", "epoch", "metric", "value"), epochMetrics()
	for _, p := range s.points {
		for _, h := range p.histories {
			for i, run := range h.runs {
				for epoch, e := range run.Epochs {
					for _, metric := range metrics {
						if value := metric.of(e); value != nil { // a learning rate may be far below eight decimals
							out.add(p, seedText(h.seeds[i]), h.model, strconv.Itoa(epoch+1), metric.name, typeset.Exact(*value))
						}
					}
				}
			}
		}
	}
	return out
}

func (s *sweep) verdicts() sheet {
	out := s.newSheet("method", "task", "baseline", "difference", "ci_low", "ci_high")
	for _, p := range s.points {
		for _, v := range p.verdicts {
			for _, c := range v.Comparisons {
				out.add(p, c.Method, v.Task, v.Baseline, number(c.Difference), number(c.Low), number(c.High))
			}
		}
	}
	return out
}

func (s *sweep) operatingPoints() sheet {
	out := s.newSheet("seed", "method", "task", "target", "threshold", "certified", "deferral_rate", "accuracy", "relative_cost")
	for _, p := range s.points {
		for _, o := range p.operatingPoints() {
			certified := ""
			if o.Certified != nil {
				certified = strconv.FormatBool(*o.Certified)
			}
			out.add(p, seedText(o.Seed), o.Method, o.Task, o.Target, typeset.Exact(float64(o.Threshold)), certified,
				number(o.Rate), number(o.Accuracy), number(o.RelativeCost))
		}
	}
	return out
}
