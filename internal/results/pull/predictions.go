package pull

import (
	"context"
	"fmt"
	"math"
	"path"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/deferral/evaluate"
	"handoff/internal/deferral/stage"
	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
	"handoff/internal/pipeline/layout"
)

// predictions writes the arrays of one run, with which a method can be tried on exactly its rows.
type predictions struct {
	*puller
	dir  string
	data *dataset.Data
}

// eachSplit visits the splits that have rows.
func (p *predictions) eachSplit(visit func(stage.Split, *dataset.Split) error) error {
	for _, name := range []stage.Split{stage.Train, stage.Holdout, stage.Calibration, stage.Test} {
		if split := p.data.Splits()[string(name)]; split.Len() > 0 {
			if err := visit(name, split); err != nil {
				return err
			}
		}
	}
	return nil
}

// write writes some arrays of a split, each under its stem.
func (p *predictions) write(split stage.Split, arrays map[string][]byte) error {
	for stem, content := range arrays {
		if err := p.out.Write(path.Join(p.dir, stem+"."+string(split)+".npy"), content); err != nil {
			return err
		}
	}
	return nil
}

// fetchLabels writes each split's labels, and which rows they are. It returns nil if the data has not
// been split yet.
func (p *puller) fetchLabels(ctx context.Context, run layout.Run, dir string) (*predictions, error) {
	in, finished, err := p.inputs(ctx, run.Data)
	if err != nil || !finished || len(run.Data) == 0 {
		return nil, err
	}
	data, err := dataset.Load(ctx, in)
	if err != nil {
		return nil, err
	}
	out := &predictions{p, dir, data}
	return out, out.eachSplit(func(name stage.Split, split *dataset.Split) error {
		if len(split.Labels) != split.Len()*len(data.Info.Tasks) {
			return fmt.Errorf("the stored split has %d %s labels for %d rows", len(split.Labels), name, split.Len())
		}
		shape := data.Info.Shape(split.Len())
		arrays := map[string][]byte{labelsName: npy.Encode(shape, npy.Int64s(split.Labels))}
		if len(split.Truth) == len(split.Labels) && !slices.Equal(split.Truth, split.Labels) {
			arrays[labelsName+".clean"] = npy.Encode(shape, npy.Int64s(split.Truth))
		}
		if err := out.write(name, arrays); err != nil {
			return err
		}
		return p.out.Write(path.Join(dir, string(name)+"_rows.npy"), npy.Encode(shape[:1], data.Info.FileRows(split.Rows)))
	})
}

// fetchStage writes a stage's probabilities and, if those do not tell all, its other columns.
func (p *predictions) fetchStage(ctx context.Context, key, name string) error {
	in, _, err := p.inputs(ctx, map[string]string{key: key})
	if err != nil {
		return err
	}
	reader, err := stage.Open(ctx, in, key)
	if err != nil {
		return err
	}
	if reader.Tasks%len(p.data.Info.Tasks) != 0 { // a second net has them once for each expert
		return fmt.Errorf("%s's predictions would have %d tasks, and the data has %d", name, reader.Tasks, len(p.data.Info.Tasks))
	}
	return p.eachSplit(func(split stage.Split, rows *dataset.Split) (err error) {
		arrays := map[string][]byte{}
		if reader.NamesClasses(split) {
			if arrays[name], err = reader.ProbabilitiesFile(ctx, split, rows.Len()); err != nil {
				return err
			}
		}
		if reader.Covers(split) && (reader.Table != nil || !reader.HasProbabilities(split)) {
			columns, err := reader.ColumnFiles(ctx, split, rows.Labels)
			if err != nil {
				return err
			}
			for column, content := range columns {
				arrays[name+"."+column] = content
			}
		}
		return p.write(split, arrays)
	})
}

// fetchScores writes the deferral scores of the methods that put one threshold on theirs.
func (p *predictions) fetchScores(ctx context.Context, e layout.Evaluation) error {
	kind, _ := evaluate.Spec{}.Kind()
	at := slices.IndexFunc(p.graph.Nodes, func(n job.Node) bool { return n.Key == e.Key && n.Job.Kind == kind })
	if at < 0 || p.manifests[e.Key] == nil {
		return nil // the report names it as missing
	}
	in, finished, err := p.inputs(ctx, p.graph.Nodes[at].Job.Inputs)
	if err != nil || !finished {
		return err
	}
	result, recipes, err := p.readEvaluation(ctx, p.graph.Nodes[at])
	if err != nil || len(result.Tasks) == 0 {
		return err
	}
	names := slices.Clone(e.Methods)
	for _, m := range result.Tasks[0].Methods[min(len(names), len(result.Tasks[0].Methods)):] {
		names = append(names, m.Rule)
	}
	names = layout.SafeNames(names)
	scores := evaluate.Scores(in, p.data)
	for k, m := range result.Tasks[0].Methods {
		if rule, _ := deferral.Lookup(m.Rule); rule.Learns() && !rule.Trained() || m.Diagnostic {
			continue
		}
		err := p.eachSplit(func(split stage.Split, rows *dataset.Split) error {
			if split == stage.Train {
				return nil
			}
			byTask := make([][][]float64, len(p.data.Info.Tasks)) // nil for a task without results
			for i, task := range result.Tasks {
				index := max(0, slices.Index(p.data.Info.Tasks, task.Name))
				if byTask[index], err = scores(ctx, recipes[i][k], split, index); err != nil || byTask[index] == nil {
					return err
				}
			}
			return p.write(split, map[string][]byte{names[k] + ".scores": p.encodeScores(byTask, rows.Len(), len(recipes[0][k].Scorers))})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *predictions) readEvaluation(ctx context.Context, node job.Node) (*evaluate.Result, [][]evaluate.Recipe, error) {
	var spec evaluate.Spec
	if err := node.Job.Decode(&spec); err != nil {
		return nil, nil, err
	}
	in, _, err := p.inputs(ctx, map[string]string{node.Key: node.Key})
	if err != nil {
		return nil, nil, err
	}
	result, err := evaluate.ReadResult(ctx, in, node.Key)
	if err != nil {
		return nil, nil, err
	}
	recipes, err := result.ReadRecipes(ctx, in, node.Key, spec)
	return result, recipes, err
}

// encodeScores lays scores out as a rule's `scores:` reads them: rows x tasks x stages or experts, without an axis of one.
func (p *predictions) encodeScores(byTask [][][]float64, rows, stages int) []byte {
	var columns [][]float64
	for _, own := range byTask {
		if own == nil {
			own = slices.Repeat([][]float64{slices.Repeat([]float64{math.NaN()}, rows)}, stages)
		}
		columns = append(columns, own...)
	}
	shape := p.data.Info.Shape(rows)
	if stages > 1 {
		shape = append(shape, stages)
	}
	return npy.Encode(shape, npy.Stack(columns))
}
