package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"handoff/internal/results/typeset"
)

// SummaryFile is the file of a report that holds its Summary.
const SummaryFile = "report.json"

// summaryVersion is the version of the stored form of a Summary.
const summaryVersion = 1

// Summary is what the terminal and the page show of a report.
type Summary struct {
	Version int            `json:"version"`
	Points  []PointSummary `json:"points"`
	Across  Section        `json:"across"` // what spans points
	Forests Section        `json:"forests,omitzero"`
	// Tally counts the verdicts' outcomes, if there are more than a few.
	Tally string `json:"tally,omitzero"`
	// Corrections says what is compared, and how the intervals allow for several comparisons.
	Corrections []string `json:"corrections,omitempty"`
	Notes       []string `json:"notes,omitempty"`
	Missing     []string `json:"missing"` // what has not finished
}

// PointSummary is the part of a Summary about one point.
type PointSummary struct {
	Findings
	Section
	Title string `json:"title,omitzero"` // Label, in the user's words
}

// Heading returns what a page calls the point.
func (p PointSummary) Heading() string { return cmp.Or(p.Title, p.Label) }

// Findings is the results of one point, as scripts get them.
type Findings struct {
	Point           string            `json:"point"` // its name in paths
	Label           string            `json:"label"`
	Values          map[string]string `json:"values"`
	Verdicts        []Verdict         `json:"verdicts"`
	Advice          []Advice          `json:"advice,omitempty"`
	Summary         []Statistic       `json:"summary"`
	OperatingPoints []OperatingPoint  `json:"operating_points"`
	Notes           []string          `json:"notes,omitempty"`
}

// Section is some tables and figures.
type Section struct {
	Tables  []Table  `json:"tables,omitempty"`
	Figures []Figure `json:"figures,omitempty"`
}

func (s *Summary) sections() []Section {
	all := []Section{s.Forests, s.Across}
	for _, p := range s.Points {
		all = append(all, p.Section)
	}
	return all
}

// DecodeSummary reads the content of SummaryFile.
func DecodeSummary(data []byte) (*Summary, error) {
	var s Summary
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, fmt.Errorf("reading the report's summary: %w", err)
	}
	if s.Version != summaryVersion {
		return nil, fmt.Errorf("the report has version %d, and this release reads version %d", s.Version, summaryVersion)
	}
	return &s, nil
}

// The most verdicts that need no tally, the most points whose tables the terminal shows, and the most
// missing results that it names.
const (
	fewVerdicts  = 3
	maxTabulated = 12
	maxMissing   = 20
)

// Text returns each point's tables and verdicts for a terminal, and what is missing.
func (s *Summary) Text() string {
	var text strings.Builder
	line := func(words string) { text.WriteString(typeset.Printable(words) + "\n") }
	diagnostics, tables := false, false
	for _, p := range s.Points {
		if len(p.Verdicts) == 0 {
			continue
		}
		if p.Label != "" {
			line("== " + p.Heading())
		}
		for _, t := range p.Tables {
			if t.Brief && len(s.Points) <= maxTabulated {
				line(t.Caption)
				text.WriteString(strings.ReplaceAll(t.Text(), oneSeedMark, " ") + "\n")
				tables, diagnostics = true, diagnostics || strings.Contains(t.Text(), diagnosticMark)
			}
		}
		for _, v := range p.Verdicts {
			line("Verdict: " + join(": ", v.Task, v.Text))
		}
		for _, a := range p.Advice {
			line("Ship: " + join(": ", a.Task, a.Text))
		}
		for _, note := range p.Notes {
			line("Note: " + note)
		}
		text.WriteString("\n")
	}
	if s.Tally != "" {
		line(s.Tally)
	}
	for _, correction := range s.Corrections {
		line(correction)
	}
	if tables {
		line("* a lead beyond chance; ± is the standard deviation over seeds, and a figure without it is from one seed")
	}
	if diagnostics {
		line("† a diagnostic: it looks at the label or at the later stage, so it cannot be deployed and never wins")
	}
	for _, note := range s.Notes {
		line("Note: " + note)
	}
	if len(s.Missing) > 0 {
		line("These results are incomplete. Missing:")
	}
	for i, missing := range s.Missing {
		if i == maxMissing {
			line(fmt.Sprintf("  and %d more, which report.html lists", len(s.Missing)-i))
			break
		}
		line("  " + missing)
	}
	return text.String()
}
