package planner

import (
	"cmp"

	"handoff/internal/dataset"
	"handoff/internal/dataset/fingerprint"
	"handoff/internal/deferral/expert"
	"handoff/internal/jobs/job"
	"handoff/internal/nn/train"
)

// noteEssence fingerprints what decides a job's result on the rows that training reads. A train job has
// no other result, so it may take that of any job with the same essence. Its key covers the test rows too.
func (r *run) noteEssence(key string, spec job.Spec, device job.Device, need dataset.Need, inputs map[string]string) {
	var readsHoldout, trains bool
	switch s := spec.(type) {
	case train.Spec:
		readsHoldout, trains = s.Recipe.Validates(), true
	case train.ExtractSpec:
		readsHoldout = s.Calibrate != nil
	case expert.Spec:
	default: // it may look at any row
		return
	}
	if r.essences[key] != "" || r.info.Placeholder || readsHoldout && r.source.HoldoutFromTest {
		return
	}
	essences := map[string]string{dataset.SplitInput: r.source.Essence(r.data, r.seed, need)}
	for name, input := range inputs {
		if input != "" {
			essences[name] = cmp.Or(r.essences[input], input)
		}
	}
	j, _ := job.New(spec, device, essences) // the builder has reported any error
	if r.essences[key] = fingerprint.Of("essence", j.Key()); trains {
		r.builder.SetEssence(key, r.essences[key])
	}
}
