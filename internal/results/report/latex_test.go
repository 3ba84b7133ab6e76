//go:build integration

package report

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"handoff/internal/deferral"
	"handoff/internal/jobs/job/jobtest"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/figure"
)

func TestTablesFitAColumn(t *testing.T) {
	if _, err := exec.LookPath("pdflatex"); err != nil {
		if os.Getenv("HANDOFF_CI") == "1" {
			t.Fatal(err)
		}
		t.Skip("pdflatex is not on PATH")
	}
	var document strings.Builder
	document.WriteString(`\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}` + "\n")
	for _, made := range []madeUp{
		makeUp(t, "data.label_noise.first", []float64{5, 10}, 2, specialist(2, deferral.Names()[:14]...)),
		makeUp(t, "data.train_size", []float64{1000, 2000}, 2, fourteenMethods()),
		makeUp(t, "models.large.data.specialist.keep_others", []float64{5, 6}, 2, specialist(3, "chain-skip", "entropy")).
			with(layout.ReportSettings{Percent: true, Metric: "area@last"}),
		hostile(t),
	} {
		for _, section := range made.load(t).summary().sections() {
			for _, table := range section.Tables {
				fmt.Fprintf(&document, "\\noindent%s\n", table.LaTeX(figure.DefaultWidth))
			}
		}
	}
	document.WriteString(`\end{document}`)
	latex := exec.CommandContext(t.Context(), "pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "tables.tex")
	latex.Dir = t.TempDir()
	writeFiles(t, latex.Dir, jobtest.Result{"tables.tex": []byte(document.String())})
	log, err := latex.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, log[max(0, len(log)-2000):])
	}
	for line := range strings.Lines(string(log)) {
		if strings.HasPrefix(line, `Overfull \hbox`) {
			t.Error(line)
		}
	}
}

func writeFiles(t *testing.T, folder string, files jobtest.Result) {
	t.Helper()
	for name, data := range files {
		path := filepath.Join(folder, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}
