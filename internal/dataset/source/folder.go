package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/dataset/imaging"
)

// classFolders is the images below train/ or test/.
type classFolders struct {
	classes []string
	images  [][]string // by class
	ignored []string
}

var errNoClasses = errors.New("has no images in folders named after their classes")

func listClasses(dir string) (classFolders, error) {
	var f classFolders
	entries, err := imaging.ReadDir(dir)
	if err != nil {
		return f, err
	}
	for _, e := range entries {
		if !e.IsDir {
			f.ignored = append(f.ignored, e.Path)
			continue
		}
		images, others, err := imaging.List(e.Path)
		if err != nil {
			return f, err
		}
		f.classes, f.images, f.ignored = append(f.classes, e.Name), append(f.images, images), append(f.ignored, others...)
	}
	if !slices.ContainsFunc(f.images, func(images []string) bool { return len(images) > 0 }) {
		return f, fmt.Errorf("%s %w, as in %[1]s/CLASS/IMAGE", dir, errNoClasses)
	}
	return f, nil
}

// rows returns the path and the label of each image.
func (f classFolders) rows(classes []string) (paths []string, labels []int32) {
	for i, images := range f.images {
		label, _ := slices.BinarySearch(classes, f.classes[i])
		paths, labels = append(paths, images...), append(labels, slices.Repeat([]int32{int32(label)}, len(images))...)
	}
	return paths, labels
}

// listTest returns the first of the test folders that has classes, or else one that a file labels.
// In ImageNet's own layout test/ has neither, and val/ serves.
func (r reader) listTest(train classFolders) (classFolders, error) {
	var problem error
	var labelled, labels string
	for _, name := range []string{"test", "val", "valid", "validation"} {
		dir := findIn(r.Path, name)
		if dir == "" {
			continue
		}
		test, err := listClasses(dir)
		if slices.Equal(test.classes, []string{"images"}) && !slices.Contains(train.classes, "images") { // as in Tiny ImageNet
			err = errNoClasses
		}
		switch {
		case err == nil:
			return test, nil
		case !errors.Is(err, errNoClasses):
			problem = err
			continue
		}
		problem = fmt.Errorf("%s %w. Move each image to %[1]s/CLASS/IMAGE; or, for ImageNet's val folder, "+
			"put LOC_val_solution.csv, whose lines begin with an image's name and its class, into %[3]s", dir, errNoClasses, r.Path)
		if file := findFolderLabels(dir); file != "" {
			labelled, labels = dir, file
		}
	}
	if labelled != "" {
		return listLabelled(labelled, labels)
	}
	return classFolders{}, problem
}

func (r reader) readFolder(ctx context.Context) (*contents, error) {
	trainDir := findIn(r.Path, "train")
	if trainDir == "" {
		return nil, fmt.Errorf("%s has no folder train; source folder takes train/CLASS/IMAGE, and the same under test/ or val/", r.Path)
	}
	train, err := listClasses(trainDir)
	if err != nil {
		return nil, err
	}
	if len(train.classes) < 2 {
		return nil, fmt.Errorf("%s has only the class %s, and there must be at least two", trainDir, train.classes[0])
	}
	test, err := r.listTest(train)
	if err != nil {
		return nil, err
	}
	var untrained, empty []string
	for i, class := range test.classes {
		at, found := slices.BinarySearch(train.classes, class)
		if len(test.images[i]) > 0 && (!found || len(train.images[at]) == 0) {
			untrained = append(untrained, class)
		}
	}
	if len(untrained) > 0 {
		return nil, fmt.Errorf("%s: these classes are in test but not in train: %s", r.Path, dataset.Abbreviate(untrained, ", "))
	}

	trainPaths, trainLabels := train.rows(train.classes)
	testPaths, testLabels := test.rows(train.classes)
	c := newContents(train.classes, trainLabels, testLabels)
	for i, class := range train.classes {
		if len(train.images[i]) == 0 {
			empty = append(empty, class)
		}
	}
	if len(empty) > 0 {
		c.warn("these classes have a folder and no images: %s", dataset.Abbreviate(empty, ", "))
	}
	if ignored := slices.Concat(train.ignored, test.ignored); len(ignored) > 0 {
		c.warn("ignoring files that are not images of a class (%d), such as %s", len(ignored), ignored[0])
	}
	return c, r.addPhotos(ctx, c, append(trainPaths, testPaths...))
}
