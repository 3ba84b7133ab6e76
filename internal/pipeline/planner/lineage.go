package planner

import (
	"handoff/internal/fault"
	"handoff/internal/nn/loss"
	"handoff/internal/nn/model"
	"handoff/internal/nn/train"
)

// start returns the job or upload that holds a model's first weights, or "" if they are drawn.
func (r *run) start(n net) (string, error) {
	switch m := r.Models[n.model]; {
	case m.Weights != "":
		return r.pretrained(n)
	case m.StartFrom != "":
		keys, err := r.stage(m.StartFrom)
		return keys.train, err
	}
	return "", nil
}

// addTeacher makes a network learn from its model's teacher, if there is one. A teacher knows the
// classes, and so has nothing for a network that predicts the expert.
func (r *run) addTeacher(n *net) error {
	d := r.Models[n.model].Distill
	if d == nil || d.Weight == 0 || n.spec.Subject != train.Labels {
		return nil
	}
	keys, err := r.sourceOf(d.From).plan(true)
	n.spec.Distill, n.inputs[train.TeacherInput] = &loss.Distill{Temperature: d.Temperature, Weight: d.Weight}, keys.stage
	return err
}

// checkFrozen checks the layers that a network's recipe freezes.
func (r *run) checkFrozen(n net, network *model.Network) error {
	if len(n.spec.Recipe.Freeze) == 0 {
		return nil
	}
	if n.inputs[train.WeightsInput] == "" && r.info.Input.VectorWidth == 0 {
		r.warn("%s freezes layers that start at random, as it has neither weights nor start_from", n.name)
	}
	_, err := network.Frozen(n.spec.Recipe.Freeze)
	return fault.Under(n.trainKey+".freeze", err)
}
