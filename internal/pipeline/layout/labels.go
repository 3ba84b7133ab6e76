package layout

import (
	"slices"
	"strings"
)

// SoleExpert is the name of the stage that a config's section `expert:` describes, and its label in the results.
const SoleExpert = "expert"

// ModelPrefix begins the label of each stage that is a model, whatever the user calls that model.
const ModelPrefix = "model:"

const expertPrefix = SoleExpert + ":"

// ModelLabel returns what the results call a model alone.
func ModelLabel(name string) string { return ModelPrefix + name }

// ExpertLabel returns what the results call an expert alone. The sole expert has no name of their own.
func ExpertLabel(ownName string) string {
	if ownName == "" {
		return SoleExpert
	}
	return expertPrefix + ownName
}

// IsStageLabel reports whether the results might call some stage alone by this name.
func IsStageLabel(name string) bool {
	return name == SoleExpert || strings.HasPrefix(name, ModelPrefix) || strings.HasPrefix(name, expertPrefix)
}

// NewEvaluation names the stages of an evaluation. It stores no labels that the names imply, as they
// would change the keys of reports in released stores.
func NewEvaluation(stages, labels []string) Evaluation {
	e := Evaluation{Stages: stages}
	if !slices.Equal(labels, e.StageLabels()) {
		e.Labels = labels
	}
	return e
}

// StageLabels returns what the results call each stage alone.
func (e Evaluation) StageLabels() []string {
	if e.Labels != nil {
		return e.Labels
	}
	labels := slices.Clone(e.Stages)
	for i, name := range labels {
		if name != SoleExpert {
			labels[i] = ModelLabel(name)
		}
	}
	return labels
}
