package datatest

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"

	"handoff/internal/rng"
)

// Log is a table whose rows are made as they are written. A cell is a string, a bool, a float64 or nil.
type Log struct {
	Header []string
	Rows   int
	Row    func(i int) []any
}

// Calls makes up a log of language models, each better than the one before and five times as dear.
// A request's topic sets its difficulty, which the models' log-probabilities reveal in part.
func Calls(seed int64, rows int, models ...string) Log {
	topics := []string{"spelling", "geography", "history", "biology", "contract law", "number theory"}
	l := Log{Header: []string{"id", "prompt"}, Rows: rows}
	for _, name := range models {
		l.Header = append(l.Header, name+".correct", name+".logprob", name+".cost")
	}
	stream, round := rng.New(seed, "calls"), func(v float64) float64 { return math.Round(v*1000) / 1000 }
	l.Row = func(i int) []any {
		r := stream.Sub(uint64(i)).Rand()
		topic, length := r.IntN(len(topics)), 0.5+r.Float64()
		difficulty := 0.6*float64(topic) + r.NormFloat64()
		row := []any{fmt.Sprintf("q%d-%d", seed, i), "A question on " + topics[topic]}
		for m := range models {
			ease := 2 + 2.4*float64(m)/float64(len(models)-1) - difficulty + 0.5*r.NormFloat64()
			right := r.Float64() < 1/(1+math.Exp(-1.7*ease))
			row = append(row, right, round(-0.001-math.Log1p(math.Exp(-ease+0.5*r.NormFloat64()))), round(length*math.Pow(5, float64(m))))
		}
		return row
	}
	return l
}

// With returns the log with other values in a column, which is added if it is new.
func (l Log) With(column string, value func(i int, old any) any) Log {
	at, before := slices.Index(l.Header, column), l.Row
	if at < 0 {
		at, l.Header = len(l.Header), append(slices.Clip(l.Header), column)
	}
	l.Row = func(i int) []any {
		row := append(before(i), nil)[:len(l.Header)]
		row[at] = value(i, row[at])
		return row
	}
	return l
}

// Save writes the log as CSV, JSON Lines or Parquet, by the ending of path, and returns that.
func (l Log) Save(t testing.TB, path string) string {
	t.Helper()
	file, err := os.Create(path)
	must(t, err)
	w := bufio.NewWriter(file)
	must(t, map[string]func(io.Writer) error{".csv": l.csv, ".jsonl": l.jsonl, ".parquet": l.parquet}[filepath.Ext(path)](w))
	must(t, w.Flush())
	must(t, file.Close())
	return path
}

func (l Log) csv(out io.Writer) error {
	w, cells := csv.NewWriter(out), slices.Clone(l.Header)
	err := w.Write(cells)
	for i := 0; i < l.Rows && err == nil; i++ {
		for column, v := range l.Row(i) {
			if cells[column] = ""; v != nil {
				cells[column] = fmt.Sprint(v)
			}
		}
		err = w.Write(cells)
	}
	w.Flush()
	return err
}

func (l Log) jsonl(out io.Writer) (err error) {
	w := json.NewEncoder(out)
	for i := 0; i < l.Rows && err == nil; i++ {
		object := map[string]any{}
		for column, v := range l.Row(i) {
			object[l.Header[column]] = v
		}
		err = w.Encode(object)
	}
	return err
}

// parquet takes each column's type from the first row, and no cell may be nil.
func (l Log) parquet(out io.Writer) (err error) {
	group := parquet.Group{}
	for column, v := range l.Row(0) {
		group[l.Header[column]] = map[string]parquet.Node{
			"string": parquet.String(), "bool": parquet.Leaf(parquet.BooleanType), "float64": parquet.Leaf(parquet.DoubleType),
		}[fmt.Sprintf("%T", v)]
	}
	sorted, w := slices.Sorted(slices.Values(l.Header)), parquet.NewWriter(out, parquet.NewSchema("log", group))
	row := make(parquet.Row, len(sorted))
	for i := 0; i < l.Rows && err == nil; i++ {
		for column, v := range l.Row(i) {
			at, _ := slices.BinarySearch(sorted, l.Header[column])
			row[at] = parquet.ValueOf(v).Level(0, 0, at)
		}
		_, err = w.WriteRows([]parquet.Row{row})
	}
	if err != nil {
		return err
	}
	return w.Close()
}
