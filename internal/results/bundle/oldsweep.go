package bundle

import (
	"cmp"

	"handoff/internal/deferral/imported"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/train"
	"handoff/internal/pipeline/layout"
)

// impliedSources returns layout.Layout.Sources for a sweep of the first release, which recorded none.
// It needs to know only the kinds of job which that release had.
func impliedSources(graph job.Graph) (map[string]layout.Source, error) {
	sources := map[string]layout.Source{}
	for _, n := range graph.Nodes {
		var err error
		switch j := n.Job; j.Kind {
		case "extract":
			var spec train.ExtractSpec
			err = j.Decode(&spec)
			sources[n.Key] = layout.Source{
				Kind: layout.Network, Weights: j.Inputs[train.WeightsInput], Loss: &spec.Loss, Precision: spec.Precision,
				ExpertModel: j.Inputs[train.ExpertModelInput],
			}
		case "import":
			var spec imported.Spec
			err = j.Decode(&spec)
			sources[n.Key] = layout.Source{Kind: layout.Imported, Form: cmp.Or(spec.Test, spec.Train)}
		case "posthoc":
			sources[n.Key] = layout.Source{Kind: layout.Rule}
		case "expert":
			sources[n.Key] = layout.Source{Kind: layout.Expert}
		}
		if err != nil {
			return nil, err
		}
	}
	return sources, nil
}
