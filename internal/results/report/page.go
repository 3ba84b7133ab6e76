package report

import (
	"bytes"
	_ "embed" // for the page's template
	"encoding/base64"
	"fmt"
	"html/template"
)

//go:embed page.html
var pageTemplate string

// Page is the content of report.html.
type Page struct {
	*Summary
	Title  string
	ID     string // the sweep's
	Config string
	// Reading says how the files were read.
	Reading []string
	// Read returns a file of the report.
	Read func(name string) ([]byte, error)
}

// Render returns the page, which needs no other file and runs no script.
func (p Page) Render() ([]byte, error) {
	// As an image, a figure can run no script either, whatever the store held.
	image := func(f Figure) (template.URL, error) {
		svg, err := p.Read(f.path("svg"))
		return template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg)), err
	}
	page, err := template.New("page").Funcs(template.FuncMap{"image": image, "glossary": func() string { return Glossary }}).Parse(pageTemplate)
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	if err := page.Execute(&file, p); err != nil {
		return nil, fmt.Errorf("making the report's page: %w", err)
	}
	return file.Bytes(), nil
}
