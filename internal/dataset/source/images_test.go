package source

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"handoff/internal/dataset"
	"handoff/internal/dataset/datatest"
	"handoff/internal/dataset/imaging"
	"handoff/internal/dataset/loader"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
)

func picture(row int) imaging.Picture {
	return datatest.Picture(imaging.Size{Height: 6, Width: 8, Channels: 3}, 0, row)
}

func TestUntidyFolder(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	datatest.Image(t, at("train/ant/b.png"), picture(1))
	must(0, os.Rename(datatest.Image(t, at("a.png"), picture(0)), at("train/ant/a.JPEG")))(t)
	must(0, os.Symlink(datatest.Image(t, filepath.Join(elsewhere, "c.png"), picture(2)), at("train/ant/c.PNG")))(t)
	datatest.Image(t, at("train/ant/0/deep.png"), picture(3))
	must(0, os.Symlink(dir, at("train/ant/loop")))(t)
	must(0, os.Symlink(filepath.Dir(datatest.Image(t, filepath.Join(elsewhere, "bees", "猫.png"), picture(4))), at("train/bée")))(t)
	datatest.Image(t, at("val/be\u0301e/e.png"), picture(5))
	datatest.Image(t, at("test/unlabelled.png"), picture(6))
	for _, litter := range []string{"train/.DS_Store", "train/ant/._b.png", "train/ant/Thumbs.db", "train/__MACOSX/x", "train/ant/notes.txt"} {
		datatest.Write(t, at(litter), []byte("litter"))
	}

	src := open(t, "source: folder, path: %q, holdout: 0", dir)
	d := load(t, src, 0)
	if got := fmt.Sprint(d.Info.Classes, d.Train.Labels, d.Test.Labels); got != "[ant bée] [0 0 0 0 1] [1]" {
		t.Fatalf("got %s", got)
	}
	for row := range 6 {
		if !bytes.Equal(d.examples(t, []int32{int32(row)}).Pixels, picture(row).Pixels) {
			t.Errorf("row %d has the wrong pixels", row)
		}
	}
	if len(src.Warnings) != 1 || !strings.Contains(src.Warnings[0], "notes.txt") {
		t.Errorf("the warnings are %q", src.Warnings)
	}
	moved := filepath.Join(t.TempDir(), "moved")
	must(0, os.Remove(at("train/ant/loop")))(t)
	must(0, os.Rename(dir, moved))(t)
	if keys(open(t, "source: folder, path: %q, holdout: 0", moved), 0, dataset.Examples) != keys(src, 0, dataset.Examples) {
		t.Error("moving the folder changed a key")
	}
	datatest.Image(t, filepath.Join(moved, "val/wasp/f.png"), picture(7))
	refuses(t, "in test but not in train: wasp", "source: folder, path: %q", moved)
}

func TestImageSizes(t *testing.T) {
	dir := datatest.Folder(t, 2, 2, 1, 16)
	for settings, want := range map[string][3]int{"": {224, 256, 3}, "image_size: 14, channels: 1": {14, 16, 1}, "image_size: 8, center_crop: 1": {8, 8, 3}} {
		if in := open(t, "source: folder, path: %q, %s", dir, settings).Info.Input; [3]int{in.Height, in.StoredWidth, in.Channels} != want {
			t.Errorf("%s: got %+v", settings, in)
		}
	}
}

func TestUnreadableImages(t *testing.T) {
	dir := datatest.Folder(t, 2, 3, 1, 16)
	const settings = "source: folder, path: %q, image_size: 8, holdout: 0"

	// Only decoding finds this one: its header and its end are sound.
	hidden := datatest.Image(t, filepath.Join(dir, "train/n00000000/hidden.png"), picture(0))
	file := must(os.ReadFile(hidden))(t)
	clear(file[50:70])
	datatest.Write(t, hidden, file)
	var b job.Builder
	open(t, settings, dir).Plan(&b, 0)
	if _, err := datatest.Run(t, b.Graph()); !fault.IsInput(err) || !strings.Contains(err.Error(), hidden) {
		t.Errorf("got %v", err)
	}

	cut, dangling := filepath.Join(dir, "val/n00000001/000003.JPEG"), filepath.Join(dir, "train/n00000001/link.jpg")
	must(0, os.Truncate(cut, must(os.Stat(cut))(t).Size()-20))(t)
	must(0, os.Symlink(filepath.Join(dir, "absent"), dangling))(t)
	refuses(t, cut+": the file is truncated", settings, dir)
	refuses(t, dangling+": no such file", settings, dir)

	d := load(t, open(t, settings+", skip_unreadable: true", dir), 0)
	if got := fmt.Sprint(d.Train.Rows, d.Test.Rows, d.examples(t, d.Train.Rows).Rows); got != "[0 1 2 4 5 6] [8] 6" {
		t.Errorf("got %s", got)
	}
}

func TestManifestIsScatteredOverParallelJobs(t *testing.T) {
	const rows = 2*partImages + 10
	dir := t.TempDir()
	datatest.Image(t, filepath.Join(dir, "img", "0.png"), picture(0))
	datatest.Image(t, filepath.Join(dir, "img", "1.png"), picture(1))
	manifest := "file,label\n" + strings.Repeat("img/0.png,cat\n", rows/2) + strings.Repeat("img\\1.png,dog\n", rows/2)
	src := open(t, "source: csv, path: %q, image: file", datatest.Write(t, filepath.Join(dir, "all.csv"), []byte(manifest)))
	if len(src.contents.parts) != 3 {
		t.Errorf("%d parts, want 3", len(src.contents.parts))
	}
	d := load(t, src, 0)
	for batch, err := range must(loader.Open(t.Context(), d.env, d.Info, d.Train.Rows))(t).Scan(t.Context(), 200) {
		dogs, size := 0, picture(0).Len()
		for i, at := range must(batch, err)(t).At {
			label := int(d.Train.Labels[at])
			if dogs += label; !bytes.Equal(batch.Table.Pixels[i*size:][:size], picture(label).Pixels) {
				t.Fatalf("row %d has the wrong pixels", batch.Rows[i])
			}
		}
		if len(batch.At) == 200 && (dogs < 65 || dogs > 135) {
			t.Errorf("200 rows in stored order have %d dogs", dogs)
		}
	}
}

func TestCheXpert(t *testing.T) {
	dir := datatest.CheXpert(t, 50, 16)
	renamed := filepath.Join(filepath.Dir(dir), "x-rays")
	must(0, os.Rename(dir, renamed))(t)
	d := load(t, open(t, "source: chexpert, path: %q, image_size: 14", renamed), 0)
	if got := []int{d.Train.Len(), d.Holdout.Len(), d.Test.Len(), len(d.Info.Tasks)}; !slices.Equal(got, []int{80, 10, 10, 5}) {
		t.Fatalf("got %v", got)
	}
	lines := strings.Split(string(must(os.ReadFile(filepath.Join(renamed, "train.csv")))(t)), "\n")
	header, values := strings.Split(lines[0], ","), map[string]int32{"": 0, "0.0": 0, "1.0": 1, "-1.0": dataset.Missing}
	for _, s := range d.Splits() {
		for i, row := range s.Rows {
			cells := strings.Split(lines[1+row], ",")
			for task, name := range d.Info.Tasks {
				if want := values[cells[slices.Index(header, name)]]; s.Labels[5*i+task] != want {
					t.Fatalf("row %d, %s: got %d, want %d", row, name, s.Labels[5*i+task], want)
				}
			}
			if (d.Info.Groups[s.Groups[i]] == "devices") != (cells[len(cells)-1] == "1.0") || !slices.Contains(s.Rows, row^1) {
				t.Fatalf("row %d is in the wrong group, or apart from its patient's other row", row)
			}
		}
	}
	if !slices.Contains(d.Train.Labels, dataset.Missing) || len(d.examples(t, d.Test.Rows).Pixels) != 10*16*16*3 {
		t.Error("no label is masked, or the images have the wrong size")
	}
}
