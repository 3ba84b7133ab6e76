//go:build !gpu

package table

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/x448/float16"

	"handoff/internal/format/limit"
)

// readParquet reads source where it lies if it is a file, and otherwise from stream.
func (t *Table) readParquet(source, stream io.Reader) (err error) {
	defer func() {
		if problem := recover(); problem != nil { // the library trusts the sizes in a file
			err = fmt.Errorf("the Parquet file is damaged (%v)", problem)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", t.Name, err)
		}
	}()
	file, err := openParquet(source, stream)
	if err != nil {
		return fmt.Errorf("the Parquet file is damaged or cut short (%w)", err)
	}
	leaves := leavesOf(file.Root(), nil, leaf{})
	// The library's types leave out float16.
	declared := slices.DeleteFunc(slices.Clone(file.Metadata().Schema), func(e format.SchemaElement) bool { return !e.Type.Valid })
	for i, l := range leaves {
		_, leaves[i].isHalf = declared[i].LogicalType.Value.(*format.Float16Type)
		if err := t.addColumns([]string{l.name}); err != nil {
			return err
		}
	}
	if err := t.checkSize(file.NumRows()); err != nil {
		return err
	}
	t.lines = make([]int32, file.NumRows())
	for row := range t.lines {
		t.lines[row] = int32(row + 1)
	}
	for column, l := range leaves {
		if t.columns[column].kept {
			if err := cmp.Or(t.readLeaf(&t.columns[column], l), t.Stopped()); err != nil {
				return fmt.Errorf("reading the column %q: %w", l.name, err)
			}
		}
	}
	return nil
}

func openParquet(source, stream io.Reader) (*parquet.File, error) {
	var content *io.SectionReader
	if f, ok := source.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			content = io.NewSectionReader(f, 0, info.Size())
		}
	}
	if content == nil {
		data, err := io.ReadAll(stream)
		if err != nil {
			return nil, err
		}
		content = io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	}
	return parquet.OpenFile(content, content.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
}

// leaf is a column of values.
type leaf struct {
	*parquet.Column
	name   string
	isHalf bool
	// itemLevel is the definition level from which a value is an item of a list, or 0 outside lists.
	// One level lower the list is empty, and below that it is missing.
	itemLevel int
}

// leavesOf lists the columns under node, whose names leave out the levels that only make up a list.
func leavesOf(node *parquet.Column, leaves []leaf, l leaf) []leaf {
	if node.Repeated() && node.Depth() > 0 && l.itemLevel == 0 {
		l.itemLevel = node.MaxDefinitionLevel()
	}
	if node.Leaf() {
		l.Column = node
		return append(leaves, l)
	}
	children := node.Columns()
	for _, child := range children {
		inner := l
		wraps := node.Depth() > 0 && len(children) == 1 && child.Repeated() && isWrapper(child.Name())
		isItem := node.Repeated() && len(children) == 1 && (node.Name() == "list" || node.Name() == "bag")
		if !wraps && !isItem {
			inner.name = strings.TrimPrefix(l.name+"."+child.Name(), ".")
		}
		leaves = leavesOf(child, leaves, inner)
	}
	return leaves
}

func isWrapper(name string) bool {
	return name == "list" || name == "bag" || name == "array" || name == "key_value"
}

func (t *Table) readLeaf(into *cells, l leaf) error {
	pages := l.Pages()
	defer pages.Close()
	convert := t.converter(l.Type())
	if l.isHalf {
		convert = t.halfCell
	}
	row, items, isList := -1, []cell(nil), false
	endList := func() {
		switch {
		case isList && l.MaxRepetitionLevel() > 1:
			into.set(row, t.hold(nestedList))
		case isList:
			into.set(row, t.holdList(items))
		}
		items, isList = items[:0], false
	}
	err := eachValue(pages, func(v parquet.Value) error {
		if v.RepetitionLevel() == 0 {
			endList()
			row++
		}
		if row < 0 || row >= t.Len() {
			return errRowCount
		}
		var c cell
		if !v.IsNull() {
			c = convert(v)
		}
		switch {
		case l.itemLevel == 0:
			into.set(row, c)
		case len(items) > limit.LineBytes/8:
			return errLongLine
		case v.DefinitionLevel() >= l.itemLevel:
			items, isList = append(items, c), true
		case v.DefinitionLevel() == l.itemLevel-1:
			isList = true
		}
		return nil
	})
	endList()
	if err == nil && row != t.Len()-1 {
		return errRowCount
	}
	return err
}

var errRowCount = errors.New("it does not have as many rows as the file declares")

func eachValue(pages parquet.Pages, use func(parquet.Value) error) error {
	values := make([]parquet.Value, 256)
	for {
		page, err := pages.ReadPage()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for r := page.Values(); err == nil; {
			var n int
			n, err = r.ReadValues(values)
			for _, v := range values[:n] {
				if err := use(v); err != nil {
					return err
				}
			}
			if n == 0 && err == nil {
				err = io.ErrNoProgress
			}
		}
		parquet.Release(page)
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
}

// converter returns what turns a value into the cell that pandas would write to a CSV file.
func (t *Table) converter(kind parquet.Type) func(parquet.Value) cell {
	var logical format.LogicalTypeValue
	if l := kind.LogicalType(); l != nil {
		logical = l.Value
	}
	spelt := func(spell func(parquet.Value) string) func(parquet.Value) cell {
		return func(v parquet.Value) cell { return t.hold(spell(v)) }
	}
	switch l := logical.(type) {
	case *format.DecimalType:
		return spelt(func(v parquet.Value) string { return spellDecimal(v, int(l.Scale)) })
	case *format.DateType:
		return spelt(func(v parquet.Value) string { return time.Unix(v.Int64()*24*60*60, 0).UTC().Format(time.DateOnly) })
	case *format.TimestampType:
		unit := int64(l.Unit.Value.Duration())
		perSecond := int64(time.Second) / unit
		return spelt(func(v parquet.Value) string { return spellTime(v.Int64()/perSecond, v.Int64()%perSecond*unit) })
	case *format.UUIDType:
		return spelt(func(v parquet.Value) string { return uuid.UUID(v.ByteArray()).String() })
	case *format.IntType:
		if !l.IsSigned && kind.Kind() == parquet.Int32 {
			return spelt(func(v parquet.Value) string { return strconv.FormatUint(uint64(v.Uint32()), 10) })
		} else if !l.IsSigned {
			return spelt(func(v parquet.Value) string { return strconv.FormatUint(v.Uint64(), 10) })
		}
	}
	return t.plainCell
}

func (t *Table) plainCell(v parquet.Value) cell {
	switch v.Kind() {
	case parquet.Boolean:
		return t.hold(strconv.FormatBool(v.Boolean()))
	case parquet.Int32:
		return t.hold(strconv.Itoa(int(v.Int32())))
	case parquet.Int64:
		return t.hold(strconv.FormatInt(v.Int64(), 10))
	case parquet.Int96: // a time as Spark writes it: nanoseconds, and a Julian day
		const unixDay = 2440588
		parts := v.Int96()
		return t.hold(spellTime((int64(parts[2])-unixDay)*24*60*60, int64(parts[1])<<32|int64(parts[0])))
	case parquet.Float:
		return t.singleCell(v.Float())
	case parquet.Double:
		return floatCell(v.Double())
	default:
		return t.hold(strings.TrimFunc(strings.ToValidUTF8(string(v.ByteArray()), "\ufffd"), isPadding))
	}
}

func (t *Table) halfCell(v parquet.Value) cell {
	return t.singleCell(float16.Frombits(binary.LittleEndian.Uint16(v.ByteArray())).Float32())
}

// singleCell takes a float32 for the decimal that prints it, so that 0.1 is the 0.1 of a CSV file.
func (t *Table) singleCell(v float32) cell {
	t.scratch = strconv.AppendFloat(t.scratch[:0], float64(v), 'e', -1, 32)
	decimal, _ := strconv.ParseFloat(string(t.scratch), 64) // it reads all that AppendFloat writes
	return floatCell(decimal)
}

func spellTime(seconds, nanoseconds int64) string {
	return time.Unix(seconds, nanoseconds).UTC().Format("2006-01-02 15:04:05.999999999")
}

func spellDecimal(v parquet.Value, scale int) string {
	const mostDigits = 76
	scale = min(max(scale, 0), mostDigits)
	var n big.Int
	switch v.Kind() {
	case parquet.Int32:
		n.SetInt64(int64(v.Int32()))
	case parquet.Int64:
		n.SetInt64(v.Int64())
	default:
		digits := v.ByteArray()
		if n.SetBytes(digits); len(digits) > 0 && digits[0] >= 0x80 { // two's complement
			n.Sub(&n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
		}
	}
	return new(big.Rat).SetFrac(&n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
}
