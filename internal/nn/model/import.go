package model

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"handoff/internal/fault"
	"handoff/internal/format/safetensors"
	"handoff/internal/nn/lowered"
)

// Head says what Import made of a file's last layer.
type Head uint8

// The fates of a last layer.
const (
	HeadKept     Head = iota
	HeadExtended      // the classes' rows were kept, and the deferring outputs are new
	HeadReplaced      // it has another number of outputs, so the head is new
)

// Import returns the weights in a file with PyTorch's names and layouts. What the file need not
// hold, a head for other classes or a separate rejector, is drawn as Init would for the seed. The
// error is an input fault that names each key that is missing, unexpected, misshapen or not finite.
func (n *Network) Import(file safetensors.File, seed int64) (Weights, Head, error) {
	im := importer{tensors: unwrapped(file.Tensors), problems: map[string][]string{}}
	hasRejector := slices.ContainsFunc(slices.Collect(maps.Keys(im.tensors)), isRejector)
	weights, head := Weights{}, HeadKept
	for _, p := range n.Params {
		switch {
		case isRejector(p.Name) && !hasRejector:
			weights[p.Name], head = p.initial(seed), max(head, HeadExtended)
		case p.Statistics:
			layer := strings.TrimSuffix(p.Name, statisticsSuffix)
			weights[p.Name] = slices.Concat(im.take(layer+meanSuffix, p.Shape[1:]), im.take(layer+varianceSuffix, p.Shape[1:]))
			delete(im.tensors, layer+batchesSuffix)
		case p.head:
			data, fate := n.importHead(&im, p, seed)
			weights[p.Name], head = data, max(head, fate)
		default:
			weights[p.Name] = p.reorder(im.take(p.Name, p.torchShape), false)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(im.tensors)) {
		im.note("unexpected", key)
	}
	if len(im.problems) > 0 {
		summary := im.summary()
		if namesake := n.Spec.Namesake(); namesake != "" {
			summary += ". Note that " + namesake
		}
		return nil, head, fault.Inputf("the weights do not fit %s: %s", n.Spec.Arch, summary)
	}
	return weights, head, nil
}

func isRejector(key string) bool { return strings.HasPrefix(key, rejectorPrefix) }

// importHead lets the file's head have any number of outputs, which its weights set for its biases.
func (n *Network) importHead(im *importer, p Param, seed int64) ([]float32, Head) {
	shape := slices.Clone(p.torchShape)
	if len(shape) > 1 {
		im.headRows = shape[0]
		if t := im.tensors[p.Name]; len(t.Shape) > 0 {
			im.headRows = t.Shape[0]
		}
	}
	shape[0] = im.headRows
	given := p.reorder(im.take(p.Name, shape), false)
	if shape[0] == p.Shape[0] {
		return given, HeadKept
	}
	data := p.initial(seed)
	if len(given) == 0 || shape[0] != n.Tasks*n.Classes || p.Shape[0] != n.Tasks*n.Outputs() {
		return data, HeadReplaced
	}
	row := lowered.Len(p.Shape[1:])
	for task := range n.Tasks {
		copy(data[task*n.Outputs()*row:], given[task*n.Classes*row:][:n.Classes*row])
	}
	return data, HeadExtended
}

// unwrapped copies tensors, without the prefixes that wrappers put on keys: those of DataParallel and
// torch.compile on any key, and on all of them that of a module that holds the network as self.model.
func unwrapped(tensors map[string]safetensors.Tensor) map[string]safetensors.Tensor {
	for {
		plain, inModel := map[string]safetensors.Tensor{}, len(tensors) > 0
		for key, t := range tensors {
			for _, prefix := range []string{"module.", "_orig_mod.", "module."} {
				key = strings.TrimPrefix(key, prefix)
			}
			plain[key], inModel = t, inModel && strings.HasPrefix(key, "model.")
		}
		if !inModel {
			return plain
		}
		tensors = map[string]safetensors.Tensor{}
		for key, t := range plain {
			tensors[strings.TrimPrefix(key, "model.")] = t
		}
	}
}

// importer hands out a file's tensors, and collects what is wrong with them.
type importer struct {
	tensors  map[string]safetensors.Tensor // those not yet taken
	problems map[string][]string           // by kind
	headRows int
}

func (im *importer) note(kind, detail string) { im.problems[kind] = append(im.problems[kind], detail) }

// take returns a tensor's data, or nil if there is a problem.
func (im *importer) take(key string, shape []int) []float32 {
	t, found := im.tensors[key]
	delete(im.tensors, key)
	switch {
	case !found:
		im.note("missing", key)
	case !slices.Equal(t.Shape, shape):
		im.note("of the wrong shape", fmt.Sprintf("%s is %v instead of %v", key, t.Shape, shape))
	case slices.ContainsFunc(t.Data, func(v float32) bool { return math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) }):
		im.note("not finite", key)
	default:
		return t.Data
	}
	return nil
}

func (im *importer) summary() string {
	const shown = 5
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(im.problems)) {
		details := im.problems[kind]
		list := strings.Join(details[:min(len(details), shown)], ", ")
		if len(details) > shown {
			list += ", ..."
		}
		parts = append(parts, fmt.Sprintf("%d %s (%s)", len(details), kind, list))
	}
	return strings.Join(parts, "; ")
}
