package model

import (
	"encoding/json"
	"fmt"
	"strings"

	"handoff/internal/dataset"
	"handoff/internal/fault"
	"handoff/internal/format/safetensors"
	"handoff/internal/nn/lowered"
)

// The ends of the keys under which PyTorch keeps a batch norm's statistics.
const (
	meanSuffix     = ".running_mean"
	varianceSuffix = ".running_var"
	batchesSuffix  = ".num_batches_tracked"
)

// The key of a weights file's metadata that holds its Description, and that record's version.
const (
	descriptionKey     = "handoff"
	descriptionVersion = 1
)

// Description is what a weights file records about its network, input normalisation included.
type Description struct {
	Version  int           `json:"version"`
	Spec     Spec          `json:"model"`
	Input    dataset.Input `json:"input"`
	Tasks    int           `json:"tasks"`
	Classes  int           `json:"classes"`
	Defers   bool          `json:"defers,omitzero"`
	Rejector *Spec         `json:"rejector,omitzero"`
	Experts  int           `json:"experts,omitzero"`
}

// Config returns the configuration that the file was exported from.
func (d Description) Config() Config {
	return Config{Spec: d.Spec, Input: d.Input, Tasks: d.Tasks, Classes: d.Classes, Defers: d.Defers, Rejector: d.Rejector, Experts: d.Experts}
}

// Describe returns the description that Export left in a file, or nil for a file from elsewhere.
func Describe(file safetensors.File) (*Description, error) {
	text, ok := file.Metadata[descriptionKey]
	if !ok {
		return nil, nil
	}
	var d Description
	if err := json.Unmarshal([]byte(text), &d); err != nil {
		return nil, fault.Inputf("the weights' description is damaged: %w", err)
	}
	if d.Version != descriptionVersion {
		return nil, fault.Inputf("the weights' description has version %d, and this release reads version %d", d.Version, descriptionVersion)
	}
	return &d, nil
}

// Export returns weights as PyTorch's state_dict has them. Batches is the number of batches that
// they were trained on.
func (n *Network) Export(weights Weights, batches int) (safetensors.File, error) {
	input := n.Input
	input.Streamed = false // how the images arrived is no property of the weights
	description, err := json.Marshal(Description{descriptionVersion, n.Spec, input, n.Tasks, n.Classes, n.Defers, n.Rejector, n.Experts})
	if err != nil {
		return safetensors.File{}, fmt.Errorf("describing the network: %w", err)
	}
	file := safetensors.File{
		Tensors:  map[string]safetensors.Tensor{},
		Metadata: map[string]string{"format": "pt", descriptionKey: string(description)},
	}
	for _, p := range n.Params {
		data := weights[p.Name]
		if len(data) != lowered.Len(p.Shape) {
			return safetensors.File{}, fmt.Errorf("%s has %d elements, but the shape %v", p.Name, len(data), p.Shape)
		}
		if !p.Statistics {
			file.Tensors[p.Name] = safetensors.Tensor{Shape: p.torchShape, Data: p.reorder(data, true)}
			continue
		}
		layer, c := strings.TrimSuffix(p.Name, statisticsSuffix), p.Shape[1]
		file.Tensors[layer+meanSuffix] = safetensors.Tensor{Shape: []int{c}, Data: data[:c]}
		file.Tensors[layer+varianceSuffix] = safetensors.Tensor{Shape: []int{c}, Data: data[c:]}
		file.Tensors[layer+batchesSuffix] = safetensors.Tensor{Data: []float32{float32(batches)}, Integer: true}
	}
	return file, nil
}

// reorder copies data between our [out, positions, channels] and PyTorch's [out, channels, positions].
func (p Param) reorder(data []float32, toTorch bool) []float32 {
	channels := max(p.channels, 1)
	positions := lowered.Len(p.Shape[1:]) / channels
	reordered := make([]float32, len(data))
	for ours := range data {
		out, position, channel := ours/(positions*channels), ours/channels%positions, ours%channels
		if theirs := (out*channels+channel)*positions + position; toTorch {
			reordered[theirs] = data[ours]
		} else {
			reordered[ours] = data[theirs]
		}
	}
	return reordered
}
