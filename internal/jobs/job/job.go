// Package job defines the unit of work, as the planner, the coordinator and the job kinds all see
// it. It knows nothing of queues, stores or models.
package job

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
)

// Device is the class of hardware that a job needs.
type Device string

// The device classes. A light job trains no base model, and runs on any worker's CPU.
const (
	Light Device = ""
	CPU   Device = "cpu"
	CUDA  Device = "cuda"
)

// Spec is the settings of one kind of job. Its JSON form is hashed into the job's key, so it holds
// all that changes the result and nothing else: no paths, no names, and defaults filled in. Tag a
// field `omitzero` unless its zero value needs telling apart, so that new fields keep old keys.
type Spec interface {
	// Kind returns the kind's name and version. The version rises when equal specs and inputs
	// would give another result than before.
	Kind() (name string, version int)
}

// Job is a spec applied to named inputs. Jobs with equal keys give equal results.
type Job struct {
	Kind    string            `json:"kind"`
	Version int               `json:"version"`
	Device  Device            `json:"device,omitempty"`
	Spec    json.RawMessage   `json:"spec"`
	Inputs  map[string]string `json:"inputs,omitempty"` // name -> key of a job or an upload
}

// New returns the job that applies spec to inputs.
func New(spec Spec, device Device, inputs map[string]string) (Job, error) {
	kind, version := spec.Kind()
	raw, err := json.Marshal(spec)
	if err != nil {
		return Job{}, fmt.Errorf("encoding the settings of a %s job: %w", kind, err)
	}
	// A second pass through maps sorts the fields, so that reordering a struct keeps its keys.
	var tree any
	if err := decodeExact(raw, &tree); err != nil {
		return Job{}, err
	}
	if raw, err = json.Marshal(tree); err != nil {
		return Job{}, err
	}
	return Job{Kind: kind, Version: version, Device: device, Spec: raw, Inputs: inputs}, nil
}

// Key returns the SHA-256 of the job's compact JSON form, in hexadecimal.
func (j Job) Key() string {
	h := sha256.New()
	_ = json.NewEncoder(h).Encode(j) // strings and JSON that New wrote always encode
	return hex.EncodeToString(h.Sum(nil))
}

// Decode reads the job's settings into spec. A setting that spec lacks is an error: the job was
// planned by a newer release, and ignoring the setting would store a wrong result under its key.
func (j Job) Decode(spec any) error {
	if err := decodeExact(j.Spec, spec); err != nil {
		return fmt.Errorf("reading the settings of a %s job: %w", j.Kind, err)
	}
	return nil
}
