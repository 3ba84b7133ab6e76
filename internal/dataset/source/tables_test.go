package source

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/dataset/datatest"
	"handoff/internal/dataset/preprocess"
	"handoff/internal/format/npy"
)

const (
	trainTable = "age,city,label,doctor,sex\n10,Oslo,well,well,f\n20,Rome,sick,,m\n30,Oslo,well,sick,f\n,Rome,sick,NA,\n"
	testTable  = "age,city,label,doctor,sex\n1000,Lima,sick,sick,m\n,Oslo,well,well,f\n"
	tableRoles = "answers: doctor, group: sex, holdout: 0"
)

func TestFeaturesAreFittedOnTrainingRowsOnly(t *testing.T) {
	d := load(t, open(t, "source: csv, path: %q, test_path: %q, %s", write(t, "a.csv", trainTable), write(t, "b.csv", testTable), tableRoles), 0)
	std := math.Sqrt(200.0 / 3)
	want := []float32{float32(-10 / std), 1, 0, 0, 0, 1, float32(980 / std), 0, 0, 0, 1, 0}
	if got := d.examples(t, []int32{0, 3, 4, 5}).Features; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	got := fmt.Sprint(d.Info.Classes, d.Train.Labels, d.Train.Answers, d.Test.Answers, d.Info.Groups, d.Train.Groups)
	if want := "[sick well] [1 0 1 0] [1 -1 0 -1] [0 1] [f m] [0 1 0 -1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUntidyTableHasTheKeysOfACleanOne(t *testing.T) {
	untidy := "\ufeffPatients\r\n\r\nLABEL; Age ;City;Doctor;Sex\r\nwell;10,0;oslo;Well ;f\r\n;;;;\r\nsick;20;ROME;;m\r\nwell;30;Oslo;sick;f\r\n sick;;Rome;-1;\r\n"
	clean := open(t, "source: csv, path: %q, %s", write(t, "a.csv", trainTable), tableRoles)
	got := open(t, "source: csv, path: %q, %s", write(t, "b.csv", untidy), tableRoles)
	if need := dataset.Examples | dataset.Columns; keys(got, 0, need) != keys(clean, 0, need) {
		t.Error("the keys differ")
	}
}

func TestNoisyLabelColumn(t *testing.T) {
	train, test := write(t, "a.csv", trainTable), write(t, "b.csv", "age,city,label,sex\n1,Oslo,sick,f\n")
	d := load(t, open(t, "source: csv, path: %q, test_path: %q, noisy_label: doctor, holdout: 0", train, test), 0)
	if got, want := fmt.Sprint(d.Train.Labels, d.Train.Truth), "[1 0 0 0] [1 0 1 0]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBadTables(t *testing.T) {
	for _, c := range [][3]string{
		{strings.Replace(trainTable, "20", "2O", 1), "", `line 3, column "age": "2O" is not a number`},
		{strings.Replace(trainTable, "Rome,sick", "Rome,", 1), "", `line 3, column "label": the label is missing`},
		{strings.Replace(trainTable, "NA", "dead", 1), "answers: doctor", `line 5, column "doctor": unknown label: "dead"`},
		{trainTable, "label: lable", `did you mean "label"`},
		{trainTable, "features: [age, label]", `"label" is the label`},
		{trainTable, "split_by: sex", "line 5, column \"sex\": the value to split by is missing"},
		{trainTable, "votes: [age]", "votes in 1 columns"},
		{"x,label\n1,0\n2,0.5\n", "", "0.5 is not a whole number"},
		{"x,label\n1,0\n2,1\n3,l\n", "", "line 4, column \"label\": the label l is not a whole number"},
	} {
		refuses(t, c[2], "source: csv, path: %q, %s", write(t, "a.csv", c[0]), c[1])
	}
}

func TestTextAndWordVectors(t *testing.T) {
	train := write(t, "train.csv", "text,label\n\"b a, b\",0\nB a c,1\n")
	test := write(t, "test.csv", "text,label\nz z z z a b a,0\n")
	glove := write(t, "glove.txt", "z 1 2\na 3 4\n. . . 7 8\nunused 5 6\n")
	d := load(t, open(t, "source: csv, path: %q, test_path: %q, text: text, holdout: 0, vocabulary: 2, max_tokens: 6, glove: %q", train, test, glove), 0)
	if got, want := d.examples(t, []int32{0, 2}).Tokens, []int32{2, 3, 1, 2, 0, 0, 1, 1, 1, 1, 3, 2}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	embedding := slices.Repeat([]float32{9}, d.Info.Input.Vocabulary*d.Info.Input.VectorWidth)
	if n := must(preprocess.ApplyVectors(t.Context(), d.env, embedding))(t); n != 1 || !slices.Equal(embedding, []float32{9, 9, 9, 9, 9, 9, 3, 4}) {
		t.Errorf("%d vectors give %v", n, embedding)
	}
	refuses(t, "line 2: expected a word and 2", "source: csv, path: %q, text: text, glove: %q", train, write(t, "g.txt", "a 1 2\nb 1"))
}

func TestHateSpeechLayout(t *testing.T) {
	d := load(t, open(t, "source: csv, path: %q, text: tweet, label: class, classes: [hate, offensive, neither], group: dialect,"+
		"votes: [hate_speech, offensive_language, neither], holdout: 0.1, test_size: 0.3", datatest.HateSpeech(t, 100)), 0)
	if d.Train.Len() != 60 || d.Holdout.Len() != 10 || d.Test.Len() != 30 || !slices.Equal(d.Info.Groups, []string{"aae", "other"}) {
		t.Fatalf("got %+v", d.Data)
	}
	for i, row := range d.Test.Rows {
		if d.Test.Labels[i] != row%3 || d.Test.Votes[3*i+int(row%3)] < 2 {
			t.Errorf("row %d has label %d and votes %v", row, d.Test.Labels[i], d.Test.Votes[3*i:][:3])
		}
	}
}

func array[T npy.Element](t *testing.T, values ...T) string {
	return write(t, "a.npy", npy.Encode([]int{len(values)}, values))
}

func TestSideFiles(t *testing.T) {
	const glyphs = "source: glyphs, glyphs: {train: 4, test: 2, classes: 3}, holdout: 0"
	plain := open(t, glyphs)
	for file, want := range map[string]string{
		array[int64](t, 2, -1):                      "[-1 -1 -1 -1] [2 -1]",
		array(t, 1, 2, math.NaN(), 0):               "[1 2 -1 0] [-1 -1]",
		write(t, "a.csv", "who\n0\n1\n2\nNA\n1\n0"): "[0 1 2 -1] [1 0]",
	} {
		src := open(t, "%s, answers_file: %q", glyphs, file)
		if d := load(t, src, 0); fmt.Sprint(d.Train.Answers, d.Test.Answers) != want || !d.Info.HasAnswers {
			t.Errorf("got %v %v, want %s", d.Train.Answers, d.Test.Answers, want)
		}
		if keys(src, 0, dataset.Examples) != keys(plain, 0, dataset.Examples) || keys(src, 0, dataset.Columns) == keys(plain, 0, dataset.Columns) {
			t.Error("answers must change the keys of the jobs that read them, and no others")
		}
	}
	d := load(t, open(t, "%s, noisy_labels: %q, group_file: %q, votes_file: %q", glyphs, array[uint8](t, 2, 2, 2, 2),
		write(t, "g.csv", "site\nb\na\n"), write(t, "v.csv", "n2,n1,n0\n1,2,3\n4,5,\n")), 0)
	if got, want := fmt.Sprint(d.Train.Labels, d.Train.Truth, d.Test.Labels, d.Test.Groups, d.Test.Votes), "[2 2 2 2] [0 1 2 0] [0 1] [1 0] [3 2 1 0 5 4]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	refuses(t, "wrong length: it has 3 rows, and the data has 6", "%s, answers_file: %q", glyphs, array[int64](t, 0, 1, 2))
	refuses(t, "row 1: label out of range", "%s, answers_file: %q", glyphs, array[int64](t, 0, 7))
	refuses(t, "look 1-based", "%s, answers_file: %q", glyphs, array[int64](t, 1, 3))
	refuses(t, "no label for any", "%s, noisy_labels: %q", glyphs, array[int64](t, 0, 1))
	refuses(t, "(rows, 3 classes)", "%s, votes_file: %q", glyphs, datatest.Votes(t, 2, 10))
	refuses(t, "not for the train file", "%s, file_rows: train, answers_file: %q", glyphs, array[int64](t, 0, 1))
	refuses(t, `no column "second"`, "%s, answers: second, answers_file: %q", glyphs, array[int64](t, 0, 1))
	refuses(t, "which have no noisy labels", "%s, corrupt: test, noisy_labels: %q", glyphs, array[uint8](t, 2, 2, 2, 2))
	refuses(t, "data.file_rows", "source: glyphs, glyphs: {train: 20, test: 20}, votes_file: %q", datatest.Votes(t, 20, 10))
}

func TestHalfOfTheVotedRowsTrainTheDeferral(t *testing.T) {
	d := load(t, open(t, "source: cifar10, path: %q, votes_file: %q, borrow_test: 0.5, holdout_from: test, holdout: 5",
		datatest.CIFAR10(t, 50, 40), datatest.Votes(t, 40, 10)), 0)
	voted := func(s dataset.Split) int {
		return s.Filter(func(i int) bool { return s.Votes[10*i+int(s.Labels[i])] == 45 }).Len()
	}
	if got := []int{d.Train.Len(), voted(d.Train), voted(d.Holdout), voted(d.Test)}; !slices.Equal(got, []int{65, 15, 5, 20}) {
		t.Errorf("got %v", got)
	}
}

func TestColumnSettingsThatWouldBeIgnored(t *testing.T) {
	refuses(t, "required by skip_unreadable", "source: csv, path: a.csv, skip_unreadable: true")
	refuses(t, "names too", "source: csv, path: a.csv, features: [x, y], ignore: Y")
}

func TestLabelsAlone(t *testing.T) {
	for _, file := range []string{
		array[uint8](t, 0, 3, 1, 1),
		write(t, "hot.npy", npy.Encode([]int{4, 4}, []float32{1, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 0})),
		write(t, "savetxt.csv", "0.000e+00\n3.000e+00\n1.000e+00\n1.000e+00\n"),
		write(t, "pandas.csv", ",y\n0,0\n1,3\n2,1\n3,1\n"),
		write(t, "wide.csv", "id;Label\na;0\nb;3\nc;1\nd;1\n"),
	} {
		src := open(t, "source: labels, path: %q, holdout: 0", file)
		if d := load(t, src, 0); len(d.Info.Classes) != 4 || !slices.Equal(d.Test.Labels, []int32{0, 3, 1, 1}) || d.Info.Input.Kind != dataset.None {
			t.Errorf("%s: got %+v", file, d.Data)
		}
	}
	words := open(t, "source: labels, path: %q, holdout: 0", write(t, "w.csv", "dog\ncat\nDog\ncta\ncat\n"))
	if d := load(t, words, 0); !slices.Equal(d.Test.Labels, []int32{2, 0, 2, 1, 0}) || !strings.Contains(fmt.Sprint(words.Warnings), `"cta"`) {
		t.Errorf("got %v, with warnings %v", d.Test.Labels, words.Warnings)
	}
	refuses(t, "look 1-based", "source: labels, path: %q", array[int64](t, 1, 2, 3))
	refuses(t, "look 1-based", "source: labels, classes: 3, path: %q", array[int64](t, 1, 2, 3))
	refuses(t, "row 1: the label NaN", "source: labels, path: %q", array(t, 0, math.NaN(), 1))
	refuses(t, "line 2", "source: labels, classes: 2, path: %q", write(t, "none.csv", "label\nNA\nNA\n"))
	refuses(t, "the noise is for training rows", "source: labels, label_noise: {first: 1}, path: %q", array[int64](t, 0, 1, 2))
	refuses(t, "thins the training rows", "source: labels, long_tail: {first: 1}, corrupt: test, path: %q", array[int64](t, 0, 1, 2))
	refuses(t, "not one-hot", "source: labels, path: %q", write(t, "p.npy", npy.Encode([]int{1, 2}, []float32{0.3, 0.7})))
}

func TestTheTestFileIsFoundInAnyLetterCase(t *testing.T) {
	dir := filepath.Dir(write(t, "train.csv", trainTable))
	datatest.Write(t, filepath.Join(dir, "Test.CSV"), []byte(testTable))
	if info := open(t, "source: csv, path: %q, %s", dir, tableRoles).Info; info.TrainRows != 4 || info.TestRows != 2 {
		t.Errorf("got %d training rows and %d test rows, want 4 and 2", info.TrainRows, info.TestRows)
	}
}

func TestWhatMayBeMisreadGetsAWarning(t *testing.T) {
	src := open(t, "source: csv, path: %q, holdout: 0", write(t, "a.csv", "x,label\n"+strings.Repeat("1,yes\n2,None\n3,NA\n", 4)))
	if len(src.Warnings) != 1 || !strings.Contains(src.Warnings[0], `the label "NA" is taken for a class`) {
		t.Errorf("the warnings are %q", src.Warnings)
	}
	team := Files{Source: "labels", Path: write(t, "b.csv", "label,ann,bo\n"+strings.Repeat("0,0,1\n1,1,0\n", 30))}
	team.Recorded = []Recorded{{Name: "ann", Columns: []string{"ann"}}, {Name: "bo", Columns: []string{"bo"}}}
	src = must(NewOpener(options(t)).Open(t.Context(), Settings{Files: team}))(t)
	if len(src.Warnings) != 1 || !strings.Contains(src.Warnings[0], "bo's answers are right on 0.0% of their rows, and would be on 100.0%") {
		t.Errorf("the warnings are %q", src.Warnings)
	}
}
