package imported

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job/jobtest"
)

func write(t testing.TB, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// rawArray writes a .npy file as NumPy would, from values that are already in their memory order.
func rawArray(descr string, fortran bool, shape string, order binary.ByteOrder, values any) []byte {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n", descr, map[bool]string{true: "True", false: "False"}[fortran], shape)
	out := binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header)))
	out, _ = binary.Append(append(out, header...), order, values)
	return out
}

func archive(arrays map[string][]byte) []byte {
	var out bytes.Buffer
	z := zip.NewWriter(&out)
	for name, array := range arrays {
		w, _ := z.Create(name + ".npy")
		_, _ = w.Write(array)
	}
	_ = z.Close()
	return out.Bytes()
}

func expect(rows int, classes ...string) Expected {
	return Expected{Classes: classes, Tasks: 1, Rows: rows, RowsOf: "labels"}
}

func read(t testing.TB, name string, want Expected) (*Predictions, []float64, error) {
	t.Helper()
	file, err := Open(t.Context(), name, 0)
	if err != nil {
		return nil, nil, err
	}
	p, err := file.Check(t.Context(), want)
	if err != nil {
		return nil, nil, err
	}
	var all []float64
	err = p.Scan(t.Context(), func(row []float64) error {
		all = append(all, row...)
		return nil
	})
	return p, all, err
}

func TestEverySpellingGivesTheSameProbabilities(t *testing.T) {
	want := []float64{0.5, 0.25, 0.25, 0.125, 0.125, 0.75}
	logs := make([]float64, len(want))
	for i, p := range want {
		logs[i] = math.Log(p) + 700 // beyond what exp can take without the usual shift
	}
	double := npy.Encode([]int{2, 3}, want)
	for name, c := range map[string]struct {
		content []byte
		kind    Kind
	}{
		"double.npy":     {double, Probabilities},
		"big-endian.npy": {rawArray(">f4", false, "(2, 3)", binary.BigEndian, []float32{0.5, 0.25, 0.25, 0.125, 0.125, 0.75}), Probabilities},
		"fortran.npy":    {rawArray("<f8", true, "(2, 3)", binary.LittleEndian, []float64{0.5, 0.125, 0.25, 0.125, 0.25, 0.75}), Probabilities},
		"half.npy":       {rawArray("<f2", false, "(2, 3)", binary.LittleEndian, []uint16{0x3800, 0x3400, 0x3400, 0x3000, 0x3000, 0x3a00}), Probabilities},
		"one-task.npy":   {npy.Encode([]int{2, 1, 3}, want), Probabilities},
		"logits.npy":     {npy.Encode([]int{2, 3}, logs), Logits},
		"only.npz":       {archive(map[string][]byte{"arr_0": double}), Probabilities},
		"named.npz":      {archive(map[string][]byte{"labels": npy.Encode([]int{2}, []int32{0, 2}), "probs": double}), Probabilities},
		"bare.csv":       {[]byte("0.5,0.25,0.25\n0.125,0.125,0.75\n"), Probabilities},
		"pandas.csv":     {[]byte(",0,1,2\n0,0.5,0.25,0.25\n1,0.125,0.125,0.75\n"), Probabilities},
		"excel.csv":      {[]byte("\ufeffp0;p1;p2\r\n0,5;0,25;0,25\r\n0,125;0,125;0,75\r\n"), Probabilities},
		"savetxt.txt":    {[]byte("5.0e-01 2.5e-01 2.5e-01\n1.25e-01 1.25e-01 7.5e-01\n"), Probabilities},
		"percent.csv":    {[]byte("50,25,25\n12.5,12.5,75\n"), Percentages},
		"by-name.csv":    {[]byte("id,photo,p_Dog,p_ant,p_cat,label\n7,a.png,0.25,0.5,0.25,0\n9,b.png,0.75,0.125,0.125,2\n"), Probabilities},
	} {
		t.Run(name, func(t *testing.T) {
			p, got, err := read(t, write(t, name, c.content), expect(2, "ant", "cat", "dog"))
			if err != nil {
				t.Fatal(err)
			}
			if p.Kind != c.kind || !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-12 }) {
				t.Errorf("read as %s: %v", p.Kind, got)
			}
		})
	}
}

func TestOneValueInARow(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		as      Kind
		want    []float64
	}{
		"probability of the second class": {"0.25\n1\n", "", []float64{0.75, 0.25, 0, 1}},
		"logit of the second class":       {fmt.Sprint("0\n", -math.Log(3)), "", []float64{0.5, 0.5, 0.75, 0.25}},
		"logits that are declared":        {"0\n0\n", Logits, []float64{0.5, 0.5, 0.5, 0.5}},
		"answers":                         {"0\n1\n", "", []float64{1, 0, 0, 1}},
		"answers below a pandas header":   {"0\n1\n0\n", "", []float64{0, 1, 1, 0}},
		"answers from savetxt":            {"1.000000000000000000e+00\n-1.000000000000000000e+00\n", "", []float64{0, 1, 0, 0}},
		"names with no header":            {"Yes\nno\n", "", []float64{0, 1, 1, 0}},
		"names with a header":             {"answer\nYes\nno\n", "", []float64{0, 1, 1, 0}},
		"answers among other columns":     {"note,Prediction,confidence\nx,yes,0.7\ny,no,0.9\n", Answers, []float64{0, 1, 1, 0}},
		"answers with their confidence":   {"note,Prediction,confidence\nx,yes,0.7\ny,no,0.9\n", "", []float64{0.3, 0.7, 0.9, 0.1}},
		"a pandas header on two classes":  {"0,1\n0.0,1.0\n0.5,0.5\n", "", []float64{0, 1, 0.5, 0.5}},
		"a first row like that header":    {"0,1\n0.5,0.5\n", "", []float64{0, 1, 0.5, 0.5}},
	} {
		t.Run(name, func(t *testing.T) {
			want := expect(2, "no", "yes")
			want.As = c.as
			_, got, err := read(t, write(t, "a.csv", []byte(c.content)), want)
			if err != nil || !slices.EqualFunc(got, c.want, func(a, b float64) bool { return math.Abs(a-b) < 1e-12 }) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

func TestBadFilesAreRefusedByNameAndCause(t *testing.T) {
	good := npy.Encode([]int{2, 3}, []float64{1, 0, 0, 0, 1, 0})
	rows := func(values ...float64) []byte { return npy.Encode([]int{2, 3}, values) }
	for name, c := range map[string]struct {
		content []byte
		says    string
	}{
		"rows.npy":       {npy.Encode([]int{1, 3}, []float64{1, 0, 0}), "has 1 rows, but there are 2 labels"},
		"classes.npy":    {npy.Encode([]int{2, 2}, []float64{1, 0, 0, 1}), "has 2 columns, one for each class, but there are 3 classes"},
		"transposed.npy": {npy.Encode([]int{3, 2}, make([]float64, 6)), "transpose it"},
		"nan.npy":        {rows(1, 0, 0, 0, math.NaN(), 0), "row 1: a prediction is NaN"},
		"infinite.npy":   {rows(1, 2, 3, 0, math.Inf(1), 0), "row 1: a prediction is infinite"},
		"unscaled.npy":   {rows(1, 0, 0, 0.2, 0.2, 0.2), "row 1 sums to 0.6"},
		"zeros.npy":      {rows(1, 0, 0, 0, 0, 0), "row 1 sums to 0"},
		"pickled.npy":    {rawArray("|O", false, "(2,)", binary.LittleEndian, []byte("\x80\x04")), "pickled"},
		"tensor.pt":      {[]byte("PK"), "pickled"},
		"cut.npy":        {good[:len(good)-8], "truncated"},
		"empty.npy":      {npy.Encode([]int{0, 3}, []float64{}), "has shape (0, 3)"},
		"one-based.npy":  {npy.Encode([]int{2}, []int32{1, 3}), "look 1-based"},
		"stray.npy":      {npy.Encode([]int{2}, []int32{0, 7}), `row 1: the answer "7" is not a class`},
		"nan-answer.npy": {npy.Encode([]int{2}, []float64{0, math.NaN()}), "row 1: the prediction is NaN"},
		"scores.npy":     {npy.Encode([]int{2}, []float64{0.5, 0.25}), "cannot give the probabilities of 3 classes"},
		"several.npz":    {archive(map[string][]byte{"small": good, "large": good}), "choose one, as in several.npz:"},
		"gap.csv":        {[]byte("a,b,c\n1,0,0\n0,,1\n"), "line 3: a prediction is NaN or missing"},
		"word.csv":       {[]byte("1,0,0\n0,high,1\n"), `line 2, column 2: "high" is not a number`},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := read(t, write(t, name, c.content), expect(2, "0", "1", "2"))
			if !fault.IsInput(err) || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), c.says) {
				t.Errorf("got %v, want an input error that says %q", err, c.says)
			}
		})
	}
}

func TestOneBadRowDoesNotTurnProbabilitiesIntoLogits(t *testing.T) {
	path := write(t, "a.csv", []byte("0.5,0.5\n0.1,0.9\n-1,-1\n"))
	if _, _, err := read(t, path, expect(3, "0", "1")); err == nil || !strings.Contains(err.Error(), "line 3 has the negative value -1") {
		t.Errorf("got %v", err)
	}
}

func TestKeysFollowTheValuesAlone(t *testing.T) {
	key := func(name string, content []byte) string {
		path := write(t, strings.TrimSuffix(name, ":b"), content) + name[len(strings.TrimSuffix(name, ":b")):]
		p, _, err := read(t, path, expect(2, "0", "1"))
		if err != nil {
			t.Fatal(err)
		}
		return p.Upload().Key
	}
	values := npy.Encode([]int{2, 2}, []float64{0.25, 0.75, 0.5, 0.5})
	nudged := npy.Encode([]int{2, 2}, []float64{0.25, 0.75, 0.5, math.Nextafter(0.5, 1)})
	first := key("a.npy", values)
	if first != key("b.csv", []byte("p1,p0\n0.75,0.25\n0.5,0.5\n")) || first != key("c.npz:b", archive(map[string][]byte{"a": nudged, "b": values})) {
		t.Error("the same values in another file have another key")
	}
	if first == key("a.npy", nudged) {
		t.Error("a change in the last bit of a value keeps the key")
	}
}

func TestAFileThatChangesIsNotUploadedUnderItsOldKey(t *testing.T) {
	path := write(t, "a.npy", npy.Encode([]int{1, 2}, []float64{1, 0}))
	p, _, err := read(t, path, expect(1, "0", "1"))
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, npy.Encode([]int{1, 2}, []float32{0, 1}), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := p.Upload().Pack(t.Context(), jobtest.NewEnv(t, nil)); err == nil || !strings.Contains(err.Error(), "changed") {
		t.Errorf("got %v", err)
	}
}

// FuzzSheet holds that any text is either refused as bad input or gives true probabilities.
func FuzzSheet(f *testing.F) {
	for _, seed := range []string{
		"0.5,0.5\n1,0\n", "id,p_a,p_b\n1,3,-inf\n", "b\na\n", ",0,1\n0,50,50\n", "0\n0.5\n",
		"label,score\na,0.7\nb,0.9\n", "id,x,p0,p1,p2,y\nb,3,.2,.3,.5,1\na,1,1,0,0,0\n", "{\"probs\": [0.5, 0.5]}\n{\"probs\": [1, 0]}\n", "answer\n\nb\n", "{}",
	} {
		f.Add(seed, uint8(2), false)
		f.Add(seed, uint8(2), true)
	}
	path := filepath.Join(f.TempDir(), "a.csv")
	f.Fuzz(func(t *testing.T, text string, rows uint8, three bool) {
		want := expect(int(rows), "a", "b")
		if three {
			want.Classes = append(want.Classes, "c")
		}
		if rows == 2 {
			want.IDs, want.Labels = idsOf(t, "id,label\na,0\nb,1\n"), []int32{0, 1}
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		p, all, err := read(t, path, want)
		if err == nil && (len(all) != p.Rows()*len(want.Classes) || p.String() == "") {
			t.Fatalf("%d values for %d rows", len(all), p.Rows())
		}
		if err != nil && !fault.IsInput(err) {
			t.Fatalf("not an input error: %v", err)
		}
		if slices.ContainsFunc(all, func(p float64) bool { return !(p >= 0 && p <= 1+sumTolerance) }) {
			t.Fatalf("read as %v", all)
		}
	})
}
