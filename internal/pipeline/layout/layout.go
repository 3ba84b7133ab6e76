// Package layout says which jobs of a sweep hold the results of which point and seed, and what the
// user calls them. The planner writes it; the report job, pulling and exporting read it.
package layout

import (
	"encoding/json"
	"fmt"
)

// version is the version of the stored form of a Layout.
const version = 1

// Layout is the content of job.Graph.Layout.
type Layout struct {
	Keys   []string `json:"keys,omitempty"` // the swept keys: the first columns of every CSV
	Points []Point  `json:"points"`
	Report string   `json:"report,omitzero"` // the key of the report job

	Settings ReportSettings `json:"settings,omitzero"`
	// Sources is by the key of a job that gives a stage or scores. What has none cannot be exported.
	Sources map[string]Source `json:"sources,omitzero"`
	// Tables is by the key of an evaluation.
	Tables map[string]Table `json:"tables,omitzero"`
	// Reading says how each file was read, and which rows were left out. It names files, so no job's key has it.
	Reading []string `json:"reading,omitempty"`
}

// Point is one combination of the swept values.
type Point struct {
	// Label is the case's name and the grid's key=value pairs, joined by commas. It is empty if
	// nothing is swept.
	Label  string   `json:"label,omitzero"`
	Values []string `json:"values,omitempty"` // one for each of Layout.Keys, as the user would type it
	Runs   []Run    `json:"runs"`
}

// Run is one seed of one point.
type Run struct {
	Seed        int64             `json:"seed"`
	Data        map[string]string `json:"data,omitempty"` // the inputs from which dataset.Load gives the labels
	Evaluations []Evaluation      `json:"evaluations"`    // the cascade's, the deferral methods', or both
	Models      []Model           `json:"models,omitempty"`
}

// Evaluation names the parts of an evaluate job, which knows them only by position.
type Evaluation struct {
	Key string `json:"key"`
	// Stages names a cascade's stages, or else the plain classifier and then the expert.
	Stages []string `json:"stages"`
	// Labels is what the results call each stage alone, unless that is implied. Use StageLabels.
	Labels []string `json:"labels,omitempty"`
	// Agreement says that the stages are graded against one stage's answers, and not against labels.
	Agreement bool `json:"agreement,omitzero"`
	// Methods names the methods of learning to defer. A cascade's rules have their own names.
	Methods []string `json:"methods,omitempty"`
}

// Model is a named model or other stage. Either key may be empty.
type Model struct {
	Name  string `json:"name"`
	Train string `json:"train,omitzero"` // the key of a result with stage.WeightsFile and stage.HistoryFile
	Stage string `json:"stage,omitzero"` // the key of a result with probabilities
	// PerSeed says that each seed has a model of its own, although no train job makes it.
	PerSeed bool `json:"per_seed,omitzero"`
}

type stored struct {
	Version int `json:"version"`
	Layout
}

// Encode returns the stored form of the layout.
func (l Layout) Encode() (json.RawMessage, error) {
	return json.Marshal(stored{Version: version, Layout: l})
}

// Decode reads what Encode wrote.
func Decode(data []byte) (Layout, error) {
	var s stored
	if err := json.Unmarshal(data, &s); err != nil {
		return Layout{}, fmt.Errorf("reading the sweep's layout: %w", err)
	}
	if s.Version != version {
		return Layout{}, fmt.Errorf("the sweep's layout has version %d, and this release reads version %d", s.Version, version)
	}
	for _, p := range s.Points {
		if len(p.Values) != len(s.Keys) {
			return Layout{}, fmt.Errorf("point %q of the sweep's layout has %d values for %d keys", p.Label, len(p.Values), len(s.Keys))
		}
	}
	return s.Layout, nil
}
