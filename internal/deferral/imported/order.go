package imported

import (
	"slices"
	"strings"
	"unicode"

	"handoff/internal/dataset"
	"handoff/internal/fault"
	"handoff/internal/format/table"
)

// matchColumns finds the class of each column, in a file that has a column for each.
func (p *Predictions) matchColumns() error {
	header, _ := p.file.header()
	var err error
	if p.want.Tasks == 1 {
		p.order, err = dataset.ClassOfColumns(header, p.want.Classes)
	}
	if p.named = p.order != nil; !p.named && len(p.want.Order) > 1 {
		p.order, err = p.givenOrder(len(p.want.Classes))
		return err
	}
	if err != nil {
		return fault.Inputf("%s: %w; rename its columns after the classes%s", p.file.name, err, p.orList())
	}
	var unlike []int
	for column, class := range p.order {
		if !strings.Contains(letters(header[column]), letters(p.want.Classes[class])) {
			unlike = append(unlike, column)
		}
	}
	if len(unlike) == 1 && letters(header[unlike[0]]) != "" {
		p.warn("in %s, the column %q is taken for %s, the only class that no other column names",
			p.file.name, header[unlike[0]], p.want.Classes[p.order[unlike[0]]])
	}
	return nil
}

func letters(name string) string {
	return strings.Join(strings.FieldsFunc(dataset.Fold(name), func(r rune) bool { return !unicode.IsLetter(r) }), "")
}

func (p *Predictions) orList() string {
	if p.want.OrderSetting == "" {
		return ""
	}
	return ", or list their classes with --set " + p.want.OrderSetting + "=[...]"
}

// givenOrder returns the classes that the user listed for the columns, of which there must be so many.
func (p *Predictions) givenOrder(columns int) ([]int, error) {
	index := dataset.NewClassIndex(p.want.Classes)
	order := make([]int, len(p.want.Order))
	for column, name := range p.want.Order {
		var err error
		if order[column], err = index.Find(name); err != nil {
			return nil, fault.Setting("classes", "%v", err)
		}
	}
	if len(order) != columns || len(slices.Compact(slices.Sorted(slices.Values(order)))) != columns {
		return nil, fault.Setting("classes", "must name %d distinct classes, one for each column of %s", columns, p.file.name)
	}
	return order, nil
}

// matchOnlyColumn finds whose probability or logit a file of two classes holds. It is the second's,
// unless the header or the user says otherwise.
func (p *Predictions) matchOnlyColumn() error {
	p.Binary = true
	if header, _ := p.file.header(); len(header) == 1 {
		if class, found := classOfOnlyColumn(header[0], p.want.Classes); found {
			if p.First, p.named = class == 0, true; p.First {
				p.Order = p.want.Classes[:1]
			}
			return nil
		}
	}
	if p.want.Order == nil {
		return nil
	}
	order, err := p.givenOrder(min(len(p.want.Order), 2))
	p.First = err == nil && order[len(order)-1] == 0
	return err
}

// classOfOnlyColumn reads names such as benign, p_benign, P(benign), is_benign and prob_0. A number
// alone names no class, as pandas calls any column 0, and logit_0 may be a network's only output.
func classOfOnlyColumn(name string, classes []string) (int, bool) {
	if table.IsNumber(name) || name == "" {
		return 0, false
	}
	index, words := dataset.NewClassIndex(classes), dataset.Words(name)
	isFiller := func(word string) bool {
		return stemOf(word) != noStem || len(word) == 1 && strings.Contains("_-. ()[]=:", word) ||
			slices.Contains([]string{"is", "of", "y", "label", "predicted"}, strings.ToLower(word))
	}
	first := slices.IndexFunc(words, func(word string) bool { return !isFiller(word) })
	if first < 0 {
		first = len(words) - 1
	}
	end := len(words)
	for end > first+1 && isFiller(words[end-1]) {
		end--
	}
	// The longest name wins, as a class may itself be called class_a.
	for from := 0; from <= first; from++ {
		for to := len(words); to >= end; to-- {
			bare := strings.Trim(strings.Join(words[from:to], ""), "_")
			if table.IsNumber(bare) && !slices.ContainsFunc(words, func(w string) bool { return stemOf(w) == chanceStem || w == "class" }) {
				continue
			}
			for _, spelt := range []string{bare, strings.ReplaceAll(bare, "_", " ")} {
				if class, err := index.Find(spelt); err == nil {
					return class, true
				}
			}
		}
	}
	return 0, false
}

// columnClasses names the class that each column is taken for.
func (p *Predictions) columnClasses() []string {
	return p.namesIn(func(class int) int { return class })
}

// namesIn names the class of each column, if each class were moved to another.
func (p *Predictions) namesIn(move func(class int) int) []string {
	names := make([]string, len(p.want.Classes))
	for column := range names {
		class := column
		switch {
		case p.order != nil:
			class = p.order[column]
		case p.First:
			class = 1 - column
		}
		names[column] = p.want.Classes[move(class)]
	}
	return names
}
