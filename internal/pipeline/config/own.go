package config

import (
	"cmp"
	"strings"

	"handoff/internal/deferral"
	"handoff/internal/deferral/imported"
	"handoff/internal/fault"
	"handoff/internal/pipeline/layout"
	"handoff/internal/pipeline/yamltree"
)

// CommandSource is the source of a model that is a user's own program.
const CommandSource = "command"

// Program is the settings of a user's own program, be it a model, a rule or a method.
type Program struct {
	Command []string       `yaml:"command" source:"files params gpus cost data"`
	Files   []string       `yaml:"files"` // relative to Point.FilesFrom
	Params  map[string]any `yaml:"params"`
	GPUs    int            `yaml:"gpus" min:"0" max:"64"`
}

func (p *Program) check() error {
	switch {
	case p.Command != nil && (len(p.Command) == 0 || p.Command[0] == ""):
		return fault.Setting("command", "names no program; write it as in [python, train.py]")
	case len(p.Command) == 1 && strings.Contains(p.Command[0], " ") && !isPath(p.Command[0]):
		return fault.Setting("command", "no shell splits %q, so list its words, as in [python, train.py]", p.Command[0])
	case p.Command != nil:
		return nil
	}
	return refuseGiven("applies to a command alone", given{"files", p.Files != nil}, given{"params", p.Params != nil}, given{"gpus", p.GPUs > 0})
}

func isPath(word string) bool { return strings.HasPrefix(word, "/") || strings.HasPrefix(word, "./") }

// given says whether a key was written.
type given struct {
	key string
	set bool
}

func refuseGiven(problem string, keys ...given) error {
	for _, k := range keys {
		if k.set {
			return fault.Setting(k.key, "%s", problem)
		}
	}
	return nil
}

// checkName refuses a name that a rule or a method cannot have in the results.
func checkName(name string) error {
	switch {
	case name == "":
		return fault.Setting("", "needs a name, by which the results call it")
	case layout.IsStageLabel(name):
		return fault.Setting("name", "the results use %q for a stage alone; choose another name", name)
	}
	return nil
}

// Rule is one entry of `cascade.rules`: a built-in rule's name, or a user's own rule.
type Rule struct {
	Name string `yaml:"name"`
	// Scores has an entry for each stage but the last, or one with a column for each.
	Scores []imported.ScoreFiles `yaml:"scores"`
	Program
}

// ShorthandKey implements yamltree.Shorthand.
func (*Rule) ShorthandKey() string { return "name" }

// Own reports whether the scores come from the user's files or program.
func (r *Rule) Own() bool { return r.Scores != nil || r.Command != nil }

// Validate asks for one source of scores.
func (r *Rule) Validate() error {
	_, builtIn := deferral.Lookup(r.Name)
	switch {
	case r.Scores != nil && r.Command != nil:
		return fault.Setting("scores", "a rule has scores or a command, not both")
	case r.Own() && builtIn:
		return fault.Setting("name", "%s is a built-in rule; choose another name", r.Name)
	case !r.Own() && !builtIn && r.Name != "":
		return fault.Setting("", "%s. A rule of your own needs scores or a command", yamltree.Unknown("rule", r.Name, deferral.Names()))
	}
	return cmp.Or(checkName(r.Name), r.check())
}

// OwnMethod is the settings of a method of learning to defer that is the user's program, or its outputs.
type OwnMethod struct {
	Program
	Predictions *imported.Settings   `yaml:"predictions"`
	Scores      *imported.ScoreFiles `yaml:"scores"`
}

// Own reports whether the method is the user's.
func (m *OwnMethod) Own() bool { return m.Command != nil || m.Predictions != nil || m.Scores != nil }

// checkOwn is the part of Validate that is for a user's method.
func (m *Method) checkOwn() error {
	switch {
	case m.Method != "":
		return fault.Setting("method", "names a built-in method, which takes no command, predictions or scores; give your own a name alone")
	case m.Command != nil && (m.Predictions != nil || m.Scores != nil):
		return fault.Setting("command", "writes the method's predictions and scores, so give either it or those")
	case m.Command == nil && m.Scores == nil:
		return fault.Setting("predictions", "need scores beside them, which say what to defer")
	}
	return cmp.Or(checkName(m.Name), m.check(),
		refuseGiven("does not apply to a method of your own; a command takes its settings as params", m.lossKeys()...))
}

// programs lists the commands that the settings name.
func (s *Settings) programs() (all []*Program) {
	add := func(p *Program) {
		if p.Command != nil {
			all = append(all, p)
		}
	}
	for _, m := range s.Models {
		add(&m.Program)
	}
	for i := 0; s.Cascade != nil && i < len(s.Cascade.Rules); i++ {
		add(&s.Cascade.Rules[i].Program)
	}
	for i := 0; s.Defer != nil && i < len(s.Defer.Methods); i++ {
		add(&s.Defer.Methods[i].Program)
	}
	return all
}

// Commands reports whether the sweep has any command, and the most GPUs that one reserves.
func (s *Sweep) Commands() (found bool, gpus int) {
	for i := range s.Points {
		for _, p := range s.Points[i].programs() {
			found, gpus = true, max(gpus, p.GPUs)
		}
	}
	return found, gpus
}
