package pull

import (
	"context"
	"fmt"
	"path"

	"handoff/internal/deferral/stage"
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
	var arrays *predictions
	if p.options.Predictions {
		if arrays, err = p.fetchLabels(ctx, run, path.Join(predictionsFolder, dir)); err != nil {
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
		case arrays == nil || p.manifests[model.Stage] == nil:
			missing = append(missing, model.Name+"'s predictions")
		default:
			if err := arrays.fetchStage(ctx, model.Stage, names[i]); err != nil {
				return nil, err
			}
		}
	}
	for i := 0; arrays != nil && err == nil && i < len(run.Evaluations); i++ {
		err = arrays.fetchScores(ctx, run.Evaluations[i])
	}
	return missing, err
}

func (p *puller) fetchWeights(ctx context.Context, key, name string) error {
	weights, err := p.ledger.ReadFile(ctx, p.manifests[key], stage.WeightsFile)
	if err != nil {
		return err
	}
	return p.out.Write(name, weights)
}
