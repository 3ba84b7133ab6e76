package expert

import (
	"math"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/pipeline/yamltree"
)

const rows, classes = 40_000, 4

// Row i has class i%4 and group i/4%2, and one vote for its class against three for the next.
func sample() *dataset.Data {
	d := &dataset.Data{Seed: 3, Info: dataset.Info{
		Classes: []string{"a", "b", "c", "d"}, Tasks: []string{""},
		Sides: dataset.Sides{Groups: []string{"east", "west"}, HasVotes: true},
	}}
	for i := range int32(rows) {
		votes := make([]float32, classes)
		votes[i%classes], votes[(i+1)%classes] = 1, 3
		s := &d.Train
		s.Rows, s.Labels, s.Groups, s.Votes = append(s.Rows, i), append(s.Labels, i%classes), append(s.Groups, i/classes%2), append(s.Votes, votes...)
	}
	d.Train.Truth = d.Train.Labels
	d.Test = d.Train
	return d
}

func resolve(text string, info dataset.Info) (Spec, error) {
	root, err := yamltree.Parse([]byte(text), yamltree.Position{Source: "expert"})
	var s Settings
	if err == nil {
		err = root.Decode(&s)
	}
	if err != nil {
		return Spec{}, err
	}
	return s.Resolve(info)
}

func TestAccuracyByClassAndGroup(t *testing.T) {
	d := sample()
	for text, want := range map[string]func(class, group int) float64{
		// Exactly two classes, not three.
		"{kind: classes, first: 2}":                        func(c, _ int) float64 { return []float64{1, 1, 0.25, 0.25}[c] },
		"{kind: classes, classes: [d], accuracy: 0.6}":     func(c, _ int) float64 { return []float64{0.25, 0.25, 0.25, 0.6}[c] },
		"{kind: groups, accuracy: {West: 0.9, east: 0.0}}": func(_, g int) float64 { return []float64{0, 0.9}[g] },
		"{kind: votes}": func(_, _ int) float64 { return 0.25 },
	} {
		spec, err := resolve(text, d.Info)
		if err != nil {
			t.Fatal(err)
		}
		answers := spec.Answer(d, &d.Train)
		known := spec.Skill(d, answers).Accuracy(&d.Train)
		const cells = 2 * classes
		for cell := range cells {
			right := 0.0
			for i := cell; i < rows; i += cells {
				if answers[i] == d.Train.Labels[i] {
					right++
				}
			}
			p := want(cell%classes, cell/classes)
			tolerance := 4 * math.Sqrt(p*(1-p)*cells/rows)
			if got := right * cells / rows; !(math.Abs(got-p) <= tolerance && math.Abs(known[cell]-p) <= tolerance) {
				t.Errorf("%s, cell %d: accuracy %.3f, told as %.3f, want %.3f", text, cell, got, known[cell], p)
			}
		}
	}
}

func TestDomain(t *testing.T) {
	d := sample()
	for text, want := range map[string][]int32{
		"{kind: classes, first: 1, accuracy: 0}":           {1, 0, 0, 0, 1, 0, 0, 0},
		"{kind: groups, accuracy: {west: 0.9, east: 0.7}}": {0, 0, 0, 0, 1, 1, 1, 1},
		"{kind: model, model: m, group: east}":             {1, 1, 1, 1, 0, 0, 0, 0},
	} {
		spec, err := resolve(text, d.Info)
		if err != nil {
			t.Fatal(err)
		}
		if got := spec.Skill(d, d.Train.Labels).Domain(&d.Train)[:8]; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestRedrawChangesTheTestRowsAlone(t *testing.T) {
	d := sample()
	first, second := Spec{Type: Votes}, Spec{Type: Votes, Redraw: 1}
	if !slices.Equal(first.Answer(d, &d.Train), second.Answer(d, &d.Train)) || slices.Equal(first.Answer(d, &d.Test), second.Answer(d, &d.Test)) {
		t.Error("a redraw must keep the training answers and change the test answers")
	}
}

func TestWithholdKeepsNestedShares(t *testing.T) {
	d := sample()
	few, many := slices.Clone(d.Train.Labels), slices.Clone(d.Train.Labels)
	Spec{Answered: new(0.2)}.Withhold(d, few)
	Spec{Answered: new(0.7)}.Withhold(d, many)
	kept := 0.0
	for i, answer := range few {
		if answer != dataset.Missing {
			kept++
			if many[i] != answer {
				t.Fatalf("row %d is answered at 0.2 and not at 0.7", i)
			}
		}
	}
	if !(math.Abs(kept/rows-0.2) < 0.01) {
		t.Errorf("kept %.3f of the answers, want 0.2", kept/rows)
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"{first: 2}":                              "needs a kind",
		"{kind: votes, first: 2}":                 "first: applies to an expert of kind classes",
		"{kind: classes, first: 5}":               "the data has 4 classes",
		"{kind: classes, first: 1, accuracy: 94}": "from 0 to 1, not 94",
		"{kind: groups, accuracy: 0.9}":           "a number for each group",
		"{kind: groups, accuracy: {east: 1}}":     `no number for the group "west"`,
		"{kind: groups, accuracy: {wets: 1}}":     `did you mean "west"`,
		"{kind: answers}":                         "the data has no answers",
		"{kind: model}":                           "name the model",
	} {
		if _, err := resolve(text, sample().Info); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
