package source

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/format/table"
)

const (
	chexpertTestShare = 0.1
	chexpertPath      = "Path"
	chexpertDevices   = "Support Devices"
)

var patientFolder = regexp.MustCompile(`patient\d+`)

func chexpertClasses() []string { return []string{"negative", "positive"} }

func chexpertGroups() []string { return []string{"no-devices", "devices"} }

// chexpertTasks returns the observations to learn: by default those of the competition.
func (r reader) chexpertTasks() []string {
	if len(r.Label) > 0 {
		return r.Label
	}
	return []string{"Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Pleural Effusion"}
}

// readCheXpert reads train.csv as it is distributed. The test rows are drawn from it by patient.
func (r reader) readCheXpert(ctx context.Context) (*contents, error) {
	file := r.Path
	if isDir(file) {
		if file = findIn(r.Path, "train.csv", "CheXpert-v1.0-small/train.csv", "CheXpert-v1.0/train.csv"); file == "" {
			return nil, fmt.Errorf("%s has no train.csv; data.path must be the folder CheXpert-v1.0-small", r.Path)
		}
	}
	tasks := r.chexpertTasks()
	t, err := table.ReadFile(file, r.tableOptions(append([]string{chexpertPath}, tasks...)))
	if err != nil {
		return nil, err
	}
	labels, err := observations(t, tasks)
	if err != nil {
		return nil, err
	}
	c := newContents(chexpertClasses(), labels, nil)
	c.labels.Info.TrainRows, c.testShare = t.Len(), chexpertTestShare
	if len(tasks) > 1 {
		c.labels.Info.Tasks = tasks
	}
	if r.Group == "" {
		devices, err := observations(t, []string{chexpertDevices})
		if err != nil {
			return nil, err
		}
		for row := range devices {
			devices[row] = max(devices[row], 0) // an uncertain device counts as none
		}
		c.sides.GroupNames, c.sides.Groups = chexpertGroups(), devices
	}
	if err := r.readSideColumns(c, sheets{t}); err != nil {
		return nil, err
	}

	names, err := sheets{t}.column("path", chexpertPath)
	if err != nil {
		return nil, err
	}
	patients, paths := column{make([]string, t.Len()), names.where}, make([]string, t.Len())
	for row, name := range names.cells {
		if patients.cells[row] = patientFolder.FindString(name); patients.cells[row] == "" {
			return nil, fmt.Errorf("%s: %q names no patient, as train/patient00001/study1/view1_frontal.jpg does", names.where(row), name)
		}
		// The paths begin with the name of the folder that holds the file, which may have been renamed.
		if top, rest, _ := strings.Cut(name, "/"); strings.HasPrefix(top, "CheXpert") {
			name = rest
		}
		paths[row] = imagePath(filepath.Dir(file), name)
	}
	if err := c.setUnits(patients); err != nil {
		return nil, err
	}
	return c, r.addPhotos(ctx, c, paths)
}

// observations reads columns as rows x columns of labels. An observation that the report does not
// mention is negative, and an uncertain one is masked.
func observations(t *table.Table, names []string) ([]int32, error) {
	columns, err := pickColumns(t, names)
	if err != nil {
		return nil, err
	}
	labels := make([]int32, t.Len()*len(columns))
	for i := range labels {
		row, column := i/len(columns), columns[i%len(columns)]
		switch v, err := t.Number(row, column); {
		case err != nil:
			return nil, err
		case math.IsNaN(v):
		case slices.Contains([]float64{0, 1, dataset.Missing}, v):
			labels[i] = int32(v)
		default:
			return nil, fmt.Errorf("%s: the label %v is out of range; it must be 1, 0, -1 or blank", t.Where(row, column), v)
		}
	}
	return labels, nil
}
