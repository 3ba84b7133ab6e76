package planner

import (
	"errors"
	"fmt"

	"handoff/internal/dataset"
	"handoff/internal/deferral"
	"handoff/internal/fault"
	"handoff/internal/nn/model"
	"handoff/internal/nn/train"
)

// checkPosthocSize refuses a rule's network that its job could not build.
func (r *run) checkPosthocSize(spec train.PosthocSpec) error {
	input := dataset.Input{Kind: dataset.Features, Features: deferral.FeatureCount(len(r.info.Classes))}
	key := fmt.Sprint("rule", spec.Model, input)
	if r.networks[key] != nil {
		return nil
	}
	network, err := model.New(model.Config{Spec: spec.Model, Input: input, Classes: 1})
	if blamed, ok := errors.AsType[*fault.SettingError](err); ok {
		return fault.Setting("cascade.posthoc.hidden", "%s", blamed.Problem)
	}
	r.networks[key] = network
	return err
}
