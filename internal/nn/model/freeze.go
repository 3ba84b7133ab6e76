package model

import (
	"slices"
	"strings"

	"handoff/internal/fault"
	"handoff/internal/pipeline/yamltree"
)

// Backbone stands, among the layers to freeze, for all of the classifier but its last layer.
const Backbone = "backbone"

// Frozen returns the names of the Params that lie in some layers. A layer is named by the start of its
// keys, such as layer1 or features.3. The errors are input faults.
func (n *Network) Frozen(layers []string) (map[string]bool, error) {
	frozen := map[string]bool{}
	for _, layer := range layers {
		found := false
		for _, p := range n.Params {
			if strings.HasPrefix(p.Name, layer+".") || layer == Backbone && !p.head && !isRejector(p.Name) {
				frozen[p.Name], found = true, true
			}
		}
		switch {
		case !found && layer == Backbone:
			return nil, fault.Inputf("%s has no layer but its last, and so no %s", n.Spec.Arch, Backbone)
		case !found:
			return nil, fault.Inputf("in %s, %s", n.Spec.Arch, yamltree.Unknown("layer", layer, append(n.outerLayers(), Backbone)))
		}
	}
	if len(n.trained(frozen)) == 0 {
		return nil, fault.Inputf("names every layer of %s, which leaves nothing to train; for that, set epochs: 0", n.Spec.Arch)
	}
	return frozen, nil
}

// outerLayers lists the layers that are in no other, from the input on.
func (n *Network) outerLayers() []string {
	var names []string
	for _, p := range n.Params {
		name, _, _ := strings.Cut(p.Name, ".")
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
