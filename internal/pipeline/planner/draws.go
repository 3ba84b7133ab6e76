package planner

import (
	"fmt"
	"maps"
	"slices"
)

// addDraws has an evaluation average over further draws of its experts' answers on the test rows. The
// i-th draws of several experts go together, and one who has fewer starts over.
func (r *run) addDraws(e *evaluation) error {
	experts, most := map[string]expertSource{}, 1 // by input
	for _, name := range e.names.Stages {
		for input, key := range e.inputs {
			if s := r.Experts[name]; s != nil && s.Draws > 1 && key == r.stages[name].stage {
				experts[input], most = r.expert(name), max(most, s.Draws)
			}
		}
	}
	for draw := 1; draw < most; draw++ {
		swapped := map[string]string{}
		for _, input := range slices.Sorted(maps.Keys(experts)) {
			s := experts[input]
			key, err := s.answers(s.settings.Redraw + draw%s.settings.Draws)
			if err != nil {
				return err
			}
			swapped[input] = fmt.Sprint(input, ".draw.", draw)
			e.inputs[swapped[input]] = key
		}
		e.spec.Draws = append(e.spec.Draws, swapped)
	}
	return nil
}
