package table

import (
	"slices"
	"strconv"
	"strings"
)

// The layout is worked out from the start of a file.
const (
	sampleBytes   = 1 << 20 // or as much as holds sampleLines
	sampleLines   = 8
	sampleRecords = 100
)

// delimiters are tried in this order, and the first of equals wins. The comma comes last, as it
// also splits a file of decimal commas evenly.
const delimiters = "\t;|,"

// layout says where the table lies in a file.
type layout struct {
	delimiter   rune
	width       int
	firstLine   int // of the header if there is one, and otherwise of the data
	hasHeader   bool
	rowNames    bool // the header has no cell for the first column
	namedHeader bool // the header cannot be mistaken for data
}

type record struct {
	line  int
	cells []string
}

// reading is the sample as one delimiter splits it.
type reading struct {
	delimiter rune
	records   []record
	header    int     // the record that has the most of the wanted names
	names     int     // how many it has
	evenness  float64 // the share of records with the usual number of cells, if that is over one
}

func sniff(sample string, options Options) layout {
	if end := strings.LastIndexByte(sample, '\n'); len(sample) >= sampleBytes && end >= 0 { // it may end inside a line
		sample = sample[:end]
	}
	candidates := []rune(delimiters)
	if options.Delimiter != 0 {
		candidates = []rune{options.Delimiter}
	}
	var best reading
	for i, delimiter := range candidates {
		r := split(sample, delimiter, options.Columns)
		evener := r.evenness > best.evenness || r.evenness == best.evenness && r.evenness > 0 && best.delimiter == options.Decimal
		if i == 0 || r.names > best.names || r.names == best.names && evener {
			best = r
		}
	}
	if len(best.records) == 0 {
		return layout{delimiter: best.delimiter, width: max(1, len(options.Header))}
	}
	lines := strings.Split(sample, "\n")
	if options.Delimiter == 0 && best.evenness < 1 && !best.hasRowNames(lines) {
		if spaced := split(sample, ' ', options.Columns); spaced.names >= best.names && spaced.isSpaced(lines) {
			best = spaced
		}
	}
	if top := best.records[0]; options.Header == nil && best.hasRowNames(lines) {
		return layout{delimiter: best.delimiter, width: len(top.cells) + 1, firstLine: top.line, hasHeader: true, rowNames: true}
	}
	first, hasHeader := best.header, true
	if best.names == 0 || options.Header != nil {
		first, hasHeader = findStart(best.records, options.IsData)
	}
	start := best.records[first]
	shape := layout{delimiter: best.delimiter, width: extent(start.cells), firstLine: start.line, hasHeader: hasHeader}
	shape.namedHeader = hasHeader && shape.width > 1 && !slices.ContainsFunc(start.cells, IsNumber)
	if named := len(options.Header); named > 0 {
		shape.hasHeader, shape.namedHeader = false, true
		if shape.width < named && named <= len(start.cells) { // the last cells of the row are gaps
			shape.width = named
		}
	}
	// Without a header, the first rows may be narrow only for their gaps. A title has a single cell.
	for _, above := range slices.Backward(best.records[:first]) {
		if shape.hasHeader || len(above.cells) != len(start.cells) || extent(above.cells) < 2 || above.line != shape.firstLine-1 {
			break
		}
		shape.firstLine = above.line
	}
	return shape
}

func split(sample string, delimiter rune, wanted []string) reading {
	r := reading{delimiter: delimiter}
	keys := map[string]bool{}
	for _, name := range wanted {
		keys[NameKey(name)] = true
	}
	reader := newReader(strings.NewReader(sample), delimiter, true)
	for len(r.records) < sampleRecords {
		cells, err := reader.Read()
		if err != nil {
			break
		}
		trim(cells)
		line, _ := reader.FieldPos(0)
		if extent(cells) == 0 || line == 1 && strings.HasPrefix(cells[0], "sep=") {
			continue
		}
		// Of equals the widest is the header, as a title may be a column's name too.
		n := countNames(cells, keys)
		if n > r.names || n > 0 && n == r.names && extent(r.records[r.header].cells) == 1 && extent(cells) > 1 {
			r.header, r.names = len(r.records), n
		}
		r.records = append(r.records, record{line, slices.Clone(cells)})
	}
	if cells, count := mode(r.records, func(cells []string) int { return len(cells) }); cells > 1 {
		r.evenness = float64(count) / float64(len(r.records))
	}
	return r
}

func countNames(cells []string, wanted map[string]bool) int {
	if len(wanted) == 0 {
		return 0
	}
	found := map[string]bool{}
	for _, cell := range cells {
		if key := NameKey(cell); wanted[key] {
			found[key] = true
		}
	}
	return len(found)
}

// mode returns the commonest measure of the records, the larger of equals, and how many have it.
func mode(records []record, measure func([]string) int) (value, count int) {
	counts := map[int]int{}
	for _, r := range records {
		v := measure(r.cells)
		counts[v]++
		if counts[v] > count || counts[v] == count && v > value {
			value, count = v, counts[v]
		}
	}
	return value, count
}

// findStart skips the title, whose rows are narrower than those of the table.
func findStart(records []record, isData func(string) bool) (first int, hasHeader bool) {
	usual, _ := mode(records, extent)
	first = slices.IndexFunc(records, func(r record) bool { return extent(r.cells) >= usual })
	if isData == nil {
		return first, true
	}
	if usual == 1 {
		return findColumnStart(records, isData)
	}
	cells := records[first].cells
	// Classes may be named by numbers, beside an ID or row names.
	return first, !slices.ContainsFunc(cells, isData) || isNumberedHeader(cells) || NameKey(cells[0]) == "id" ||
		cells[0] == "" && !slices.ContainsFunc(records[first+1:], func(r record) bool { return r.cells[0] == "" }) && first+1 < len(records)
}

// findColumnStart is for a single column, whose title is as wide as its header. There the header
// is the last record before one that is data, or that recurs as labels do.
func findColumnStart(records []record, isData func(string) bool) (first int, hasHeader bool) {
	const mostTitleRecords = 5
	counts := map[string]int{}
	for _, r := range records {
		counts[strings.ToLower(r.cells[0])]++
	}
	data := slices.IndexFunc(records, func(r record) bool {
		cell := r.cells[0]
		return extent(r.cells) == 1 && (isData(cell) || IsMissing(cell) || counts[strings.ToLower(cell)] > 1)
	})
	if data <= 1 || data > mostTitleRecords {
		return 0, data != 0
	}
	// Without a sign of a title, what follows the first record may be rare or mistyped labels.
	setApart := records[data-1].line > records[data-2].line+1
	if setApart || strings.Contains(records[0].cells[0], " ") && isData(records[data].cells[0]) {
		return data - 1, true
	}
	return 0, true
}

// isNumberedHeader knows the header of a pandas frame whose columns have no names.
func isNumberedHeader(cells []string) bool {
	const convincing = 3
	cells = cells[:extent(cells)]
	if cells[0] == "" {
		return countsUp(cells[1:])
	}
	if !IsNumber(cells[0]) {
		cells = cells[1:]
	}
	return len(cells) >= convincing && countsUp(cells)
}

func countsUp(cells []string) bool {
	for i, cell := range cells {
		if cell != strconv.Itoa(i) {
			return false
		}
	}
	return true
}
