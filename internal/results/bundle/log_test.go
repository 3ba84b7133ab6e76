package bundle

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/nn/cpu"
	"handoff/internal/rng"
)

type object = map[string]any

// writeLog writes train.jsonl and test.jsonl, and returns the rows of the latter. Each model has another
// kind of signal, and the prompt tells the hard requests from the easy ones.
func writeLog(t testing.TB) (dir string, test []object) {
	t.Helper()
	dir, r := t.TempDir(), rng.New(0, "log").Rand()
	for _, file := range []string{"train", "test"} {
		test = nil
		for i := range map[string]int{"train": trainRows, "test": testRows}[file] {
			hard := 2*r.Float64() - 1
			row := object{"id": fmt.Sprintf("%s-%03d", file, i), "prompt": []string{"say hello", "add these up", "prove the lemma"}[int(1.5*(hard+1))]}
			reply := func(skill, price float64) (object, float64) {
				logit := skill - 2*hard + r.NormFloat64()
				chance := 1 / (1 + math.Exp(-logit))
				return object{"correct": r.Float64() < chance, "cost": price * (1 + r.Float64())}, chance
			}
			tiny, p := reply(0, 1)
			tiny["probabilities"] = []float64{0.34 + 0.66*p, 0.33 * (1 - p) * 1.5, 0.33 * (1 - p) * 0.5}
			small, p := reply(0.7, 2)
			small["token_logprobs"], small["answer"] = []float64{math.Log(p), -r.Float64() / 9}, fmt.Sprint("=", i)
			medium, p := reply(1.5, 6)
			medium["uncertainty"] = math.Round(10 * (1 - p))
			large, _ := reply(3, 30)
			row["tiny"], row["small"], row["medium"], row["large"] = tiny, small, medium, large
			test = append(test, row)
		}
		datatest.Write(t, filepath.Join(dir, file+".jsonl"), jsonLines(test))
	}
	return dir, test
}

func jsonLines(rows []object) []byte {
	var text bytes.Buffer
	for _, row := range rows {
		_ = json.NewEncoder(&text).Encode(row)
	}
	return text.Bytes()
}

func logCascade(models, more string) string {
	return `
data: {source: log, path: train.jsonl, test_path: test.jsonl, text: prompt}
models: {tiny: {columns: tiny}, small: {columns: small}, medium: {columns: medium}, large: {columns: large}}
cascade: {models: [` + models + `], posthoc: {epochs: 3}, ` + more + "}\n"
}

// serve plays a service: it asks only the models that predict names, and never tells it a grade or a
// price. It returns who answered each request, and the mean accuracy and cost.
func serve(t *testing.T, b *Bundle, log []object) (stages []string, accuracy, cost float64) {
	t.Helper()
	known, stages := make([]object, len(log)), make([]string, len(log))
	ask := func(row int, model string) {
		reply := maps.Clone(log[row][model].(object))
		cost += reply["cost"].(float64) / float64(len(log))
		delete(reply, "cost")
		delete(reply, "correct")
		known[row][model], stages[row] = reply, model
	}
	for row := range log {
		if known[row] = (object{"id": log[row]["id"], "prompt": log[row]["prompt"]}); !b.routes() {
			ask(row, b.Stages[b.Policies[0].First])
		}
	}
	for range b.Stages {
		for row, d := range predict(t, b, Options{Stdin: bytes.NewReader(jsonLines(known))}, "-") {
			if d.ID != log[row]["id"] || d.Input != fmt.Sprint("stdin:", row+1) || d.Answered && d.Stage != stages[row] {
				t.Fatalf("%v gave %+v", known[row], d)
			}
			if d.Stage != stages[row] {
				ask(row, d.Stage)
			} else if !d.Answered && d.Stage != "large" { // of which the log has nothing but grades
				t.Fatalf("%s is asked twice about %v", d.Stage, known[row])
			}
		}
	}
	for row, stage := range stages {
		if log[row][stage].(object)["correct"].(bool) {
			accuracy += 1 / float64(len(log))
		}
	}
	return stages, accuracy, cost
}

func TestEveryRuleRepeatsTheEvaluationOfALog(t *testing.T) {
	dir, log := writeLog(t)
	untested := slices.DeleteFunc(deferral.Rules(), func(r deferral.Rule) bool {
		return r.Diagnostic || r.Needs.Later.Has(deferral.HasChance) // those compare classifiers, and are tested on them
	})
	for _, models := range []string{"tiny, small, medium, large", "tiny, large", "medium, large"} {
		f := runSweep(t, dir, logCascade(models, "targets: [{max_deferral: 0.5}]"))
		s, err := choose(t.Context(), f.Sweep, f.layout(t), Choice{Method: deferral.Confidence})
		if err != nil {
			t.Fatal(err)
		}
		for _, outcome := range s.method.result.Tasks[0].Methods {
			if outcome.Diagnostic {
				continue
			}
			untested = slices.DeleteFunc(untested, func(r deferral.Rule) bool { return r.Name == outcome.Rule })
			choices, answerers := []Choice{{Method: outcome.Rule}}, map[string]bool{}
			for quarter := range 5 {
				choices = append(choices, Choice{Method: outcome.Rule, Policy: new(quarter * (len(outcome.Frontier) - 1) / 4)})
			}
			for i, choice := range choices {
				b := f.export(t, choice)
				stages, accuracy, cost := serve(t, b, log)
				deferred := 0.0
				for row, d := range predict(t, b, Options{}, filepath.Join(dir, "test.jsonl")) {
					if answerers[d.Stage] = true; d.Stage != stages[row] {
						t.Fatalf("%s: the whole log gave %+v, and step by step it went to %s", outcome.Rule, d, stages[row])
					}
					if d.Deferred {
						deferred += 1 / float64(len(log))
					}
				}
				want := b.Policies[0].Test
				if !(math.Abs(deferred-float64(want.DeferralRate))+math.Abs(accuracy-float64(want.Accuracy))+math.Abs(cost-float64(want.Cost)) < 1e-9) {
					t.Errorf("%s of %s, choice %d: defers %v with accuracy %v and cost %v; the evaluation had %+v", outcome.Rule, models, i, deferred, accuracy, cost, want)
				}
			}
			if len(answerers) < 2 {
				t.Errorf("%s of %s only ever asks %v", outcome.Rule, models, answerers)
			}
		}
	}
	for _, rule := range untested {
		t.Errorf("%s was not tested", rule.Name)
	}
}

// confidenceBundle defers where small's summed log-probability is below -1, and medium's uncertainty above -1.
func confidenceBundle(t *testing.T) *Bundle {
	t.Helper()
	dir, _ := writeLog(t)
	return runSweep(t, dir, logCascade("small, medium, large", "rules: [confidence]")).export(t, Choice{Threshold: new(1.0)})
}

func TestLogsAsUsersSaveThem(t *testing.T) {
	b := confidenceBundle(t)
	const want = "input,answer,confidence,stage,action,deferred,score,id\n" +
		"stdin:1,'=2+2,-0.5,small,answer,false,0.5,007\n" +
		"stdin:2,,,medium,ask medium,true,3,7\n" +
		"stdin:3,,1,medium,answer,true,3,c\n" +
		"stdin:4,,,large,ask large,true,inf,d\n" +
		"stdin:5,,,small,ask small,false,,e\n"
	for _, text := range []string{
		`{"id": "007", "small": {"answer": "=2+2", "token_logprobs": [-0.25, -0.25]}}
{"id": 7, "small": {"token_logprobs": [-3]}, "medium": null}

{"id": "c", "small": {"token_logprobs": [-3]}, "medium": {"uncertainty": 1}}
{"id": "d", "small": {"token_logprobs": []}, "medium": {"uncertainty": 2}}
{"id": "e"}`,
		"\ufeffCalls of Monday\r\nID;Small_Answer;small token logprobs;medium_uncertainty;note\r\n" +
			"007;=2+2;[-0.25, -0.25];;a\r\n7;;[-3];;b\r\nc;;[-3];1,0;c\r\nd;;[];2;d\r\ne;;;;e\r\n",
	} {
		var got bytes.Buffer
		if err := b.Predict(t.Context(), []string{"-"}, Options{Stdin: strings.NewReader(text)}, b.CSVWriter(&got)); err != nil || got.String() != want {
			t.Errorf("%s\ngave (%v):\n%s", text, err, &got)
		}
	}
	for text, says := range map[string]string{
		"":                       "standard input is empty",
		"id,smol.logprob\n1,0\n": `no reply of small, which is asked first; the sweep read its answer from "small.answer", token_logprobs from`,
		"small.answer\na\n":      `"small.token_logprobs"`,
		"small.answer,small.token_logprobs\na,[-1]\nb,\n": `line 3, column "small.token_logprobs": the value is missing`,
	} {
		err := b.Predict(t.Context(), []string{"-"}, Options{Stdin: strings.NewReader(text)}, JSONWriter(io.Discard))
		if !fault.IsInput(err) || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gave %v, want %q", text, err, says)
		}
	}
}

func TestAStreamIsAnsweredLineByLine(t *testing.T) {
	b := confidenceBundle(t)
	start := func(ctx context.Context) (ask func(line string) string, done chan error) {
		stdin, requests := io.Pipe()
		decisions, stdout := io.Pipe()
		t.Cleanup(func() { requests.Close() })
		done, lines := make(chan error, 1), bufio.NewReader(decisions)
		go func() {
			done <- b.Predict(ctx, []string{"-"}, Options{Backend: cpu.Backend{}, Stdin: stdin}, JSONWriter(stdout))
			stdout.Close()
		}()
		return func(line string) string {
			fmt.Fprintln(requests, line)
			reply, _ := lines.ReadString('\n')
			return reply
		}, done
	}
	ask, done := start(t.Context())
	for i, action := range []string{"answer", "ask medium"} {
		if got := ask(fmt.Sprintf(`{"id": %d, "small": {"token_logprobs": [%d]}}`, i, -2*i)); !strings.Contains(got, `"action":"`+action) {
			t.Errorf("request %d gave %s", i, got)
		}
	}
	ask(`{"small": {"token_logprobs": "oops"}}`)
	if err := <-done; !fault.IsInput(err) || !strings.Contains(err.Error(), "stdin, line 3") {
		t.Errorf("a bad third line gave %v", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	ask, done = start(ctx)
	ask(`{"small": {"token_logprobs": [0]}}`)
	if cancel(); !errors.Is(<-done, context.Canceled) {
		t.Error("waiting for input was not interrupted")
	}
}

func TestAShiftedShareIsWarnedOf(t *testing.T) {
	dir, log := writeLog(t)
	f := runSweep(t, dir, logCascade("small, large", "rules: [confidence, chain, input-router], targets: [{max_deferral: 0.45}]"))
	hard := slices.DeleteFunc(slices.Clone(log), func(row object) bool { return row["prompt"] != "prove the lemma" })
	for _, method := range []string{"confidence", "chain", "input-router"} {
		b := f.export(t, Choice{Method: method})
		for want, files := range [][][]byte{{jsonLines(log), readFile(t, filepath.Join(dir, "train.jsonl")), jsonLines(hard[:5])}, {jsonLines(hard)}} {
			for _, file := range files {
				var warnings []string
				decisions := predict(t, b, Options{Stdin: bytes.NewReader(file), Warn: func(w string) { warnings = append(warnings, w) }}, "-")
				if len(warnings) != want || want > 0 && !strings.Contains(warnings[0], fmt.Sprintf("of %d inputs", len(hard))) {
					t.Errorf("%s on %d rows warned %q", method, len(decisions), warnings)
				}
			}
		}
	}
}

func TestAShiftIsJudgedByRequestsAndAtEveryStage(t *testing.T) {
	dir, log := writeLog(t)
	b := runSweep(t, dir, logCascade("small, medium, large", "rules: [confidence]")).export(t, Choice{Threshold: new(0.5)})
	warnings := func(rows []object) (all string) {
		predict(t, b, Options{Stdin: bytes.NewReader(jsonLines(rows)), Warn: func(w string) { all += w }}, "-")
		return all
	}
	var resent, sure []object
	for row, d := range predict(t, b, Options{}, filepath.Join(dir, "test.jsonl")) {
		if resent = append(resent, object{"id": d.ID, "small": log[row]["small"]}); d.Deferred {
			resent = append(resent, log[row], log[row], log[row])
		}
		sure = append(sure, object{"small": log[row]["small"], "medium": object{"uncertainty": -1}})
	}
	if got := warnings(resent); got != "" {
		t.Errorf("sending the deferred requests again gave %q", got)
	}
	if got := warnings(sure); !strings.Contains(got, "ended at medium") {
		t.Errorf("a shift in the second stage alone gave %q; the sweep had %+v", got, b.Policies[0].Test)
	}
}

func TestALoggedStageMixesWithANetworkAndAnExpert(t *testing.T) {
	dir := writeTables(t)
	for _, name := range []string{"train.csv", "test.csv"} { // the logged model says "yes" for a large x
		lines := strings.Split(strings.TrimSpace(string(readFile(t, filepath.Join(dir, name)))), "\n")
		lines[0] += ",rule.answer,rule.confidence"
		for i := 1; i < len(lines); i++ {
			var x float64
			if _, err := fmt.Sscanf(lines[i], "%f,", &x); err != nil {
				t.Fatal(err)
			}
			lines[i] += fmt.Sprintf(",%s,%.3f", map[bool]string{true: "yes", false: "no"}[x > 10], math.Tanh(math.Abs(x-10)/4))
		}
		datatest.Write(t, filepath.Join(dir, name), []byte(strings.Join(lines, "\n")))
	}
	for _, order := range []string{"rule, net", "net, rule"} {
		f := runSweep(t, dir, tables+`label: ill, features: [x, y]}
models: {rule: {columns: rule}, net: {arch: mlp, hidden: [8]}}
expert: {kind: classes, first: 2, accuracy: 0.99}
cascade: {models: [`+order+`, expert], rules: [max-prob], targets: [{max_deferral: 0.5}]}
`)
		for _, method := range []string{"confidence", "max-prob"} {
			f.checkRepeats(t, Choice{Method: method}, filepath.Join(dir, "test.csv"))
		}
	}
}
