package source

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
)

func (r reader) readCSV(ctx context.Context) (*contents, error) {
	if len(r.Label) == 0 {
		r.Label = []string{"label"}
	}
	s, err := r.ReadTables(r.stop, r.SharedColumns(), nil)
	if err != nil {
		return nil, err
	}
	tasks, err := r.labelColumns(s)
	if err != nil {
		return nil, err
	}
	c, err := r.labelled(tasks, s[0].Len())
	if err != nil {
		return nil, err
	}
	for i, t := range s {
		r.noteTable(c, t, i == 1, "examples in "+string(t.Format))
	}
	if err := r.readSideColumns(c, s); err != nil {
		return nil, err
	}
	switch {
	case r.Image != "":
		err = r.addManifest(ctx, c, s)
	case r.Text != "":
		err = r.addText(ctx, c, s)
	default:
		err = r.addFeatures(c, s)
	}
	return c, err
}

func (r reader) addManifest(ctx context.Context, c *contents, s sheets) error {
	var paths []string
	for _, t := range s {
		names, err := sheets{t}.column("image", r.Image)
		if err != nil {
			return err
		}
		root := r.ImageRoot
		if root == "" {
			root = filepath.Dir(t.Name)
		}
		for row, name := range names.cells {
			if name == "" {
				return fmt.Errorf("%s: the image's path is missing", names.where(row))
			}
			paths = append(paths, imagePath(root, name))
		}
	}
	return r.addPhotos(ctx, c, paths)
}

// imagePath resolves a path from a manifest, which may have been written on Windows.
func imagePath(root, name string) string {
	name = strings.ReplaceAll(name, `\`, "/")
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(root, name)
}

// addRecords adds the rows of the sheets, as the description reads them.
func (c *contents) addRecords(s sheets) error {
	var records [][]byte
	for _, t := range s {
		more, err := c.description.Records(t, nil)
		if err != nil {
			return err
		}
		records = append(records, more...)
	}
	c.setRecords("table", records)
	return nil
}
