package table

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"handoff/internal/fault"
)

func numbersOf(t *Table, column int) ([]float64, error) {
	values := make([]float64, t.Len())
	for row := range values {
		var err error
		if values[row], err = t.Number(row, column); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// dump gives the named columns of a file, the last of them as numbers.
func dump(text string, names ...string) (string, error) {
	t, err := Read("f.csv", strings.NewReader(text), Options{Columns: names})
	if err != nil {
		return "", err
	}
	var out string
	for i, name := range names {
		column, err := t.Column(name)
		if err != nil {
			return "", err
		}
		if i == len(names)-1 {
			numbers, err := numbersOf(t, column)
			return out + fmt.Sprint(numbers), err
		}
		out += fmt.Sprintf("%q", t.Strings(column))
	}
	return out, nil
}

func TestSavedFormsReadAlike(t *testing.T) {
	const clean = "free text,score\n\"a, é\nb\",1234.5\nc,-0.25\nd,1.125\ne,\n"
	const want = `["a, é\nb" "c" "d" "e"][1234.5 -0.25 1.125 NaN]`
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		return text
	}
	for name, text := range map[string]string{
		"clean":          clean,
		"BOM":            "\ufeff" + clean,
		"UTF-16 LE":      utf16(unicode.LittleEndian),
		"UTF-16 BE":      utf16(unicode.BigEndian),
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"title":          "Scores, 2024\nscore\n\n" + clean,
		"blank rows":     strings.Replace(clean, "c,", "\n,\n  \nc,", 1) + ",\n\n",
		"joined files":   strings.Replace(clean, "c,", "free text,score\nc,", 1),
		"spaces, case":   " Free_Text , SCORE \n \"a, é\nb\", 1234.5 \nc ,−0.25\nd,1.125\ne, n/a",
		"tabs":           "free text\tscore\t\n\"a, é\nb\"\t1,234.5\t\nc\t-25%\t\nd\t1.125\t\ne\t\t\n",
		"decimal commas": "sep=;\nfree text;score\n\"a, é\nb\";1.234,5\nc;-0,25\nd;1,125\ne;\n",
	} {
		if got, err := dump(text, "free text", "score"); err != nil || got != want {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
	if got, err := dump("a,b\n5\" disk,1\n", "a", "b"); err != nil || got != `["5\" disk"][1]` {
		t.Errorf("a bare quote: got %s, %v", got, err)
	}
}

func TestAmbiguityIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a;b\nx;1,234\n":               `line 2, column "b": 1,234 may be 1234 or 1.234`,
		"a;b\nx;0,5\nx;0.5\nx;1.234\n": `line 4, column "b": 1.234 may be`,
		"a,b\nx,1\nx,1,5\n":            "line 3: 3 cells where 2 are expected",
		"a,b\nx,1\nx\n":                "line 3: 1 cells where 2",
		"a,b\n\"x,1\ny,2\n":            "line 2: a quoted cell is not closed",
		"a,b\nx,12kg\n":                `"12kg" is not a number`,
		"a,b\nx,1\n\xe9,2\n":           "line 3: this is not UTF-8",
		"a,bb\nx,1\n":                  `unknown column "b"`,
		"a,B,B\nx,1,2\n":               "more than one column",
		"a,b\n":                        "no rows",
		"PK\x03\x04":                   "workbook",
	} {
		if _, err := dump(text, "a", "b"); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestOptionalHeader(t *testing.T) {
	for text, want := range map[string]string{
		"0.1,0.9\n0.3,0.7\n":              "[0.1 0.3][0.9 0.7]",
		"0,1;0,9\n0,3;0,7\n":              "[0.1 0.3][0.9 0.7]",
		"Title,\n\ncat,dog\n1,2\n3,4\n":   "[1 3][2 4]",
		",0,1\n0,1,2\n1,3,4\n":            "[1 3][2 4]",
		"0,1,2\n1,2,3\n4,5,6\n":           "[1 4][2 5][3 6]",
		"0,1\n1,2\n3,4\n":                 "[1 3][2 4]",
		"0,1\n3,4\n":                      "[0 3][1 4]",
		"7\n8\n":                          "[7 8]",
		"0\n7\n8\n":                       "[7 8]",
		"# my labels\nlabel\n7\n\"\"\n\n": "[7 NaN]",
	} {
		table, err := Read("f.csv", strings.NewReader(text), Options{IsData: IsNumber})
		if err != nil {
			t.Fatal(err)
		}
		table.Expect(2)
		got := ""
		for _, column := range table.DataColumns() {
			numbers, _ := numbersOf(table, column)
			got += fmt.Sprint(numbers)
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestAnyWrittenTableReadsBack(t *testing.T) {
	cell := rapid.StringMatching(`x[a-c,;|\t"\n é]{0,6}x`)
	rapid.Check(t, func(t *rapid.T) {
		header := []string{"first", "second", "third"}
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, 3, 3), 1, 6).Draw(t, "rows")
		var text strings.Builder
		w := csv.NewWriter(&text)
		w.Comma, w.UseCRLF = rapid.SampledFrom([]rune(delimiters)).Draw(t, "delimiter"), rapid.Bool().Draw(t, "CRLF")
		if err := w.WriteAll(append([][]string{header}, rows...)); err != nil {
			t.Fatal(err)
		}
		table, err := Read("f.csv", strings.NewReader(text.String()), Options{Columns: header[:1]})
		if err != nil || table.Len() != len(rows) {
			t.Fatalf("got %v, %v", table, err)
		}
		for i, want := range rows {
			if got := []string{table.Cell(i, 0), table.Cell(i, 1), table.Cell(i, 2)}; !slices.Equal(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add("title\n\na;b\n1,5;\"x\ny\"\n", true)
	f.Add(",0,1\n0,1.234,2\n", false)
	f.Add("\"a\" \"b\"\n\"1\" 0.5 NA\n\"2\" 1 2\n", false)
	f.Add("{\"a\": {\"b\": [1, null]}, \"c\": \"\\u00e9\"}\n{\"a\": [{\"d\": 1e3}]}\n", true)
	f.Add("a\n\"[np.float32(0.5), 1]\"\n\n1\n", true)
	f.Fuzz(func(t *testing.T, text string, named bool) {
		options := Options{IsData: IsNumber}
		if named {
			options = Options{Columns: []string{"a"}}
		}
		table, err := Read("f.csv", strings.NewReader(text), options)
		if err == nil {
			table.Expect(1, 2)
			for _, column := range table.DataColumns() {
				if _, err = numbersOf(table, column); IsList(table.Cell(0, column)) {
					_, err = table.Numbers(0, column)
				}
			}
		}
		if err != nil && !fault.IsInput(err) {
			t.Errorf("%v is not an input error", err)
		}
	})
}

func TestAmounts(t *testing.T) {
	for cells, want := range map[string]string{
		"$0.64|$1,234.50|2|$ 3|": "[0.64 1234.5 2 3 NaN]",
		"0,64\u00a0€|1.234 €":    "[0.64 1234]",
		"$1,234":                 "may be 1234 or 1.234",
		"$0.64|12¢":              `line 3, column "cost": this amount is in ¢, and an earlier one in $`,
	} {
		table := mustRead(t, []byte("id;cost\nx;"+strings.ReplaceAll(cells, "|", "\nx;")), Options{})
		amounts := make([]float64, table.Len())
		var err error
		for row := 0; row < len(amounts) && err == nil; row++ {
			amounts[row], err = table.Amount(row, 1)
		}
		if got := fmt.Sprint(amounts, err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", cells, got, want)
		}
	}
}

func TestGapsInTheFirstRowsOfAFileWithoutAHeader(t *testing.T) {
	for text, want := range map[string]string{
		"1,2,\n3,4,5\n6,7,8\n":          "map[a:1|3|6 b:2|4|7 c:|5|8]",
		"Title,,\n1,2,\n3,4,5\n6,7,8\n": "map[a:1|3|6 b:2|4|7 c:|5|8]",
		"1,2,\n3,4,\n6,7,8\n":           "map[a:1|3|6 b:2|4|7 c:||8]",
	} {
		if got := fmt.Sprint(cellsOf(mustRead(t, []byte(text), Options{Header: []string{"a", "b", "c"}}))); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
	if votes := mustRead(t, []byte("4,5,\n1,2,3\n3,2,1\n"), Options{IsData: IsNumber}); votes.Len() != 3 {
		t.Errorf("got %d rows, want 3", votes.Len())
	}
}
