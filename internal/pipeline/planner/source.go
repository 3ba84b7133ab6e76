package planner

import (
	"handoff/internal/deferral"
	"handoff/internal/pipeline/layout"
)

// stageSource is where the outcome of one stage of a run comes from. The rules and the evaluation
// learn only its columns, and never its kind.
type stageSource interface {
	// columns says what the outcome will hold.
	columns() deferral.Columns
	// plan adds the jobs that give the outcome, with the answers on the training rows if those are wanted.
	plan(trainRows bool) (planned, error)
}

// A source may also implement any of these.
type (
	// partialSource may have no outcome on a split. need refuses the setting at key, which needs one there.
	partialSource interface {
		need(key, what, split string) error
	}
	// labelledSource is called something other than model:NAME in the results.
	labelledSource interface{ label() string }
	// pricedSource may know its own cost, which the config then need not give.
	pricedSource interface{ knowsCost() bool }
	// loggedSource makes every rule that can run a default of its cascade.
	loggedSource interface{ logged() }
)

// planned is the keys of a stage's jobs. train is empty if nothing is trained.
type planned struct {
	train, stage string
}

// sources holds a constructor for each value of config.Settings.Source. Each source's file adds its
// own as the program starts, and it is then only read.
var sources = map[string]func(r *run, name string) stageSource{}

func (r *run) sourceOf(name string) stageSource { return sources[r.Source(name)](r, name) }

// stage plans a model or an expert of the config, once.
func (r *run) stage(name string) (keys planned, err error) {
	keys, done := r.stages[name]
	if !done {
		keys, err = r.sourceOf(name).plan(false)
		r.stages[name] = keys
	}
	return keys, err
}

// needOutcomes refuses the setting at key if one of some stages has no outcome on a split.
func (r *run) needOutcomes(key, what, split string, stages ...string) error {
	for _, name := range stages {
		if partial, ok := r.sourceOf(name).(partialSource); ok {
			if err := partial.need(key, what, split); err != nil {
				return err
			}
		}
	}
	return nil
}

// record lists a stage or a network among the run's results, once.
func (r *run) record(m layout.Model) {
	for _, other := range r.result.Models {
		if other.Name == m.Name && other.Train == m.Train {
			return
		}
	}
	r.result.Models = append(r.result.Models, m)
}
