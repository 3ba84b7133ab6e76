package jobs_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"handoff/internal/dataset/datatest"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/pipeline/config"
)

// sample is labels and two models' probabilities, which a test saves in some form.
type sample struct {
	*rand.Rand
	t       *testing.T
	dir     string
	classes []string
	labels  []int
	models  [2][][]float64
	hasIDs  bool // the labels do
	// proven says that every file tells all that is needed to read it, so that none may be refused.
	proven bool
	forms  []string
}

func newSample(t *testing.T, seed uint64) *sample {
	s := &sample{Rand: rand.New(rand.NewPCG(seed, 14)), t: t, dir: t.TempDir(), proven: true}
	s.classes = pick(s, []string{"0", "1", "2", "3"}, []string{"ant", "cat", "dog", "eel"}, []string{"Spam", "eggs", "ham", "None"},
		[]string{"007", "042", "100", "7"}, []string{"2.1", "2.10", "2.2", "3"})[:2+s.IntN(3)]
	for row := range 400 {
		s.labels = append(s.labels, s.IntN(len(s.classes)))
		for m := range s.models {
			p, sum := make([]float64, len(s.classes)), 0.0
			for class := range p {
				if p[class] = math.Exp(s.NormFloat64()); class == s.labels[row] {
					p[class] *= math.Exp(1.5 + float64(m))
				}
				sum += p[class]
			}
			for class := range p {
				p[class] /= sum
			}
			s.models[m] = append(s.models[m], p)
		}
	}
	return s
}

func pick[T any](s *sample, choices ...T) T { return choices[s.IntN(len(choices))] }

// form picks one of some named ways, and keeps its name for a failure's message.
func (s *sample) form(choices ...string) string {
	s.forms = append(s.forms, pick(s, choices...))
	return s.forms[len(s.forms)-1]
}

// sheet is a table whose cells are float64, []float64 or string.
type sheet struct {
	header []string
	rows   [][]any
}

func (t *sheet) add(name string, cell func(row int) any) {
	t.header = append(t.header, name)
	for row := range t.rows {
		t.rows[row] = append(t.rows[row], cell(row))
	}
}

func (s *sample) save(name string, t sheet) string {
	format := s.form("comma", "semicolon", "pandas", "R", "JSON Lines")
	var lines []string
	for row, cells := range append([][]any{nil}, t.rows...) {
		var line []string
		for column, name := range t.header {
			cell := any(name)
			if row > 0 {
				cell = cells[column]
			}
			text, _ := json.Marshal(cell)
			switch _, isNumber := cell.(float64); {
			case format == "JSON Lines":
				text = fmt.Appendf(nil, "%q: %s", name, text)
			case format == "semicolon" && isNumber:
				text = []byte(strings.Replace(string(text), ".", ",", 1))
			case text[0] == '[':
				text = fmt.Appendf(nil, "%q", text)
			}
			line = append(line, string(text))
		}
		switch {
		case format == "JSON Lines" && row > 0:
			lines = append(lines, "{"+strings.Join(line, ", ")+"}")
		case format == "R" && row > 0:
			lines = append(lines, fmt.Sprintf(`"%d" %s`, row, strings.Join(line, " ")))
		case format == "pandas":
			lines = append(lines, strings.TrimPrefix(strconv.Itoa(row-1), "-1")+","+strings.Join(line, ","))
		case format != "JSON Lines":
			lines = append(lines, strings.Join(line, map[string]string{"comma": ",", "semicolon": ";", "R": " "}[format]))
		}
	}
	datatest.Write(s.t, filepath.Join(s.dir, name+".txt"), []byte(strings.Join(lines, "\n")+"\n"))
	return name + ".txt"
}

func (s *sample) newSheet(withIDs bool) sheet {
	t := sheet{rows: make([][]any, len(s.labels))}
	if withIDs {
		t.add("id", func(row int) any { return fmt.Sprint("r", row) })
	}
	return t
}

func (s *sample) saveLabels() string {
	s.hasIDs = s.form("labels with IDs", "labels alone") == "labels with IDs"
	t := s.newSheet(s.hasIDs)
	t.add("label", func(row int) any { return s.classes[s.labels[row]] })
	return s.save("labels", t)
}

func (s *sample) saveModel(name string, p [][]float64) string {
	value := map[string]func(p float64) float64{
		"probabilities": func(p float64) float64 { return p }, "percent": func(p float64) float64 { return 100 * p },
		"logits": func(p float64) float64 { return math.Log(p) + 3 }, "losses": func(p float64) float64 { return -math.Log(p) },
	}[s.form("probabilities", "probabilities", "percent", "logits", "logits", "losses")]
	isLoss, order := value(0.1) > value(0.2), s.Perm(len(s.classes))
	if s.IntN(2) == 0 {
		slices.Sort(order)
	}
	values := func(row int) []float64 {
		var v []float64
		for _, class := range order {
			v = append(v, value(p[row][class]))
		}
		return v
	}
	rows := s.form("rows in order", "rows with IDs", "rows shuffled")
	t := s.newSheet(rows != "rows in order")
	switch layout := s.form("array", "list", "named", "prefixed", "prefixed", "answer", "one column"); {
	case layout == "array":
		var all []float64
		for row := range p {
			all = append(all, values(row)...)
		}
		datatest.Write(s.t, filepath.Join(s.dir, name+".npy"), npy.Encode([]int{len(p), len(order)}, all))
		s.proven = false
		return name + ".npy"
	case layout == "list":
		t.add("probs", func(row int) any { return values(row) })
		s.proven = false
	case layout == "answer":
		t.add(pick(s, "label", "prediction"), func(row int) any { return s.classes[slices.Index(p[row], slices.Max(p[row]))] })
		t.add(pick(s, "score", "confidence"), func(row int) any { return slices.Max(p[row]) })
	case layout == "one column" && len(order) == 2:
		column := pick(s, "p_"+s.classes[order[0]], "score")
		t.add(column, func(row int) any { return p[row][order[0]] })
		s.proven = s.proven && column != "score"
	default:
		prefix := map[bool]string{true: pick(s, "p_", "score_")}[layout != "named"]
		if s.form("bare", "other columns") != "bare" {
			t.add("y_true", func(row int) any { return s.classes[s.labels[row]] })
			t.add("tokens", func(int) any { return float64(s.IntN(50)) })
			t.add(map[bool]string{true: "difficulty", false: "latency"}[prefix != ""], func(int) any { return s.Float64() })
		}
		for column, class := range order {
			t.add(prefix+s.classes[class], func(row int) any { return values(row)[column] })
		}
		s.proven = s.proven && !isLoss && (prefix != "" || !strings.ContainsAny(s.classes[0], "0123456789"))
	}
	if rows == "rows shuffled" {
		s.Shuffle(len(t.rows), func(i, j int) { t.rows[i], t.rows[j] = t.rows[j], t.rows[i] })
		s.proven = s.proven && s.hasIDs
	}
	return s.save(name, t)
}

// figures returns each model's accuracy, and the area under the accuracy of deferring the least confident rows first.
func (s *sample) figures() map[[2]string]float64 {
	n := float64(len(s.labels))
	right := func(m, row int) float64 {
		return map[bool]float64{true: 1 / n}[s.models[m][row][s.labels[row]] == slices.Max(s.models[m][row])]
	}
	rows := s.Perm(len(s.labels))
	slices.SortFunc(rows, func(a, b int) int { return cmp.Compare(slices.Max(s.models[0][a]), slices.Max(s.models[0][b])) })
	var small, large, area float64
	for place, row := range rows {
		small, large = small+right(0, row), large+right(1, row)
		area += right(0, row) + (right(1, row)-right(0, row))*(n-float64(place)-0.5)/n
	}
	return map[[2]string]float64{{"model:small", "accuracy"}: small, {"model:large", "accuracy"}: large, {"confidence", "area"}: area}
}

func TestAnyFormGivesTheSameFiguresOrARefusal(t *testing.T) {
	const samples = 60
	refused := 0
	for seed := range uint64(samples) {
		s := newSample(t, seed)
		text := fmt.Sprintf(`
data: {source: labels, path: %s, holdout: 0}
models: {small: {predictions: %s}, large: {predictions: %s}}
cascade: {models: [small, large], rules: [confidence]}`, s.saveLabels(), s.saveModel("small", s.models[0]), s.saveModel("large", s.models[1]))
		plan, err := planImports(t, s.dir, text, false)
		if err != nil {
			if refused++; s.proven || !fault.IsInput(err) {
				t.Errorf("seed %d, %q as %q: %v", seed, s.classes, s.forms, err)
			}
			continue
		}
		o := runConfig(t, config.Source{Name: "sweep.yaml", Dir: s.dir, Text: []byte(text)})
		for figure, want := range s.figures() {
			if got := o.mean(figure[0], figure[1]); !(math.Abs(got-want) < 1e-6) {
				t.Errorf("seed %d, %q as %q: %v is %v, want %v\n%q %q", seed, s.classes, s.forms, figure, got, want, plan.Notes, plan.Warnings)
				break
			}
		}
	}
	t.Logf("%d of %d were refused", refused, samples)
}
