//go:build integration

package report

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"handoff/internal/deferral"
	"handoff/internal/jobs/job/jobtest"
)

func TestTablesCompile(t *testing.T) {
	if _, err := exec.LookPath("pdflatex"); err != nil {
		if os.Getenv("HANDOFF_CI") == "1" {
			t.Fatal(err)
		}
		t.Skip("pdflatex is not on PATH")
	}
	var document strings.Builder
	document.WriteString(`\documentclass{article}\usepackage{booktabs}\begin{document}` + "\n")
	for _, made := range []madeUp{
		makeUp(t, "data.label_noise.first", []float64{5, 10}, 2, specialist(2, deferral.Names()[:14]...)),
		makeUp(t, "data.train_size", []float64{1000, 2000}, 2, fourteenMethods()),
		hostile(t),
	} {
		for _, section := range made.load(t).summary().sections() {
			for _, table := range section.Tables {
				fmt.Fprintf(&document, "%s\n\n", table.LaTeX())
			}
		}
	}
	document.WriteString(`\end{document}`)
	latex := exec.CommandContext(t.Context(), "pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "tables.tex")
	latex.Dir = t.TempDir()
	writeFiles(t, latex.Dir, jobtest.Result{"tables.tex": []byte(document.String())})
	if log, err := latex.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, log[max(0, len(log)-2000):])
	}
}
