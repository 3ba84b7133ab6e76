package table

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"handoff/internal/format/limit"
)

const deepestJSON = 100

// jsonParser turns each line's object into a row. No library takes the NaN and Infinity that Python writes.
type jsonParser struct {
	t          *Table
	titleLines int
	fields     map[string]*jsonField

	line   []byte
	at     int
	path   []byte       // the dotted name of the value being read
	listed []*jsonField // those with items on this line
}

type jsonField struct {
	column    int  // or -1 while it has only been an object
	isParent  bool // of other fields
	hasValues bool

	items  []cell
	isList bool // on this line
	nested bool
}

// readJSONLines reads the objects below so many lines of a title or comments.
func (t *Table) readJSONLines(text io.Reader, titleLines int) error {
	t.Format = JSONLines
	p := &jsonParser{t: t, titleLines: titleLines, fields: map[string]*jsonField{}}
	if err := eachLine(t.Name, text, t.options.LinesAbove, p.row); err != nil {
		return err
	}
	// A null or an empty list in the place of an object is no column of its own.
	header, columns := t.Header[:0], t.columns[:0]
	for column, name := range t.Header {
		if f := p.fields[name]; f.hasValues || !f.isParent {
			header, columns = append(header, name), append(columns, t.columns[column])
		}
	}
	t.Header, t.columns = header, columns
	return nil
}

func (p *jsonParser) row(number int, line []byte) error {
	p.line, p.at, p.path = bytes.TrimFunc(line, isPadding), 0, p.path[:0]
	if len(p.line) == 0 {
		return nil
	}
	if number <= p.titleLines && p.line[0] != '{' {
		p.t.Skipped = append(p.t.Skipped, number)
		return nil
	}
	if !p.take('{') {
		return p.expected("an object in { }")
	}
	if err := p.object(0, 0); err != nil {
		return err
	}
	if p.at < len(p.line) {
		return p.expected("the end of the line")
	}
	for _, f := range p.listed {
		if f.nested {
			p.t.columns[f.column].set(p.t.Len(), p.t.hold(nestedList))
		} else {
			p.t.columns[f.column].set(p.t.Len(), p.t.holdList(f.items))
		}
		f.items, f.isList, f.nested = f.items[:0], false, false
	}
	p.listed = p.listed[:0]
	return p.t.endRow(number)
}

func (p *jsonParser) expected(what string) error {
	if p.at >= len(p.line) {
		return fmt.Errorf("the line ends where JSON needs %s; is it cut short? Each object must be on one line", what)
	}
	return fmt.Errorf("JSON needs %s before %.20q", what, p.line[p.at:])
}

func (p *jsonParser) skipSpace() {
	for p.at < len(p.line) && (p.line[p.at] == ' ' || p.line[p.at] == '\t') {
		p.at++
	}
}

func (p *jsonParser) take(c byte) bool {
	p.skipSpace()
	if p.at == len(p.line) || p.line[p.at] != c {
		return false
	}
	p.at++
	return true
}

// object reads what follows a {, inside so many values, of which so many are lists.
func (p *jsonParser) object(depth, lists int) error {
	if p.take('}') {
		return nil
	}
	for parent := len(p.path); ; {
		if !p.take('"') {
			return p.expected("a name in double quotes")
		}
		name, err := p.text(true)
		if err != nil {
			return err
		}
		if !p.take(':') {
			return p.expected("a colon")
		}
		if depth > 0 {
			p.path = append(p.path, '.')
		}
		p.path = append(p.path, name...)
		if err := p.value(depth+1, lists); err != nil {
			return err
		}
		p.path = p.path[:parent]
		if p.take('}') {
			return nil
		}
		if !p.take(',') {
			return p.expected("a comma or }")
		}
	}
}

func (p *jsonParser) array(f *jsonField, depth, lists int) error {
	if p.take(']') {
		kept, err := p.keeps(f)
		if kept {
			p.list(f, lists+1)
		}
		return err
	}
	for {
		if err := p.value(depth+1, lists+1); err != nil {
			return err
		}
		if p.take(']') {
			return nil
		}
		if !p.take(',') {
			return p.expected("a comma or ]")
		}
	}
}

func (p *jsonParser) value(depth, lists int) error {
	const longestName = 1 << 12
	f := p.fields[string(p.path)]
	switch {
	case depth > deepestJSON:
		return fmt.Errorf("values are nested deeper than the limit of %d", deepestJSON)
	case len(p.path) > longestName:
		return fmt.Errorf("the name %.40q is longer than the limit of %d bytes", p.path, longestName)
	case f == nil && len(p.fields) >= limit.Columns:
		return errWide
	case f == nil:
		f = &jsonField{column: -1}
		p.fields[string(p.path)] = f
	}
	switch {
	case p.take('{'):
		f.isParent = true
		return p.object(depth, lists)
	case p.take('['):
		return p.array(f, depth, lists)
	}
	kept, err := p.keeps(f)
	if err != nil {
		return err
	}
	c, isNull, err := p.scalar(kept)
	f.hasValues = f.hasValues || !isNull
	switch {
	case !kept:
	case lists == 0:
		p.t.columns[f.column].set(p.t.Len(), c)
	default:
		p.list(f, lists)
		f.items = append(f.items, c)
	}
	return err
}

// keeps gives the field a column if it has none, and reports whether that holds its cells.
func (p *jsonParser) keeps(f *jsonField) (bool, error) {
	if f.column < 0 {
		if err := p.t.addColumns([]string{string(p.path)}); err != nil {
			return false, err
		}
		f.column = len(p.t.columns) - 1
	}
	return p.t.columns[f.column].kept, nil
}

func (p *jsonParser) list(f *jsonField, lists int) {
	if !f.isList {
		p.listed = append(p.listed, f)
	}
	f.isList, f.nested = true, f.nested || lists > 1
}

func (p *jsonParser) scalar(kept bool) (c cell, isNull bool, err error) {
	if p.take('"') {
		text, err := p.text(kept)
		if kept {
			c = p.t.hold(strings.TrimFunc(string(text), isPadding))
		}
		return c, false, err
	}
	start := p.at
	for p.at < len(p.line) && !endsJSONWord(p.line[p.at]) {
		p.at++
	}
	word := p.line[start:p.at]
	switch string(word) {
	case "null", "NaN":
		return cell{}, true, nil
	case "Infinity":
		return floatCell(math.Inf(1)), false, nil
	case "-Infinity":
		return floatCell(math.Inf(-1)), false, nil
	}
	if kept {
		c = p.t.hold(string(word))
	}
	if !c.isNumber() && !json.Valid(word) {
		p.at = start
		return cell{}, false, p.expected("a value")
	}
	return c, false, nil
}

func endsJSONWord(c byte) bool { return c == ',' || c == '}' || c == ']' || c <= ' ' }

// text reads what follows an opening quote, and works out its escapes if it is wanted.
func (p *jsonParser) text(wanted bool) ([]byte, error) {
	start := p.at
	for escaped := true; escaped; p.at++ {
		n := bytes.IndexByte(p.line[p.at:], '"')
		if n < 0 {
			p.at = len(p.line)
			return nil, p.expected("a closing quote")
		}
		before := p.line[p.at : p.at+n]
		p.at += n
		escaped = (len(before)-len(bytes.TrimRight(before, `\`)))%2 == 1
	}
	raw := p.line[start : p.at-1]
	if !wanted || bytes.IndexByte(raw, '\\') < 0 {
		return raw, nil
	}
	var text string
	if err := json.Unmarshal(p.line[start-1:p.at], &text); err != nil {
		return nil, errors.New("this is not JSON: " + err.Error())
	}
	return []byte(text), nil
}
