package source

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"handoff/internal/dataset"
	"handoff/internal/fault"
	"handoff/internal/format/npy"
	"handoff/internal/format/table"
	"handoff/internal/pipeline/yamltree"
)

// Recorded says where the answers or votes of one of several experts are. Each expert's are kept apart,
// so that adding one repeats no job of another.
type Recorded struct {
	Name string
	Key  string // of their section in the config, which errors blame
	// Votes says that there is a count for each class, and not an answer.
	Votes   bool
	File    string // empty for the data's own table
	Columns []string
	Long    *dataset.LongTable
}

// Of returns the source whose answers or votes are those recorded for an expert, if any are.
func (s *Source) Of(expert string) *Source {
	sides, recorded := s.contents.recorded[expert]
	if !recorded {
		return s
	}
	own, c := *s, *s.contents
	sides.GroupNames, sides.Groups = c.sides.GroupNames, c.sides.Groups
	c.sides, c.sidesKey, c.trainingFile = sides, uploadKey("columns", sides), trainingFile{}
	own.contents, own.Info.Sides = &c, sides.Sides()
	return &own
}

// readRecorded reads every expert's answers or votes. s is the data's own table, if it has one.
func (r reader) readRecorded(c *contents, s sheets) error {
	if c.recorded != nil {
		return nil
	}
	c.recorded = map[string]dataset.SideColumns{}
	files := map[string]*expertFile{}
	for _, e := range r.Recorded {
		var sides dataset.SideColumns
		var err error
		switch {
		case e.File == "" && s == nil:
			err = fault.Setting("", "source %s has no columns; name a file", r.Source)
		case e.File == "" && e.Votes:
			sides.Votes, err = c.sheetVotes(s, e.Columns)
			err = fault.Under("column", err)
		case e.File == "":
			sides.Answers, err = c.answerColumns(s, "column", e.Columns)
		case e.Votes:
			own := r
			own.VotesFile, own.Votes = e.File, e.Columns
			sides.Votes, err = own.readVotesFile(c)
			err = fault.Under("file", err)
		default:
			sides.Answers, err = r.readExpertFile(c, s, e, files)
			err = fault.Under("file", err)
		}
		if err != nil {
			return fault.Under(e.Key, err)
		}
		c.recorded[e.Name] = sides
		c.checkAnswers(e.Name+"'s", sides.Answers)
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		var others []string
		for _, name := range files[path].unread {
			others = append(others, strconv.Quote(name))
		}
		if others != nil { // one of them may be a misspelling
			c.warn("%s also has lines for %s, which no expert reads", path, dataset.Abbreviate(others, ", "))
		}
	}
	return nil
}

// expertFile is a table that several experts may read.
type expertFile struct {
	*table.Table
	unread []string // in a long table, the names that none has had so far
}

// readExpertFile reads a file that is a long table, or has a column for each expert, or is one expert's alone.
func (r reader) readExpertFile(c *contents, s sheets, e Recorded, files map[string]*expertFile) ([]int32, error) {
	if e.Columns != nil || npy.IsArrayFile(e.File) {
		return r.readAnswerFile(c, e.File, e.Columns)
	}
	long := *cmp.Or(e.Long, new(dataset.LongTable))
	if files[e.File] == nil {
		t, err := table.ReadFile(e.File, r.tableOptions(nil))
		if err != nil && e.Long != nil {
			return nil, err
		} else if err != nil {
			return r.readAnswerFile(c, e.File, nil) // which allows a file without a header
		}
		files[e.File] = &expertFile{Table: t}
	}
	t := files[e.File].Table
	if _, err := t.Column(e.Name); err == nil && e.Long == nil && !slices.Contains(expertColumns(), table.NameKey(e.Name)) {
		return r.readAnswerFile(c, e.File, []string{e.Name})
	}
	who, err := usualColumn(t, "expert", long.Expert, expertColumns())
	switch {
	case err == nil:
		long.Name = cmp.Or(long.Name, e.Name)
		return r.readLong(c, s, files[e.File], who, long)
	case e.Long != nil:
		return nil, err
	case len(valueColumns(t)) > len(c.labels.Info.Tasks):
		_, err := t.Column(e.Name)
		return nil, fmt.Errorf("%w\n  Name the expert's with column, or those of a long table with long: {row: ..., expert: ..., answer: ...}", err)
	}
	return r.readAnswerFile(c, e.File, nil)
}

func expertColumns() []string {
	var keys []string
	for _, name := range []string{"expert", "reader", "annotator", "rater", "worker"} {
		keys = append(keys, table.NameKey(name), table.NameKey(name+"_id"))
	}
	return keys
}

// usualColumn returns the column that the setting long names for a role, or else the only one with a usual name.
func usualColumn(t *table.Table, role, given string, usual []string) (int, error) {
	if given != "" {
		return t.Column(given)
	}
	var found []int
	for index, name := range t.Header {
		if among(usual)(name) {
			found = append(found, index)
		}
	}
	if len(found) != 1 {
		return 0, fmt.Errorf("%d of the columns of %s could be the %s (it has %s); name one with long.%[3]s",
			len(found), t.Name, role, dataset.Abbreviate(t.Header, ", "))
	}
	return found[0], nil
}

// readLong reads one expert's answers from a table with a line for each row and expert.
func (r reader) readLong(c *contents, s sheets, file *expertFile, who int, long dataset.LongTable) ([]int32, error) {
	t, info := file.Table, c.labels.Info
	if len(info.Tasks) > 1 {
		return nil, fmt.Errorf("a long table has one answer in a line, and the data has %d tasks; give each task a column", len(info.Tasks))
	}
	answerNames := []string{"answer"}
	if _, err := t.Column("answer"); err != nil {
		answerNames = []string{"label", "response", "rating"}
	}
	answer, err := usualColumn(t, "answer", long.Answer, answerNames)
	if err != nil {
		return nil, err
	}
	id, err := usualColumn(t, "row", long.Row, slices.DeleteFunc(slices.Clone(t.Header), func(name string) bool {
		return name == t.Header[who] || !table.IsIDName(name) && !among([]string{r.ID})(name) || name == ""
	}))
	if err != nil {
		return nil, err
	}
	rowOf, err := r.rowFinder(c, s, t, id)
	if err != nil {
		return nil, err
	}
	names, experts := numberValues(tableColumn(t, who))
	if line := slices.Index(experts, dataset.Missing); line >= 0 {
		return nil, fmt.Errorf("%s: the expert is missing", t.Where(line, who))
	}
	own, found := dataset.NewClassIndex(names).Named(long.Name)
	if !found {
		return nil, fmt.Errorf("%s: %s; if the table calls them otherwise, say so with long.name", t.Name, yamltree.Unknown("expert", long.Name, names))
	}
	if file.unread == nil {
		file.unread = slices.Clone(names)
	}
	file.unread = slices.DeleteFunc(file.unread, func(name string) bool { return name == names[own] })
	given, err := c.readAnswers([]column{tableColumn(t, answer)})
	if err != nil {
		return nil, err
	}
	answers := slices.Repeat([]int32{dataset.Missing}, info.Rows())
	for line, expert := range experts {
		if int(expert) != own || given[line] == dataset.Missing {
			continue
		}
		row, err := rowOf(t.Cell(line, id))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.Where(line, id), err)
		}
		if answers[row] != dataset.Missing && answers[row] != given[line] {
			return nil, fmt.Errorf("%s: %s has already given another answer for %s", t.Where(line, answer), long.Name, t.Cell(line, id))
		}
		answers[row] = given[line]
	}
	return answers, nil
}

// rowFinder returns a function from the cells of a long table's column to the data's rows. They are IDs if
// the data has a column of that name, and else places.
func (r reader) rowFinder(c *contents, s sheets, t *table.Table, index int) (func(cell string) (int, error), error) {
	name, info := t.Header[index], c.labels.Info
	tell := func(how string) {
		if note := fmt.Sprintf("%s was joined to the data by %q%s", filepath.Base(t.Name), name, how); !slices.Contains(c.notes, note) {
			c.notes = append(c.notes, note)
		}
	}
	if ids, err := s.column("", name); err == nil && s != nil {
		tell("")
		return idFinder(ids)
	}
	if !among([]string{"row", "index", "idx"})(name) {
		return nil, fmt.Errorf("the data has no column %q to join %s by; if it holds the rows' places, counted from 0, call it row", name, t.Name)
	}
	first, rows, of := 0, info.Rows(), "the data"
	switch both := info.TrainRows > 0 && info.TestRows > 0; {
	case both && r.FileRows == "test":
		first, rows, of = info.TrainRows, info.TestRows, "the test file"
	case both && r.FileRows == "train":
		rows, of = info.TrainRows, "the training file"
	case both:
		of = "the training file and then the test file"
	}
	tell(", as places from 0 in " + of)
	place := func(cell string) (int, error) {
		row, err := strconv.Atoi(dataset.LabelKey(cell))
		if err != nil || row < 0 || row >= rows {
			return 0, fmt.Errorf("%q is no place in %s, whose rows count from 0 to %d", cell, of, rows-1)
		}
		return first + row, nil
	}
	for line, cell := range t.Strings(index) { // in any expert's lines, one too high shows that they count from 1
		if _, err := place(cell); err != nil {
			return nil, fmt.Errorf("%s: %w", t.Where(line, index), err)
		}
	}
	return place, nil
}

func idFinder(ids column) (func(cell string) (int, error), error) {
	names, values := numberValues(ids)
	index, rows := dataset.NewClassIndex(names), slices.Repeat([]int{-1}, len(names))
	for row, value := range values {
		if value == dataset.Missing || rows[value] >= 0 {
			return nil, fmt.Errorf("%s: the ID %q is missing or repeated, so no answer can be joined to it", ids.where(row), ids.cells[row])
		}
		rows[value] = row
	}
	return func(cell string) (int, error) {
		if value, found := index.Named(cell); found {
			return rows[value], nil
		}
		return 0, fmt.Errorf("the data has no row with the ID %q", cell)
	}, nil
}
