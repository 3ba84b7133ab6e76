package source

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"handoff/internal/dataset/imaging"
	"handoff/internal/format/table"
)

// findFolderLabels returns the file that labels a folder of images without classes, or "". Kaggle's
// ImageNet has it three folders above train/ and val/, and Tiny ImageNet has its own inside val/.
func findFolderLabels(dir string) string {
	const kaggle = "LOC_val_solution.csv"
	return findIn(dir, "val_annotations.txt", kaggle, "../"+kaggle, "../../../../"+kaggle)
}

// listLabelled sorts the images below dir into classes, by a file in which each line begins with an
// image's name and its class. The result is as if they had been moved into folders.
func listLabelled(dir, file string) (classFolders, error) {
	lines, err := table.ReadLines(file)
	if err != nil {
		return classFolders{}, err
	}
	classOf := map[string]string{}
	for i, line := range lines {
		fields := strings.FieldsFunc(line, func(r rune) bool { return r == ',' || r == ';' || r == '"' || unicode.IsSpace(r) })
		if len(fields) < 2 {
			continue // any image that it leaves without a class is refused below
		}
		name := imageID(fields[0])
		if earlier, found := classOf[name]; found && earlier != fields[1] {
			return classFolders{}, fmt.Errorf("%s, line %d: %s has the class %s, and earlier %s", file, i+1, name, fields[1], earlier)
		}
		classOf[name] = fields[1]
	}
	images, others, err := imaging.List(dir)
	if err != nil {
		return classFolders{}, err
	}
	byClass := map[string][]string{}
	for _, path := range images {
		class, found := classOf[imageID(filepath.Base(path))]
		if !found {
			return classFolders{}, fmt.Errorf("%s has no line for %s", file, path)
		}
		byClass[class] = append(byClass[class], path)
	}
	f := classFolders{
		classes: slices.Sorted(maps.Keys(byClass)),
		ignored: slices.DeleteFunc(others, func(path string) bool { return path == file }),
	}
	for _, class := range f.classes {
		f.images = append(f.images, byClass[class])
	}
	return f, nil
}

func imageID(name string) string {
	if imaging.HasImageExtension(name) {
		return strings.TrimSuffix(name, filepath.Ext(name))
	}
	return name
}
