package job

import (
	"context"
	"encoding/json"
)

// Node is a job within a sweep.
type Node struct {
	Key   string `json:"key"`
	Label string `json:"label"` // for people, such as "train large seed=0"; not part of the key
	Job   Job    `json:"job"`
	// Essence, if set, is a fingerprint of the part of the job's inputs that decides its result. Jobs of
	// one essence are twins: one runs, and the others take its result.
	Essence string `json:"essence,omitzero"`
}

// Upload is a set of the user's files. Submitting stores it as if it were the result of a job with
// its key, so that jobs name it as they name any other input.
type Upload struct {
	Key   string `json:"key"` // a fingerprint of the content
	Label string `json:"label"`
	// Pack writes the files. It is called only if the store lacks the upload, and gives the same
	// files each time, so that an interrupted upload skips those that have arrived.
	Pack func(ctx context.Context, out Outputs) error `json:"-"`
}

// Graph is a planned sweep.
type Graph struct {
	Name    string   `json:"name"`
	Config  string   `json:"config"` // YAML that plans this sweep again
	Uploads []Upload `json:"uploads,omitempty"`
	Nodes   []Node   `json:"nodes"` // distinct, each after its inputs
	// Layout says which jobs hold the results of which point and seed. Only pulling reads it.
	Layout json.RawMessage `json:"layout,omitempty"`
}
