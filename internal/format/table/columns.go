package table

import (
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"handoff/internal/fault"
	"handoff/internal/pipeline/yamltree"
)

// Column finds a column by its name, whatever the letter case, spaces, hyphens and underscores.
func (t *Table) Column(name string) (int, error) {
	if t.byName == nil {
		t.byName = map[string][]int{}
		for column, header := range t.Header {
			key := NameKey(header)
			t.byName[key] = append(t.byName[key], column)
		}
	}
	found := t.byName[NameKey(name)]
	if len(found) == 0 {
		named := slices.DeleteFunc(slices.Clone(t.Header), func(h string) bool { return h == "" })
		return 0, fault.Inputf("%s: %s", t.Name, yamltree.Unknown("column", name, named))
	}
	if len(found) > 1 {
		found = slices.DeleteFunc(slices.Clone(found), func(column int) bool { return t.Header[column] != name })
	}
	if len(found) != 1 {
		return 0, fault.Inputf("%s has more than one column named %q", t.Name, name)
	}
	return found[0], nil
}

// NameKey is equal for the spellings of one column's name.
func NameKey(name string) string {
	words := strings.FieldsFunc(strings.ToLower(norm.NFC.String(name)), func(r rune) bool {
		return r == '_' || r == '-' || isPadding(r)
	})
	return strings.Join(words, "_")
}

// SameName reports whether two names are spellings of one. The empty name is none.
func SameName(a, b string) bool { return a != "" && NameKey(a) == NameKey(b) }

// IsIDName reports whether a column's name is a usual one for what identifies a row.
func IsIDName(name string) bool {
	key := NameKey(name)
	switch strings.ReplaceAll(strings.ReplaceAll(key, "_", ""), ".", "") {
	case "id", "ids", "uid", "uuid", "guid", "index", "idx", "row", "rowid", "file", "filename", "filepath", "fname", "path",
		"image", "imagename", "imagepath", "imageid":
		return true
	case "classid", "labelid", "categoryid", "targetid", "predid", "predictionid", "predictedid", "predictedclassid", "answerid",
		"modelid", "runid", "jobid", "workerid", "batchid", "foldid", "experimentid", "annotatorid", "raterid":
		return false // these name an answer, or what gave it
	}
	return strings.HasSuffix(key, "_id") || strings.HasSuffix(key, ".id") || strings.HasSuffix(name, "Id")
}

// IsRowNames reports whether a column is the unnamed one in which pandas and R name the rows.
func (t *Table) IsRowNames(column int) bool {
	name := t.Header[column]
	return column == 0 && name == "" && extent(t.Header) > 0 || strings.HasPrefix(name, "Unnamed: ") || strings.HasPrefix(name, "__index_level_")
}

// DataColumns lists the columns but for empty ones and row names.
func (t *Table) DataColumns() []int {
	var columns []int
	for column := range t.Header {
		if !t.IsRowNames(column) && len(t.columns[column].blocks) > 0 {
			columns = append(columns, column)
		}
	}
	return columns
}

// Count returns how many cells of a column are numbers, and how many are other values.
func (t *Table) Count(column int) (numbers, words int) {
	for row := range t.lines {
		switch c := t.columns[column].at(row); {
		case c.isNumber():
			numbers++
		case c.form == list:
			words++
		case IsMissing(t.spell(c)):
		case IsNumber(t.spell(c)):
			numbers++
		default:
			words++
		}
	}
	return numbers, words
}
