package pull

import (
	"context"
	"fmt"
	"path"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral/stage"
	"handoff/internal/format/npy"
	"handoff/internal/pipeline/layout"
	"handoff/internal/results/report"
)

// labelsName is taken in a folder of predictions, so a model of that name gets another.
const labelsName = "labels"

// fetchModels writes the weights and predictions that were asked for, and lists those that are missing.
func (p *puller) fetchModels(ctx context.Context) ([]string, error) {
	var missing []string
	for i, name := range layout.PointNames(p.layout.Points) {
		point := p.layout.Points[i]
		for _, run := range point.Runs {
			absent, err := p.fetchRun(ctx, run, path.Join(name, fmt.Sprint("seed-", run.Seed)))
			if err != nil {
				return nil, err
			}
			for _, what := range absent {
				missing = append(missing, what+" of "+report.DescribeRun(point.Label, run.Seed))
			}
		}
	}
	return missing, nil
}

func (p *puller) fetchRun(ctx context.Context, run layout.Run, dir string) (missing []string, err error) {
	names := []string{labelsName}
	for _, model := range run.Models {
		names = append(names, model.Name)
	}
	names = layout.SafeNames(names)[1:]
	var data *dataset.Data
	if p.options.Predictions {
		if data, err = p.fetchLabels(ctx, run, path.Join(predictionsFolder, dir)); err != nil {
			return nil, err
		}
	}
	for i, model := range run.Models {
		switch {
		case !p.options.Weights || model.Train == "":
		case p.manifests[model.Train] == nil:
			missing = append(missing, model.Name+"'s weights")
		default:
			if err := p.fetchWeights(ctx, model.Train, path.Join(modelsFolder, dir, names[i]+".safetensors")); err != nil {
				return nil, err
			}
		}
		switch {
		case !p.options.Predictions || model.Stage == "":
		case data == nil || p.manifests[model.Stage] == nil:
			missing = append(missing, model.Name+"'s predictions")
		default:
			if err := p.fetchPredictions(ctx, model.Stage, data, path.Join(predictionsFolder, dir, names[i]+".test.npy")); err != nil {
				return nil, err
			}
		}
	}
	return missing, nil
}

func (p *puller) fetchWeights(ctx context.Context, key, name string) error {
	weights, err := p.ledger.ReadFile(ctx, p.manifests[key], stage.WeightsFile)
	if err != nil {
		return err
	}
	return p.out.Write(name, weights)
}

// testShape is rows x tasks, without the axis of a single task.
func testShape(data *dataset.Data) []int {
	if tasks := len(data.Info.Tasks); tasks > 1 {
		return []int{data.Test.Len(), tasks}
	}
	return []int{data.Test.Len()}
}

// fetchLabels writes the test rows' labels, and which rows they are. It returns nil if the data has
// not been split yet.
func (p *puller) fetchLabels(ctx context.Context, run layout.Run, dir string) (*dataset.Data, error) {
	in, finished, err := p.inputs(ctx, run.Data)
	if err != nil || !finished || len(run.Data) == 0 {
		return nil, err
	}
	data, err := dataset.Load(ctx, in)
	if err != nil {
		return nil, err
	}
	labels, rows := make([]int64, len(data.Test.Labels)), make([]int64, data.Test.Len())
	for i, label := range data.Test.Labels {
		labels[i] = int64(label)
	}
	for i, id := range data.Test.Rows {
		if rows[i] = int64(id); rows[i] >= int64(data.Info.TrainRows) {
			rows[i] -= int64(data.Info.TrainRows)
		}
	}
	if len(labels) != len(rows)*len(data.Info.Tasks) {
		return nil, fmt.Errorf("the stored split has %d test labels for %d rows", len(labels), len(rows))
	}
	if err := p.out.Write(path.Join(dir, labelsName+".test.npy"), npy.Encode(testShape(data), labels)); err != nil {
		return nil, err
	}
	return data, p.out.Write(path.Join(dir, "test_rows.npy"), npy.Encode([]int{len(rows)}, rows))
}

func (p *puller) fetchPredictions(ctx context.Context, key string, data *dataset.Data, name string) error {
	in, _, err := p.inputs(ctx, map[string]string{key: key})
	if err != nil {
		return err
	}
	reader, err := stage.Open(ctx, in, key)
	if err != nil {
		return err
	}
	if !reader.NamesClasses(stage.Test) {
		return nil // a logged model may have grades alone
	}
	if reader.Tasks != len(data.Info.Tasks) {
		return fmt.Errorf("%s would have %d tasks, and the data has %d", name, reader.Tasks, len(data.Info.Tasks))
	}
	var wide []float64
	err = reader.Scan(ctx, stage.Test, data.Test.Len(), func(row, task int, p []float64) {
		if row == 0 && task == 0 { // the file has proved to be this large
			wide = make([]float64, 0, len(data.Test.Labels)*len(p))
		}
		wide = append(wide, p...)
	})
	if err != nil {
		return err
	}
	shape := append(testShape(data), reader.Classes)
	if slices.ContainsFunc(wide, func(v float64) bool { return float64(float32(v)) != v }) {
		return p.out.Write(name, npy.Encode(shape, wide))
	}
	narrow := make([]float32, len(wide))
	for i, v := range wide {
		narrow[i] = float32(v)
	}
	return p.out.Write(name, npy.Encode(shape, narrow))
}
