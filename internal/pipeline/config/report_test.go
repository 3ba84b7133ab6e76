package config_test

import (
	"reflect"
	"strings"
	"testing"

	"handoff/internal/fault"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/layout"
)

const reported = `
data: {source: glyphs}
models: {a: {arch: linear}, b: {arch: mlp}}
cascade: {models: [a, b], rules: [entropy, diff-01]}
sweep: {train.lr: [0.1, 0.2]}
`

func loadReported(section string, overrides ...string) (*config.Sweep, error) {
	return config.Load(config.Source{Name: "x.yaml", Text: []byte(reported + "report: " + section)}, overrides)
}

func TestReportSectionIsChecked(t *testing.T) {
	for section, want := range map[string]string{
		"{baseline: entrpy}":            `x.yaml:6: report.baseline: unknown method "entrpy"; did you mean "entropy"?`,
		"{methods: [entropy, lce]}":     `report.methods.1: unknown method "lce"`,
		"{methods: lce}":                `unknown method "lce"`,
		"{methods: [entropy, entropy]}": "listed twice",
		"{methods: []}":                 "at least one",
		"{panels: train.epochs}":        `unknown swept key "train.epochs"`,
		"{metric: system_accuracy}":     "needs a defer section",
		"{metric: area@30}":             "at most 1",
		"{metric: area@NaN}":            "at most 1",
		"{metric: accuracy}":            "unknown metric",
		"{width: 0.1}":                  "report.width",
	} {
		if _, err := loadReported(section); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the error is %v, want %s", section, err, want)
		}
	}
}

func TestReportSectionYieldsToOverridesThatCutTheSweepDown(t *testing.T) {
	const section = "{baseline: entropy, methods: [entropy, diff-01], panels: train.lr, labels: {entropy: H}}"
	s, err := loadReported(section, "cascade.rules=[diff-01]", "sweep.train.lr=", "report.labels.train.lr=Rate")
	if err != nil {
		t.Fatal(err)
	}
	want := layout.ReportSettings{Methods: []string{"diff-01"}, Labels: map[string]string{"entropy": "H", "train.lr": "Rate"}}
	again, err := config.Load(config.Source{Name: "resolved", Text: []byte(s.YAML("cpu"))}, nil)
	if err != nil || !reflect.DeepEqual(s.Report, want) || !reflect.DeepEqual(again.Report, want) || len(s.Warnings) != 3 {
		t.Errorf("the settings are %+v, with the warnings %q; the resolved config gives the error %v", s.Report, s.Warnings, err)
	}
	if _, err := loadReported(section, "cascade.rules=[diff-01]", "report.baseline=entropy"); !fault.IsInput(err) {
		t.Errorf("an override that names a rule which does not run gives %v", err)
	}
}

func TestRedrawMergesTheSectionsOfSeveralSweeps(t *testing.T) {
	configs := []string{"name: a", "report: {metric: area@0.3, labels: {a: A}}", "report: {metric: area, percent: true, labels: {a: X, b: B}}"}
	r, err := config.Redraw(configs, []string{"report.width=6.75"})
	want := layout.ReportSettings{Metric: "area@0.3", Percent: true, Width: 6.75, Labels: map[string]string{"a": "A", "b": "B"}}
	if err != nil || !reflect.DeepEqual(r.ReportSettings, want) {
		t.Errorf("the settings are %+v, and the error is %v", r, err)
	}
	if _, err := config.Redraw(configs, []string{"train.lr=1"}); !fault.IsInput(err) {
		t.Errorf("an override of training gives %v", err)
	}
}
