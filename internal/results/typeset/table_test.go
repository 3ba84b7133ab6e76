package typeset_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"handoff/internal/results/typeset"
)

func TestFormats(t *testing.T) {
	table := typeset.Table{
		Caption: "50%\nof rows",
		Header:  []string{"name", "a", "b"},
		Labels:  1,
		Note:    "n = 1",
		Rows: [][]typeset.Cell{
			{{Text: "[é_|"}, {Text: "1 ± 2", Best: true}, {Text: "-0.5"}},
			{{Text: "中"}, {Text: "3"}, {}},
		},
	}
	csv := typeset.NewCSV("=a", "b")
	csv.Add(" @x", "-1.5")
	csv.Add(typeset.Rounded(math.NaN()), typeset.Rounded(0.1+0.2))
	csv.Add(typeset.Rounded(-1e-12), typeset.Rounded(100))
	csv.Add(typeset.Exact(math.Inf(1)), typeset.Exact(math.Nextafter(1, 0)))
	for got, want := range map[string]string{
		string(csv.Bytes()): "'=a,b\n' @x,-1.5\n,0.3\n0,100\ninf,0.9999999999999999\n",
		table.Text(): `  name       a      b
  [é_|   1 ± 2*  -0.5
  中         3
`,
		table.Markdown(): `50% of rows

| name    |         a |    b |
| :-- | --: | --: |
| \[é\_\| | **1 ± 2** | -0.5 |
| 中      |         3 |      |

n = 1
`,
		table.LaTeX(3.3): `% 50\% of rows
{\fontsize{9}{11}\selectfont\setlength{\tabcolsep}{6pt}%
\begin{tabular}{@{}lrr@{}}
\toprule
name                 &                  a &      b \\
\midrule
{[}\'{e}\_\textbar{} & \textbf{1 $\pm$ 2} & $-$0.5 \\
{[}U+4E2D{]}         &                  3 &        \\
\bottomrule
\addlinespace[2pt]
\multicolumn{3}{@{}l@{}}{n = 1} \\
\end{tabular}}
`,
	} {
		if got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestAWideTableContinuesUnderneathAndLosesNothing(t *testing.T) {
	table := typeset.Table{Header: []string{"models.large.data.specialist.first"}, Labels: 1, Rows: [][]typeset.Cell{{{Text: "row"}}}}
	for i := range 7 {
		table.Header = append(table.Header, fmt.Sprint("column", i))
		table.Rows[0] = append(table.Rows[0], typeset.Cell{Text: fmt.Sprintf("-1%d.25 ± 0.5", i)})
	}
	for inches, blocks := range map[float64]int{3.3: 3, 6.75: 1} {
		text := table.LaTeX(inches)
		if strings.Count(text, `\toprule`) != blocks || strings.Count(text, "\nrow ") != blocks {
			t.Errorf("%g inches give, for %d blocks:\n%s", inches, blocks, text)
		}
		for i := range 7 {
			if cell := fmt.Sprintf(`$-$1%d.25 $\pm$ 0.5`, i); strings.Count(text, cell) != 1 {
				t.Errorf("%g inches lose %s:\n%s", inches, cell, text)
			}
		}
	}
}
