//go:build integration

package jobs_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/cluster/testserver"
	"handoff/internal/dataset/datatest"
	"handoff/internal/pipeline/config"
)

// The page of a conference paper: two columns of 3.25 inches in 6.75.
const paperPreamble = `\documentclass[twocolumn]{article}
\usepackage[letterpaper,textwidth=6.75in,textheight=9in,columnsep=0.25in]{geometry}
\usepackage{booktabs,graphicx}
\setcounter{dbltopnumber}{5}\renewcommand{\dbltopfraction}{1}\renewcommand{\textfraction}{0}
\extrafloats{40}
\begin{document}
`

// exhibit is a shipped config on small data, with the files of its report that a paper would show and
// some words that they must hold between them.
type exhibit struct {
	config       string
	overrides    []string
	files, words []string
}

func exhibits(t *testing.T) []exhibit {
	small := func(more ...string) []string {
		return append([]string{
			"data={source: glyphs, glyphs: {train: 1500, test: 500, size: 12, difficulty: 0.2}, holdout: 300}", "seeds=[0, 1, 2]",
			"train={epochs: 3, batch_size: 50, lr: 0.05}",
		}, more...)
	}
	pair := []string{"models.small={arch: mlp, hidden: [8]}", "models.large={arch: mlp, hidden: [48]}"}
	cascade := func(more ...string) []string { return small(append(slices.Clone(pair), more...)...) }
	expert := func(more ...string) []string {
		return small(append([]string{"models.classifier={arch: mlp, hidden: [24]}", "models.second={arch: linear}"}, more...)...)
	}
	const chexpert = "_expert.accuracy=_no-devices__0.7,_devices__1_"
	return []exhibit{
		{
			"imagenet-dogs", small(pair[0], "models.large.arch=mlp", "models.large.train={epochs: 6}", "models.large.data.specialist.classes=[0-4]"),
			[]string{"cascade-accuracy_by-case.pdf", "calibration_by-case.pdf"}, []string{"Dogs only,Diff-01", "4% of other images"},
		},
		{
			"cifar100-label-noise", cascade("sweep.data.label_noise.first=[0, 2, 4]"),
			[]string{"cascade-accuracy_by-data.label_noise.first.pdf", "sweep-area.tex"}, []string{"Noisy classes = 4,MaxProb"},
		},
		{
			"cifar100-long-tail", cascade("data.long_tail={tail_size: 12}", "sweep.data.long_tail.first=[10, 5, 3]"),
			[]string{"cascade-accuracy_by-data.long_tail.first.pdf"}, []string{"Head classes = 3,Confidence"},
		},
		{
			"cifar100-three-stages", cascade("models.medium={arch: mlp, hidden: [20]}", "data.label_noise.first=3"),
			[]string{"cascade-cost.pdf", "forest.pdf", "area.tex"}, []string{"Diff-Prob", "area@last"},
		},
		{
			"expert-cifar10", expert("sweep.expert.first=[0, 2, 4, 6, 8, 10]"),
			[]string{"sweep-system_accuracy_expert.first.pdf", "sweep-coverage_expert.first.pdf", "sweep-expert_accuracy.tex", "verdict_expert.first=4.tex"},
			[]string{"LCE α=0.5", "OracleReject", "Expert's"},
		},
		{
			"expert-cifar10-size", expert("sweep.data.train_size=[50, 200, 600, 1200]"),
			[]string{"sweep-system_accuracy_data.train_size.pdf", "forest.pdf", "sweep-classifier_accuracy.tex"}, []string{"Training images"},
		},
		{
			"expert-cifar10h", []string{
				"seeds=[0, 1]", "train.epochs=1", "data.path=" + datatest.CIFAR10(t, 30, 200), "expert.file=" + datatest.Votes(t, 200, 10),
				"data.holdout=20", "models.classifier={arch: linear}", "models.second={arch: linear}",
			},
			[]string{"system.tex", "classes.tex"}, []string{"LCE 2-step", "truck"},
		},
		{
			"expert-hate-speech", []string{"seeds=[0, 1]", "train.epochs=1", "data.path=" + datatest.HateSpeech(t, 400), "models.classifier.filters=4"},
			[]string{"system_fair.tex", "sweep-discrimination.tex", "groups_biased-against-aae.tex"}, []string{"AAE-biased", "Oracle"},
		},
		{
			"expert-chexpert", []string{
				"data.path=" + datatest.CheXpert(t, 150, 16), "data.image_size=16", "data.holdout=0.2", "data.test_size=0.4",
				"models.classifier={arch: linear}", "defer.methods.0.plain_epochs=1", "defer.methods.0.alpha=[0.5, 1]", "train.epochs=1",
				"sweep.expert.accuracy=[{no-devices: 0.5, devices: 0.7}, {no-devices: 0.7, devices: 1}]",
			},
			[]string{"defer-auroc_by-task" + chexpert + ".pdf", "auroc-gain.tex"}, []string{"Cardiomegaly,LCE", "(0.7, 1)"},
		},
	}
}

func TestShippedConfigsMakeAPaper(t *testing.T) {
	pdflatex, dir := testserver.Program(t, "pdflatex"), cmp.Or(os.Getenv("HANDOFF_PAPER"), t.TempDir())
	paper := bytes.NewBufferString(paperPreamble)
	for i, e := range exhibits(t) {
		src, err := config.Shipped(e.config)
		testserver.Must(t, err)
		report, star := runConfig(t, src, e.overrides...).results["report"], ""
		if bytes.Contains(src.Text, []byte("width: 6.75")) {
			star = "*"
		}
		var shown []byte
		for k, name := range e.files {
			own := fmt.Sprint("exhibit-", i, "-", k, path.Ext(name))
			float, body := "table", `\input{`+own+`}`
			if path.Ext(name) == ".pdf" {
				float, body = "figure", `\includegraphics[width=\linewidth]{`+own+`}`
				shown = append(shown, report["figures/"+strings.TrimSuffix(name, "pdf")+"csv"]...)
			} else {
				shown = append(shown, report["tables/"+strings.TrimSuffix(name, "tex")+"md"]...)
			}
			content := report[float+"s/"+name]
			if content == nil {
				t.Errorf("%s makes no %s", e.config, name)
				continue
			}
			testserver.Must(t, os.WriteFile(filepath.Join(dir, own), content, 0o600))
			fmt.Fprintf(paper, "\\begin{%[1]s}[tp]\\centering %[2]s\\caption{%[3]s}\\end{%[1]s}\n", float+star, body, e.config)
		}
		for _, word := range e.words {
			if !bytes.Contains(shown, []byte(word)) {
				t.Errorf("what %s shows lacks %q", e.config, word)
			}
		}
	}
	paper.WriteString(`\end{document}`)
	testserver.Must(t, os.WriteFile(filepath.Join(dir, "paper.tex"), paper.Bytes(), 0o600))
	latex := exec.CommandContext(t.Context(), pdflatex, "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex")
	latex.Dir = dir
	log, err := latex.CombinedOutput()
	if err != nil || bytes.Contains(log, []byte("Overfull")) || bytes.Contains(log, []byte("Float too large")) {
		t.Errorf("pdflatex gives the error %v, or a box is too full:\n%s", err, log)
	}
}
