package compare

import (
	"slices"
	"strings"

	"handoff/internal/deferral/logged"
	"handoff/internal/fault"
	"handoff/internal/pipeline/yamltree"
)

// Log is the flags that say how to read a log. Path is empty if the models' predictions are files.
type Log struct {
	Path, TestPath  string
	Models          []string // cheapest first
	Columns         []string // each NAME.ROLE=COLUMN
	ID, Text, Group string
	Features        []string
	LabelFrom       string
	SkipIncomplete  bool
}

func (l Log) data() section {
	data := section{
		"source": "log", "path": l.Path, "test_path": l.TestPath, "id": l.ID, "text": l.Text, "group": l.Group,
		"features": l.Features, "label_from": l.LabelFrom,
	}
	if l.SkipIncomplete {
		data["skip_incomplete"] = true
	}
	return data
}

// models returns each model's `columns:`.
func (l Log) models() ([]section, error) {
	if len(l.Models) < 2 {
		return nil, fault.Inputf("--models: name two or more of the log's models, cheapest first, as in --models small,large")
	}
	columns := make([]section, len(l.Models))
	for i, name := range l.Models {
		columns[i] = section{"prefix": name}
	}
	for _, text := range l.Columns {
		key, column, _ := strings.Cut(text, "=")
		dot := strings.LastIndex(key, ".")
		if dot < 0 || column == "" {
			return nil, fault.Inputf("--column: %q must be NAME.ROLE=COLUMN, as in small.confidence=p_top", text)
		}
		name, role := strings.TrimSpace(key[:dot]), strings.TrimSpace(key[dot+1:])
		switch model := slices.Index(l.Models, name); {
		case model < 0:
			return nil, fault.Inputf("--column: %s", yamltree.Unknown("model", name, l.Models))
		case !slices.Contains(logged.RoleNames(), role):
			return nil, fault.Inputf("--column: %s", yamltree.Unknown("role", role, logged.RoleNames()))
		case role == logged.SignalsRole:
			signals, _ := columns[model][role].([]string)
			columns[model][role] = append(signals, column)
		case columns[model][role] != nil:
			return nil, fault.Inputf("--column: %s is given twice", key)
		default:
			columns[model][role] = column
		}
	}
	models := make([]section, len(columns))
	for i := range models {
		models[i] = section{"columns": columns[i]}
	}
	return models, nil
}
