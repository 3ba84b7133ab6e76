package imported

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset/join"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

func near(got, want []float64) bool {
	return slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-9 })
}

func TestOnlyPredictionsAreTakenForThem(t *testing.T) {
	three, two := []float64{0.5, 0.25, 0.25, 0.125, 0.125, 0.75}, []float64{0.75, 0.25, 0.125, 0.875}
	logit := func(p float64) string { return fmt.Sprint(math.Log(p)) }
	for name, c := range map[string]struct {
		content string
		want    []float64
	}{
		"a family that sums to 1":  {"reject_score,human,class_prob_0,class_prob_1,class_prob_2\n-0.6,2,0.5,0.25,0.25\n0.1,0,0.125,0.125,0.75\n", three},
		"neighbours that sum to 1": {"u,v,w,x,z\n0.3,0.5,0.25,0.25,0.2\n0.9,0.125,0.125,0.75,0.01\n", three},
		"a tiny price":             {"ant,cost,cat,dog\n0.5,0.0001,0.25,0.25\n0.125,0.0002,0.125,0.75\n", three},
		"one-hot truth":            {"is_ant,is_cat,is_dog,p_ant,p_cat,p_dog\n1,0,0,0.5,0.25,0.25\n0,0,1,0.125,0.125,0.75\n", three},
		"logits and probabilities": {"logit_0,logit_1,logit_2,p0,p1,p2\n4,1.5,2,0.5,0.25,0.25\n-1,3,2,0.125,0.125,0.75\n", three},
		"logits beside a number": {fmt.Sprintf("age,logit_0,logit_1,logit_2\n31.5,%s,%s,%[2]s\n2,%s,%[3]s,%s\n",
			logit(0.5), logit(0.25), logit(0.125), logit(0.75)), three},
		"logits by their classes": {fmt.Sprintf("age,cat,ant\n31.5,%s,%s\n2,%s,%s\n", logit(0.25), logit(0.75), logit(0.875), logit(0.125)), two},
		"a list":                  {`{"id": 7, "probs": [0.5, 0.25, 0.25]}` + "\n" + `{"id": 9, "probs": [0.125, 0.125, 0.75]}` + "\n", three},
		"one other spelling":      {"hound,ant,cat\n0.25,0.5,0.25\n0.75,0.125,0.125\n", three},
		"R's table":               {"\"ant\" \"cat\" \"dog\"\n\"1\" 0.5 0.25 0.25\n\"2\" 0.125 0.125 0.75\n", three},
		"the first class":         {"P(ant)\n0.75\n0.125\n", two},
		"the first class's place": {"prob_0\n0.75\n0.125\n", two},
		"the first class's logit": {fmt.Sprintf("ant_logit\n%s\n%s\n", logit(3), logit(1.0/7)), two},
		"the second class":        {"p_cat,tokens\n0.25,17\n0.875,4\n", two},
		"not the first class":     {"not_ant\n0.25\n0.875\n", two},
		"a network's only output": {fmt.Sprintf("logit_0\n%s\n%s\n", logit(1.0/3), logit(7)), two},
		"the truth and a score":   {"label,score\nant,0.25\ncat,0.875\n", two},
		"an answer and a score":   {"prediction,probability\nant,0.25\ncat,0.875\n", two},
		"a label and its score":   {"label,score\nLABEL_0,0.75\nLABEL_1,0.875\n", two},
		"a confidence in percent": {"answer,confidence\nant,75\ncat,87.5\n", two},
		"a confidence of three":   {"text,label,score\nhello,ant,0.4\nbye,dog,0.9\n", []float64{0.4, 0, 0, 0, 0, 0.9}},
		"answers beside text":     {"text,label\nhello,ant\nbye,dog\n", []float64{1, 0, 0, 0, 0, 1}},
		"an empty line":           {"answer\n\ncat\n", []float64{0, 0, 0, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			classes := []string{"ant", "cat", "dog"}[:len(c.want)/2]
			if _, got, err := read(t, write(t, "a.csv", []byte(c.content)), expect(2, classes...)); err != nil || !near(got, c.want) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

func TestCodesKeepTheirSpelling(t *testing.T) {
	for _, content := range []string{"answer\n2.10\n2.1\n", "2.10,2.1\n1.0,0.0\n0.0,1.0\n", "p_2.10,p_2.1\n1,0\n0,1\n"} {
		if _, got, err := read(t, write(t, "a.csv", []byte(content)), expect(2, "2.1", "2.10")); err != nil || !near(got, []float64{0, 1, 1, 0}) {
			t.Errorf("%q gave %v, %v", content, got, err)
		}
	}
	if _, got, err := read(t, write(t, "a.csv", []byte("answer\n007\n7\n")), expect(2, "7", "007")); err != nil || !near(got, []float64{0, 1, 1, 0}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func idsOf(t *testing.T, text string) join.IDs {
	labels, err := table.Read("labels.csv", strings.NewReader(text), table.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return join.Of(labels)
}

func TestWhatAFileDoesNotProveIsRefused(t *testing.T) {
	want := expect(2, "no", "yes")
	want.IDs, want.Labels = idsOf(t, "id,label\na,no\nb,no\n"), []int32{0, 0}
	for content, says := range map[string]string{
		"id,p\nb,0.1\n":                                      `lacks IDs that labels.csv has: "a"`,
		"id,p\nb,0.1\na,0.2\nc,0.3\n":                        `extra IDs that labels.csv lacks: "c"`,
		"id,p\nb,0.1\nb,0.2\n":                               `line 3: the ID "b" is repeated from line 2`,
		"a_p0,a_p1,b_p0,b_p1\n.2,.8,.4,.6\n.9,.1,.5,.5\n":    "two sets of predictions",
		"label,score\nyes,0.2\nno,0.9\n":                     "--as confidences or --as probabilities",
		"prediction,confidence\nyes,-3.5\nno,-0.1\n":         "not the probability of the answer",
		"prediction,confidence,text\nyes,,hello\nno,0.9,a\n": "line 2: a prediction is NaN or missing",
	} {
		if _, _, err := read(t, write(t, "a.csv", []byte(content)), want); !fault.IsInput(err) || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gave %v, want an error that says %q", content, err, says)
		}
	}
}

// rowsOf writes a line for each of 120 rows, whose labels go round so many classes.
func rowsOf(header string, classes int, line func(row, label int) string) (string, []int32) {
	lines, labels := []string{header}, make([]int32, 120)
	for row := range labels {
		labels[row] = int32(row % classes)
		lines = append(lines, line(row, row%classes))
	}
	return strings.Join(lines, "\n"), labels
}

func TestTheLastCheck(t *testing.T) {
	peak := func(class int, high, low string) string {
		cells := []string{low, low, low}
		cells[class%3] = high
		return strings.Join(cells, ",")
	}

	for name, c := range map[string]struct {
		header  string
		classes int
		line    func(row, label int) string
		says    string
		refused bool
	}{
		"right":             {"", 3, func(_, y int) string { return peak(y, "0.8", "0.1") }, "", false},
		"rotated":           {"", 3, func(_, y int) string { return peak(y+1, "0.8", "0.1") }, "in the order c,a,b", true},
		"misnamed":          {"b,a,c", 3, func(_, y int) string { return peak(y, "0.8", "0.1") }, "The file names them otherwise", true},
		"distances":         {"", 3, func(_, y int) string { return peak(y, "1.5", "7.5") }, "opposite sign", true},
		"rotated distances": {"", 3, func(_, y int) string { return peak(y+1, "1.5", "7.5") }, "opposite sign, and with its classes in the order c,a,b", true},
		"flipped":           {"score", 2, func(_, y int) string { return fmt.Sprint(0.9 - 0.8*float64(y)) }, "as a score for class a", true},
		"coded":             {"answer", 3, func(_, y int) string { return fmt.Sprint(2 - y) }, "in the order c,b,a", true},
		"constant":          {"", 3, func(int, int) string { return peak(1, "0.8", "0.1") }, "chance alone would give 33.3%", false},
		"unsorted": {"file,a,b,c", 3, func(row, _ int) string {
			return fmt.Sprintf("%d.png,%s", row%40*3+row/40, peak(row/40, "0.8", "0.1"))
		}, "in the order of its IDs", true},
		"own labels": {"y_true,a,b,c", 3, func(row, _ int) string {
			return fmt.Sprintf("%d,%s", row/40, peak(row/40, "0.8", "0.1"))
		}, `by its own column "y_true"`, true},
	} {
		t.Run(name, func(t *testing.T) {
			want := expect(120, []string{"a", "b", "c"}[:c.classes]...)
			var text string
			text, want.Labels = rowsOf(c.header, c.classes, c.line)
			path := write(t, "a.csv", []byte(text))
			if _, _, err := read(t, path, want); fault.IsInput(err) != c.refused || c.refused && !strings.Contains(err.Error(), c.says) {
				t.Errorf("got %v, want %q", err, c.says)
			}
			want.Declared = true
			p, _, err := read(t, path, want)
			if err != nil {
				t.Fatal(err)
			}
			if warned := strings.Join(p.Warnings, "\n"); (warned == "") != (c.says == "") || !strings.Contains(warned, c.says) {
				t.Errorf("with the classes declared, the warnings are %q", warned)
			}
		})
	}
}

func TestTheUserMayGiveAFilesOrder(t *testing.T) {
	want := expect(1, "a", "b", "c")
	want.Order = []string{"c", "a", "b"}
	for content, probabilities := range map[string][]float64{
		"0.5,0.3,0.2\n": {0.3, 0.2, 0.5}, "a,b,c\n0.5,0.3,0.2\n": {0.5, 0.3, 0.2}, "answer\n0\n": {0, 0, 1},
	} {
		if _, got, err := read(t, write(t, "a.csv", []byte(content)), want); err != nil || !near(got, probabilities) {
			t.Errorf("%q gave %v, %v", content, got, err)
		}
	}
}

func TestTheTruthDoesNotPassForAPerfectModel(t *testing.T) {
	for header, wrong := range map[string]string{"label,species_id": "1", "label,margin": "0.7", "label,output": "b", "label,model": "other"} {
		want := expect(120, "a", "b")
		var text string
		text, want.Labels = rowsOf(header, 2, func(row, y int) string {
			right := map[string][]string{"1": {"0", "1"}, "0.7": {"-2.5", "2.5"}, "b": {"a", "b"}, "other": {"one", "other"}}[wrong]
			return fmt.Sprintf("%d,%s", y, map[bool]string{true: wrong, false: right[y]}[row == 0])
		})
		_, got, err := read(t, write(t, "a.csv", []byte(text)), want)
		if (err != nil) != (wrong == "other") || err == nil && !(got[1] > got[0]) {
			t.Errorf("%s: the first answer is not the wrong one (%v)", header, err)
		}
	}
}
