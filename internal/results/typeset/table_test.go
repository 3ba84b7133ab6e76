package typeset_test

import (
	"math"
	"testing"

	"handoff/internal/results/typeset"
)

func TestFormats(t *testing.T) {
	table := typeset.Table{
		Caption: "50%\nof rows",
		Header:  []string{"name", "a", "b"},
		Labels:  1,
		Block:   1,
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
`,
		table.LaTeX(): `% 50\% of rows
\begin{tabular}{lr}
\toprule
name                 &                  a \\
\midrule
{[}\'{e}\_\textbar{} & \textbf{1 $\pm$ 2} \\
{[}U+4E2D{]}         &                  3 \\
\toprule
name                 &      b \\
\midrule
{[}\'{e}\_\textbar{} & $-$0.5 \\
{[}U+4E2D{]}         &        \\
\bottomrule
\end{tabular}
`,
	} {
		if got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}
