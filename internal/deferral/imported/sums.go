package imported

import (
	"cmp"
	"math"
	"slices"

	"handoff/internal/format/table"
)

// tellingRows is how many rows it takes for what all of them show to be no accident.
const tellingRows = 10

// bySums returns the columns that add up to 1, or to 100, in nearly every row. It tries the families
// and then all of the values, then those with the measurements beside them, then some of them.
func (c chooser) bySums(values, numbers []int) (columns []int, doubt error) {
	var sets [][]int
	for _, f := range c.families(values) {
		sets = append(sets, f.columns)
	}
	sets = append(sets, values, numbers)
	for _, part := range c.likelyParts(keep(values, c.sample.isChance)) {
		if len(c.sample[part[0]]) >= tellingRows || len(part) == len(c.want.Classes) {
			sets = append(sets, part)
		}
	}
	type summed struct {
		columns []int
		miss    float64
	}
	var found []summed
	for _, set := range sets {
		if miss := c.sample.miss(set); len(set) > 1 && miss <= sumTolerance {
			found = append(found, summed{set, miss})
		}
	}
	// The truth may stand beside the probabilities as one-hot columns.
	isOneHot := func(s summed) bool { return !slices.ContainsFunc(s.columns, c.sample.hasFractions) }
	if soft := slices.DeleteFunc(slices.Clone(found), isOneHot); len(soft) > 0 {
		found = soft
	}
	if len(found) == 0 {
		return nil, nil
	}
	const rounding = 1e-4
	best, classes := found[0], len(c.want.Classes)
	for _, s := range found[1:] {
		switch {
		case !slices.ContainsFunc(s.columns, func(column int) bool { _, shared := slices.BinarySearch(best.columns, column); return shared }):
			return best.columns, c.twoSets(best.columns, s.columns)
		case s.miss+rounding < best.miss/2, len(s.columns) == classes && len(best.columns) < classes && s.miss <= best.miss+rounding:
			best = s
		}
	}
	return best.columns, nil
}

// likelyParts returns a few parts of some columns whose means come nearest to adding up to 1: runs of
// neighbours, and all but one.
func (c chooser) likelyParts(columns []int) [][]int {
	type part struct {
		from, to, without int
		sum               float64
	}
	upTo := make([]float64, len(columns)+1)
	for i, column := range columns {
		upTo[i+1] = upTo[i] + c.sample.mean(column)
	}
	var parts []part
	for i := range columns {
		end, _ := slices.BinarySearch(upTo, upTo[i]+1)
		for _, to := range []int{min(end, len(columns)), end - 1} {
			parts = append(parts, part{i, to, -1, upTo[to] - upTo[i]})
		}
		parts = append(parts, part{0, len(columns), i, upTo[len(columns)] - upTo[i+1] + upTo[i]})
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(math.Abs(a.sum-1), math.Abs(b.sum-1)) })
	const most = 8
	sets := [][]int{columns}
	for _, p := range parts[:min(len(parts), most)] {
		set := slices.Clone(columns[p.from:p.to])
		if p.without >= 0 {
			set = slices.Delete(set, p.without, p.without+1)
		}
		sets = append(sets, set)
	}
	return slices.DeleteFunc(sets, func(set []int) bool { return len(set) < 2 })
}

// sample is some rows, spread over a table, by column. It has NaN for what is not a number, and
// nothing for a column of text.
type sample [][]float64

func sampleOf(t *table.Table) sample {
	const mostRows, mostCells = 1000, 1 << 20
	rows := min(t.Len(), mostRows, max(mostCells/len(t.Header), 2*tellingRows))
	s := make(sample, len(t.Header))
	for column := range s {
		values, words := make([]float64, rows), 0
		for i := range values {
			row := i * t.Len() / rows
			v, err := t.Number(row, column)
			if err != nil {
				if v = math.NaN(); !table.IsNumber(t.Cell(row, column)) {
					words++
				}
			}
			values[i] = v
		}
		if words == 0 || slices.ContainsFunc(values, func(v float64) bool { return !math.IsNaN(v) }) && 2*words <= rows {
			s[column] = values
		}
	}
	return s
}

func (s sample) isNumeric(column int) bool { return s[column] != nil }

func (s sample) hasFractions(column int) bool {
	return slices.ContainsFunc(s[column], func(v float64) bool { return v != math.Trunc(v) && !math.IsNaN(v) })
}

// hasCodes reports whether a column repeats a few values, such as 2.1 and 2.10, that are no probabilities.
func (s sample) hasCodes(column int) bool {
	return !s.isChance(column) && 4*len(slices.Compact(slices.Sorted(slices.Values(s[column])))) <= len(s[column])
}

// sums returns the sum of some columns in each row.
func (s sample) sums(columns []int) []float64 {
	if len(columns) == 0 {
		return nil
	}
	sums := make([]float64, len(s[columns[0]]))
	for _, column := range columns {
		for row, v := range s[column] {
			sums[row] += v
		}
	}
	return sums
}

func (s sample) isChance(column int) bool {
	return !slices.ContainsFunc(s[column], func(v float64) bool { return v < -rangeTolerance || v > 1+rangeTolerance })
}

func (s sample) mean(column int) float64 {
	sum := 0.0
	for _, v := range s[column] {
		if v > 0 {
			sum += v
		}
	}
	return sum / float64(len(s[column]))
}

// miss returns how far the sum of some columns is from 1, or from 100 as a share of it, in all but a
// few rows. Those few are reported when the whole file is read.
func (s sample) miss(columns []int) float64 {
	misses := s.sums(columns)
	if misses == nil {
		return math.Inf(1)
	}
	for row, sum := range misses {
		if misses[row] = min(math.Abs(sum-1), math.Abs(sum/100-1)); math.IsNaN(sum) {
			misses[row] = math.Inf(1)
		}
	}
	slices.Sort(misses)
	return misses[len(misses)-1-len(misses)/50]
}
