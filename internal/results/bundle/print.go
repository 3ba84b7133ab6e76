package bundle

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strconv"

	"handoff/internal/deferral/evaluate"
	"handoff/internal/results/typeset"
)

// action says in words what is left to do.
func (d Decision) action() string {
	switch {
	case d.Answered:
		return "answer"
	case d.theExpert:
		return "ask the expert"
	}
	return "ask " + d.Stage
}

// CSVWriter returns a visitor for Predict that writes CSV, with a header before the first decision.
// It has a last column of IDs if the first inputs have any.
func (b *Bundle) CSVWriter(out io.Writer) func([]Decision) error {
	const taskColumn = 1
	header, columns := []string{"input", "task", "answer", "confidence", "stage", "action", "deferred", "score", "id"}, 0
	return func(decisions []Decision) error {
		var rows [][]string
		if columns == 0 {
			if rows, columns = append(rows, header), len(header); !slices.ContainsFunc(decisions, func(d Decision) bool { return d.ID != "" }) {
				columns--
			}
		}
		for _, d := range decisions {
			confidence := ""
			if d.Answered {
				confidence = typeset.Rounded(d.Confidence)
			}
			rows = append(rows, []string{d.Input, d.Task, d.Answer, confidence, d.Stage, d.action(), strconv.FormatBool(d.Deferred), typeset.Exact(d.Score), d.ID})
		}
		for i := range rows {
			if rows[i] = rows[i][:columns]; len(b.Tasks) == 1 {
				rows[i] = slices.Delete(rows[i], taskColumn, taskColumn+1)
			}
		}
		text := typeset.NewCSV(rows[0]...)
		for _, row := range rows[1:] {
			text.Add(row...)
		}
		_, err := out.Write(text.Bytes())
		return err
	}
}

// JSONWriter returns a visitor for Predict that writes a line of JSON for each decision.
func JSONWriter(out io.Writer) func([]Decision) error {
	type line struct {
		Input      string          `json:"input"`
		Task       string          `json:"task,omitzero"`
		Answer     *string         `json:"answer"`
		Confidence evaluate.Number `json:"confidence"`
		Stage      string          `json:"stage"`
		Action     string          `json:"action"`
		Deferred   bool            `json:"deferred"`
		Score      evaluate.Number `json:"score"`
		ID         string          `json:"id,omitzero"`
	}
	return func(decisions []Decision) error {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		for _, d := range decisions {
			l := line{Input: d.Input, Task: d.Task, Stage: d.Stage, Action: d.action(), Deferred: d.Deferred, Score: evaluate.Number(d.Score), ID: d.ID}
			if l.Confidence = evaluate.Undefined(); d.Answered {
				l.Confidence = evaluate.Number(d.Confidence)
			}
			if d.Answer != "" {
				l.Answer = &d.Answer
			}
			if err := encoder.Encode(l); err != nil {
				return err
			}
		}
		_, err := out.Write(text.Bytes())
		return err
	}
}
