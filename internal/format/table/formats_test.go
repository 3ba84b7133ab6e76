package table

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"

	"handoff/internal/fault"
)

func mustRead(t testing.TB, content []byte, options Options) *Table {
	t.Helper()
	table, err := Read("f", bytes.NewReader(content), options)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func gzipped(content []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write(content) // to memory
	_ = w.Close()
	return b.Bytes()
}

func fixture(t testing.TB, name string) []byte {
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func cellsOf(table *Table) map[string]string {
	cells := map[string]string{}
	for column, name := range table.Header {
		cells[name] = strings.Join(table.Strings(column), "|")
	}
	return cells
}

// The files are written by tools/write_tables.py, with pandas, PyArrow and Python's json.
func TestFormatsReadAlike(t *testing.T) {
	want := map[string]string{
		"id":               "007|9007199254740993|é \"x\"\ny",
		"count":            "1|-2|9007199254740993",
		"score":            "0.30000000000000004||1e-05",
		"single":           "0.1|1.125|-inf",
		"right":            "true|false|true",
		"probs":            "[0.25, 0.75]||[]",
		"usage.tokens":     "|12.0|3.5",
		"steps.logprob":    "[-0.5, -1e-07]|[-2.0]|",
		"usage.cache.name": "||warm",
	}
	for _, name := range []string{"log.csv", "log.jsonl", "log.parquet", "log-v2.parquet"} {
		forms := [][]byte{fixture(t, name)}
		if !strings.HasSuffix(name, "parquet") {
			forms = append(forms, gzipped(forms[0]))
		}
		for _, content := range forms {
			table := mustRead(t, content, Options{})
			got := cellsOf(table)
			got["right"] = strings.ToLower(got["right"])
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s: %s", name, diff)
			}
			var numbers []any
			for row := range table.Len() {
				score, err1 := table.Number(row, slices.Index(table.Header, "score"))
				single, err2 := table.Number(row, slices.Index(table.Header, "single"))
				probs, err3 := table.Numbers(row, slices.Index(table.Header, "probs"))
				if err1 != nil || err2 != nil || err3 != nil {
					t.Fatal(name, err1, err2, err3)
				}
				numbers = append(numbers, score, single, probs, probs == nil)
			}
			if got := fmt.Sprint(numbers); got != "[0.30000000000000004 0.1 [0.25 0.75] false NaN 1.125 [] true 1e-05 -Inf [] false]" {
				t.Errorf("%s: got %s", name, got)
			}
		}
		path := filepath.Join("testdata", name)
		table, err := ReadFile(path, Options{Keep: func(name string) bool { return name == "count" }})
		if err != nil {
			t.Fatal(err)
		}
		if cells := cellsOf(table); len(cells) != len(want) || cells["count"] != want["count"] || cells["id"] != "||" {
			t.Errorf("%s: kept %q", name, cells)
		}
	}
}

func TestParquetTypes(t *testing.T) {
	want := map[string]string{
		"day": "2024-02-29", "time": "2024-02-29 12:30:00.25", "price": "-1.50", "big": "18446744073709551615", "small": "-3",
		"half": "0.5", "kind": "cat", "words": `["a", "b"]`, "grid": nestedList, "nothing": "", "pair": "[1.0, 2.0]",
	}
	if diff := cmp.Diff(want, cellsOf(mustRead(t, fixture(t, "types.parquet"), Options{}))); diff != "" {
		t.Error(diff)
	}
}

func TestPrintedLists(t *testing.T) {
	for text, want := range map[string]string{
		"[0.1 0.9]": "[0.1 0.9]", "[1.e-05 2.\n  3. ]": "[1e-05 2 3]", "[np.float32(0.5), None, -inf]": "[0.5 NaN -Inf]",
		"[0.1 ... 0.9]": "tolist", "[[1], [2]]": "not a list", "0.5": "not a list", "['a']": "not a number",
	} {
		numbers, err := mustRead(t, []byte("a,b\n1,\""+text+"\"\n"), Options{}).Numbers(0, 1)
		if got := fmt.Sprint(numbers, err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestBrokenFilesAreNamed(t *testing.T) {
	log, zipped := fixture(t, "log.parquet"), gzipped(fixture(t, "log.jsonl"))
	for text, want := range map[string]string{
		"{\"a\": 1}\n{\"a\": \"x":           "line 2: the line ends where JSON needs a closing quote",
		"{\"a\": 1}\n\n{\"a\": True}":       `line 3: JSON needs a value before "True}"`,
		"{\n \"a\": 1\n}":                   "one line",
		`{"a": 1} {"a": 2}`:                 "the end of the line",
		`[{"a": 1}]`:                        "lines=True",
		`{"a":` + strings.Repeat("[", 1000): "nested deeper",
		string(log[:len(log)/2]):            "cut short",
		string(zipped[:len(zipped)-12]):     "cut short",
		"a,b\n5\" disk,1\n\nx,1,2\n":        "line 4: 3 cells",
	} {
		if _, err := Read("f", strings.NewReader(text), Options{}); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}

func TestNumbersKeepTheirSpellingAndBits(t *testing.T) {
	spelling := rapid.OneOf(rapid.StringMatching(`-?[0-9]{1,20}(\.[0-9]{1,22})?(e[-+][0-9]{1,2})?`),
		rapid.Map(rapid.Float64(), func(v float64) string { return strconv.FormatFloat(v, 'g', -1, 64) }))
	rapid.Check(t, func(t *rapid.T) {
		cells := rapid.SliceOfN(spelling, 1, 30).Draw(t, "cells")
		table, err := Read("f", strings.NewReader("a\n"+strings.Join(cells, "\n")), Options{Columns: []string{"a"}})
		if err != nil {
			t.Fatal(err)
		}
		for row, cell := range cells {
			want, _ := strconv.ParseFloat(cell, 64)
			if got, err := table.Number(row, 0); err != nil || table.Cell(row, 0) != cell || math.Float64bits(got) != math.Float64bits(want) {
				t.Fatalf("%s came back as %s and %v, %v", cell, table.Cell(row, 0), got, err)
			}
		}
	})
}

// writeRandom writes the same random numbers in any format.
func writeRandom(t testing.TB, format Format, rows, columns int) string {
	path := filepath.Join(t.TempDir(), "table")
	f, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	names, group := make([]string, columns), parquet.Group{}
	for i := range names {
		names[i] = fmt.Sprintf("c%06d", i)
		group[names[i]] = parquet.Leaf(parquet.DoubleType)
	}
	w := parquet.NewWriter(f, parquet.NewSchema("table", group), parquet.MaxRowsPerRowGroup(int64(rows/10+1)))
	draws, values := rand.New(rand.NewPCG(1, 2)), make(parquet.Row, columns)
	var line []byte
	if format == CSV {
		line = []byte(strings.Join(names, ",") + "\n")
	}
	for range rows {
		for i := range values {
			values[i] = parquet.DoubleValue(draws.NormFloat64()).Level(0, 0, i)
			if format == JSONLines {
				line = append(append(append(line, `{"`[min(i, 1):]...), names[i]...), `":`...)
			}
			line = append(strconv.AppendFloat(line, values[i].Double(), 'g', -1, 64), ',')
		}
		line = line[:len(line)-1]
		switch format {
		case Parquet:
			_, err = w.WriteRows([]parquet.Row{values})
		case JSONLines:
			_, err = f.Write(append(line, "}\n"...))
		case CSV:
			_, err = f.Write(append(line, '\n'))
		}
		if line = line[:0]; err != nil {
			t.Fatal(err)
		}
	}
	if format == Parquet {
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
	}
	return path
}

func TestLongTablesReadAlike(t *testing.T) {
	for _, format := range []Format{CSV, JSONLines, Parquet} {
		table, err := ReadFile(writeRandom(t, format, 3*blockRows+1, 3), Options{})
		if err != nil || table.Len() != 3*blockRows+1 || table.Format != format {
			t.Fatal(format, err)
		}
		draws := rand.New(rand.NewPCG(1, 2))
		for i := range 3 * table.Len() {
			if got, err := table.Number(i/3, i%3); err != nil || got != draws.NormFloat64() {
				t.Fatalf("%s: got %v, %v", table.Where(i/3, i%3), got, err)
			}
		}
	}
}

func BenchmarkRead(b *testing.B) {
	for _, size := range [][2]int{{100_000, 16}, {1_000_000, 16}, {1000, 1000}, {1000, 10_000}} {
		for _, format := range []Format{CSV, JSONLines, Parquet} {
			b.Run(fmt.Sprintf("%dx%d/%s", size[0], size[1], format), func(b *testing.B) {
				path := writeRandom(b, format, size[0], size[1])
				var table *Table
				for b.Loop() {
					var err error
					if table, err = ReadFile(path, Options{}); err != nil {
						b.Fatal(err)
					}
				}
				var memory runtime.MemStats
				runtime.GC()
				runtime.GC() // the second empties the pools
				runtime.ReadMemStats(&memory)
				cells := float64(table.Len() * len(table.Header))
				b.ReportMetric(float64(memory.HeapAlloc)/cells, "B/cell")
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/cells, "ns/cell")
			})
		}
	}
}

func FuzzParquet(f *testing.F) {
	for _, name := range []string{"log.parquet", "log-v2.parquet", "types.parquet"} {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		table, err := Read("f.parquet", bytes.NewReader(file), Options{})
		if err == nil {
			cellsOf(table)
		} else if !fault.IsInput(err) {
			t.Errorf("%v is not an input error", err)
		}
	})
}

func TestJSONLinesBelowATitle(t *testing.T) {
	const rows = "{\"a\": 1}\n{\"a\": 2}\n"
	for _, title := range []string{"# run 3\n", "/* run 3 */\n\n", "Calls of 3 May, by model\n", "[INFO] started\n"} {
		table := mustRead(t, []byte(title+rows), Options{})
		if got := fmt.Sprint(cellsOf(table), table.Skipped, " ", table.Format); got != "map[a:1|2] [1] JSON Lines" {
			t.Errorf("%q: got %s", title, got)
		}
	}
	for _, text := range []string{"reply,n\n\"x\n{\"\"a\"\": 1}\n\",1\n", "in\tout\n{\"a\": 1}\t{\"a\": 2}\n"} {
		if table := mustRead(t, []byte(text), Options{}); table.Format != CSV || table.Len() != 1 {
			t.Errorf("%q was read as %d rows of %s", text, table.Len(), table.Format)
		}
	}
	// Further down a stream there is no title, and a line that is skipped would be a request without an answer.
	for _, part := range []string{"# done\n", "oops\n" + rows} {
		_, err := Read("f", strings.NewReader(part), Options{LinesAbove: 4})
		if !strings.Contains(fmt.Sprint(err), "line 5: JSON needs an object") {
			t.Errorf("%q: got %v", part, err)
		}
	}
}
