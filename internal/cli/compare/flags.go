package compare

import (
	"errors"
	"strings"

	"handoff/internal/fault"
	"handoff/internal/pipeline/yamltree"
)

// Blame turns an error about a setting of the request's config into one about the flag that wrote it.
// The user has not seen that config, so its lines would tell them nothing.
func (r Request) Blame(err error) error {
	located, ok := errors.AsType[*yamltree.Error](err)
	if !ok || located.Source != Name {
		return err
	}
	return fault.Inputf("%s%s", r.flagFor(located.Key), located.Problem)
}

// flagFor returns how a message about a key begins. One about a model's files names them itself.
func (r Request) flagFor(key string) string {
	if strings.HasSuffix(key, ".predictions.as") {
		return "--as: "
	}
	file := "--labels"
	if r.Log.Path != "" {
		file = "--log"
	}
	for _, f := range []struct{ key, flag string }{
		{"data.label", "--label-column"}, {"data.label_from", "--label-from"}, {"data.classes", "--classes"},
		{"data.holdout", "--holdout"}, {"data.calibration", "--calibration"}, {"data.test_path", "--test-log"},
		{"data.id", "--id-column"}, {"data.text", "--text-column"}, {"data.group", "--group-column"},
		{"data.features", "--feature-column"}, {"data", file},
		{"cascade.rules", "--rules"}, {"cascade.targets", "--target"}, {"name", "--name"},
	} {
		if key == f.key || strings.HasPrefix(key, f.key+".") {
			return f.flag + ": "
		}
	}
	return ""
}
