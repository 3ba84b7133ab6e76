package logged_test

import (
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"handoff/internal/dataset/datatest"
	"handoff/internal/deferral"
	"handoff/internal/deferral/logged"
	"handoff/internal/format/table"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readSystem(t *table.Table, models []string) (s deferral.System) {
	var request logged.Request
	for _, name := range models {
		request.Models = append(request.Models, logged.Model{Name: name})
	}
	for _, stage := range must(must(logged.Open([]*table.Table{t}, request)).Read(nil)) {
		s.Costs, stage.Cost = append(s.Costs, stat.Mean(stage.Cost, nil)), nil
		s.Stages = append(s.Stages, stage.Outcome)
	}
	return s
}

// The logs and their ranges of cost are those of Zellinger and Thomson 2025, who take each model's mean
// cost on the test rows as a constant.
func TestErrorAreasOnPublishedCascades(t *testing.T) {
	read := func(name string) *table.Table {
		return must(table.ReadFile(datatest.Real(t, "llm-cascades/"+name), table.Options{}))
	}
	published := read("published.csv")
	for benchmark, most := range map[string]map[string]float64{
		"mmlu": {"chain": 0.271, "chain-skip": 0.250}, "medmcqa": {"chain": 0.360, "chain-skip": 0.345},
	} {
		train, test := read(benchmark+"-train.parquet"), read(benchmark+"-test.parquet")
		areas := map[string][]float64{}
		for row := range published.Len() {
			models := strings.Fields(published.Cell(row, 1))
			if published.Cell(row, 0) != benchmark || len(models) < 3 || strings.Count(published.Cell(row, 1), "llama") < len(models) {
				continue
			}
			fit, measured := readSystem(train, models), readSystem(test, models)
			fit.Costs = measured.Costs
			for _, name := range []string{"chain", "chain-skip", "best-single"} {
				rule, _ := deferral.Lookup(name)
				family := rule.Fit(fit)
				curve, knots := family.Curve(measured, family.Columns(measured)), []int{}
				for i := range family.Policies {
					knots = append(knots, curve.KnotAt(family.Cut(i)))
				}
				areas[name] = append(areas[name], 1-curve.OverCost(knots, must(published.Number(row, 2)), must(published.Number(row, 3))).Area())
			}
		}
		for name, each := range areas {
			mean := stat.Mean(each, nil)
			t.Logf("%s, %s: %.4f", benchmark, name, mean)
			if limit, bounded := most[name]; len(each) != 16 || bounded && !(mean <= limit) {
				t.Errorf("on %s, %s has an error area of %v over %d cascades, want at most %v over 16", benchmark, name, mean, len(each), limit)
			}
		}
		if len(areas) == 0 {
			t.Errorf("no cascade is published for %s", benchmark)
		}
	}
}
