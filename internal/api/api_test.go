// Package api holds the test that pins what the module exports.
package api

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const listing = "testdata/api.txt"

var update = flag.Bool("update", false, "add the new exports to "+listing)

func TestExports(t *testing.T) {
	text, err := os.ReadFile(listing)
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	exported := exports(t, os.DirFS("../.."))
	for _, line := range promised {
		if !slices.Contains(exported, line) {
			t.Errorf("this is gone or has changed, which breaks users' programs:\n%s", line)
		}
	}
	for _, line := range exported {
		if !*update && !slices.Contains(promised, line) {
			t.Errorf("this is new; if it is to be kept for good, run 'go test ./internal/api -update':\n%s", line)
		}
	}
	if *update && !t.Failed() {
		if err := os.WriteFile(listing, []byte(strings.Join(exported, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// exports lists what another module can use, a line for each name. It reads the source, so that no
// build tag hides a file.
func exports(t *testing.T, module fs.FS) (lines []string) {
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		base := path.Base(name)
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (base == "internal" || base == "testdata" || base[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(module, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		if err == nil && file.Name.Name != "main" {
			l := lister{t: t, file: file, prefix: path.Dir(name) + ": "}
			l.declarations()
			lines = append(lines, l.lines...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(lines)
	return lines
}

// lister describes the exports of one file.
type lister struct {
	t      *testing.T
	file   *ast.File
	prefix string
	lines  []string
}

func (l *lister) add(format string, args ...any) {
	l.lines = append(l.lines, l.prefix+strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (l *lister) declarations() {
	for _, declaration := range l.file.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			l.function(d)
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				switch s := spec.(type) {
				case *ast.TypeSpec:
					l.typeSpec(s)
				case *ast.ValueSpec:
					l.values(d.Tok, s)
				}
			}
		}
	}
}

func (l *lister) function(d *ast.FuncDecl) {
	receiver := ""
	if d.Recv != nil {
		receiver = types.ExprString(d.Recv.List[0].Type)
		if !ast.IsExported(strings.TrimPrefix(receiver, "*")) {
			return
		}
		receiver = "(" + receiver + ") "
	}
	if d.Name.IsExported() {
		l.add("func %s%s%s", receiver, d.Name, strings.TrimPrefix(l.public(d.Type), "func"))
	}
}

func (l *lister) typeSpec(s *ast.TypeSpec) {
	structure, isStruct := s.Type.(*ast.StructType)
	switch {
	case !s.Name.IsExported():
	case s.Assign.IsValid():
		l.add("type %s = %s", s.Name, l.public(s.Type))
	case !isStruct:
		l.add("type %s %s", s.Name, l.public(s.Type))
	default:
		l.add("type %s struct", s.Name)
		for _, field := range structure.Fields.List {
			l.field(s.Name, field)
		}
	}
}

func (l *lister) field(owner *ast.Ident, field *ast.Field) {
	inJSON := ""
	if field.Tag != nil {
		inJSON = "json:" + reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json")
	}
	if field.Names == nil {
		l.add("type %s struct, embedded %s %s", owner, l.public(field.Type), inJSON)
	}
	for _, name := range field.Names {
		if name.IsExported() {
			l.add("type %s struct, %s %s %s", owner, name, l.public(field.Type), inJSON)
		}
	}
}

func (l *lister) values(kind token.Token, s *ast.ValueSpec) {
	for i, name := range s.Names {
		if !name.IsExported() {
			continue
		}
		line := fmt.Sprint(kind, " ", name)
		if s.Type != nil {
			line += " " + l.public(s.Type)
		}
		if kind == token.CONST && i < len(s.Values) {
			line += " = " + l.public(s.Values[i])
		}
		l.add("%s", line)
	}
}

// public returns the text of an exported type or constant, which must use no internal package.
func (l *lister) public(expression ast.Expr) string {
	text := types.ExprString(expression)
	for node := range ast.Preorder(expression) {
		if selector, ok := node.(*ast.SelectorExpr); ok && l.isInternal(types.ExprString(selector.X)) {
			l.t.Errorf("%s%s exposes the internal %s", l.prefix, text, types.ExprString(selector))
		}
	}
	return text
}

func (l *lister) isInternal(name string) bool {
	return slices.ContainsFunc(l.file.Imports, func(spec *ast.ImportSpec) bool {
		imported := strings.Trim(spec.Path.Value, `"`)
		known := path.Base(imported)
		if spec.Name != nil {
			known = spec.Name.Name
		}
		return known == name && strings.Contains(imported, "/internal/")
	})
}
