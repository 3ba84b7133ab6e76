package planner

import (
	"cmp"

	"handoff/internal/deferral"
	"handoff/internal/pipeline/layout"
)

func init() {
	sources["predictions"] = func(r *run, name string) stageSource { return importedSource{r, name} }
}

// importedSource is a model whose predictions are in the user's files.
type importedSource struct {
	*run
	name string
}

func (s importedSource) columns() deferral.Columns { return s.imports.current[s.name].spec.Columns() }

func (s importedSource) plan(trainRows bool) (planned, error) {
	keys, m := s.importStage(s.name, trainRows), s.imports.current[s.name]
	s.exportable[keys.stage] = layout.Source{Kind: layout.Imported, Form: cmp.Or(m.spec.Test, m.spec.Train), HeaderOrder: m.order}
	return keys, nil
}
