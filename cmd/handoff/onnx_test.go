//go:build integration

package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"handoff/internal/cluster/testserver"
)

func TestONNXRuntimeDecidesAsPredictDoes(t *testing.T) {
	u, python := newUser(t), testserver.Python(t)
	script := func(name string) {
		path, err := filepath.Abs(filepath.Join("testdata", "onnx", name))
		if err != nil {
			t.Fatal(err)
		}
		cmd := exec.CommandContext(t.Context(), python, path)
		cmd.Dir = u.dir
		out, err := cmd.CombinedOutput()
		if t.Logf("%s", out); err != nil || strings.Contains(string(out), "[W:onnxruntime") {
			t.Fatalf("%s failed, or was warned: %v", name, err)
		}
	}
	script("make_data.py")
	const (
		train  = "train: {epochs: 6, optimizer: adam, lr: 0.02}\n"
		table  = train + "data: {source: csv, path: train.csv, test_path: test.csv, holdout: 300, calibration: 300, "
		expert = "expert: {kind: groups, accuracy: {north: 0.99, south: 0.9, west: 0.4, east: 0.5}, cost: 20}\n"
		team   = "experts: {ann: {kind: groups, accuracy: {north: 0.99, south: 0.9, west: 0.4, east: 0.5}}, bob: {kind: classes, first: 1, capacity: 0.1}}\n"
		fitted = "chain chain-skip input-router"
		log    = "models: {tiny: {columns: tiny}, org/small: {columns: org/small}, medium: {columns: medium}, large: {columns: large}}\n" +
			"data: {source: log, path: train.jsonl, test_path: test.jsonl, "
	)
	for _, c := range []struct{ name, input, target, methods, config string }{
		{"tasks", "test.csv", "max_cost", "confidence entropy margin diff-01 diff-prob max-prob " + fitted,
			table + "label: [ill, old], features: [x, site, y], group: site}\n" + expert + `
models: {small: {arch: linear, cost: 1, train: {temperature_scaling: true}}, large: {arch: mlp, hidden: [16], cost: 3}}
cascade: {models: [small, large, expert], rules: [METHODS], targets: [{max_cost: 12}]}`},
		{"binary", "test.csv", "max_deferral", "lsh mixture-of-experts triage compare-confidence model-confidence learned-oracle",
			table + "label: ill, features: [x, site, y], group: site}\n" + expert + `
models: {small: {arch: mlp, hidden: [8]}}
defer: {model: small, methods: [METHODS], targets: [{max_deferral: 0.5}]}`},
		{"classes", "test.csv", "own", "lce cost-sensitive one-vs-all realizable asymmetric-softmax",
			table + "label: grade, features: [x, y], group: site}\n" + expert + `
models: {small: {arch: mlp, hidden: [8], train: {temperature_scaling: true}}}
defer: {model: small, methods: [METHODS]}`},
		{"text", "test.csv", "own", "lce", table + "label: ill, text: note, group: site}\n" + expert + `
models: {small: {arch: textcnn, embedding: 4, filters: 4}}
defer: {model: small, methods: [METHODS]}`},
		{"images", "test_x.npy", "max_deferral", "confidence", train + `data: {source: npy, path: ., holdout: 300, calibration: 300}
models: {small: {arch: resnet8, width: 4, train: {epochs: 2}}, large: {arch: mlp}}
cascade: {models: [small, large], rules: [METHODS], targets: [{max_deferral: 0.5}]}`},
		{"imported", "theirs-test.npy", "max_deferral", "entropy diff-prob", table + "label: grade, features: [x], group: site}\n" + expert + `
models: {theirs: {predictions: {train: theirs-train.npy, test: theirs-test.npy}}}
cascade: {models: [theirs, expert], rules: [METHODS], targets: [{max_deferral: 0.5}]}`},
		{"team", "test.csv", "own", "lce one-vs-all compare-confidence", table + "label: [ill, old], features: [x, site, y], group: site}\n" + team + `
models: {small: {arch: mlp, hidden: [8], train: {temperature_scaling: true}}}
defer: {model: small, methods: [METHODS]}`},
		{"team-rules", "test.csv", "max_deferral", "chain-skip combine", table + "label: grade, features: [x, y], group: site}\n" + team + `
models: {small: {arch: linear}}
cascade: {models: [small, ann, bob], rules: [METHODS], targets: [{max_deferral: 0.5}]}`},
		{"answers", "sure-test.csv", "max_deferral", "confidence diff-01", table + "label: grade, features: [x], group: site}\n" + expert + `
models: {sure: {predictions: {train: sure-train.csv, test: sure-test.csv}}}
cascade: {models: [sure, expert], rules: [METHODS], targets: [{max_deferral: 0.5}]}`},
		{"log", "test.jsonl", "max_cost", "diff-01 " + fitted, log + `features: [length]}
cascade: {models: [tiny, org/small, medium, large], rules: [METHODS], targets: [{max_cost: 14}]}`},
		{"ties", "test.jsonl", "max_deferral", "confidence", log + `text: prompt}
cascade: {models: [medium, large], rules: [METHODS, input-router], targets: [{max_deferral: 0.7}]}`},
	} {
		methods := strings.Fields(c.methods)
		u.write("sweep.yaml", "name: "+c.name+"\n"+strings.Replace(c.config, "METHODS", strings.Join(methods, ", "), 1))
		u.run(0, "run", "sweep.yaml", "--out", "results-"+c.name)
		for _, method := range methods {
			dir, export := filepath.Join("cases", c.name+"-"+method), []string{"export", c.name, "--method", method, "--target", c.target}
			printed, _ := u.run(0, append(export, "--format", "onnx", "--out", dir, "--json")...)
			u.write(filepath.Join(dir, "export.json"), printed)
			u.run(0, export...)
			predict := []string{"predict", "bundle.zip", c.input, "--json", "--single"}
			if method == "combine" {
				u.write("answers.csv", "answer\n"+strings.Repeat("1\n", 300))
				predict = append(predict, "--answers", "answers.csv")
			}
			printed, _ = u.run(0, predict...)
			u.write(filepath.Join(dir, "decisions.jsonl"), printed)
		}
	}
	script("serve.py")

	_, stderr := u.run(2, "export", "ties", "--method", "input-router", "--format", "onnx")
	contains(t, stderr, "input-router routes on the input's text")
}
