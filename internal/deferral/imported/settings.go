// Package imported reads the predictions of models that were trained elsewhere, checks them against
// the data, and turns them into a stage.
//
// Its errors are input errors that name the file, and the row where there is one.
package imported

import (
	"handoff/internal/dataset"
	"handoff/internal/fault"
)

// Settings is a model's `predictions:`.
type Settings struct {
	// Test has a row for each row of the data's test file, or of its only file.
	Test string `yaml:"test" path:"true"`
	// Train has a row for each row of the data's training file.
	Train string `yaml:"train" path:"true"`
	// As says what the files hold. It is worked out from their values when it is empty.
	As Kind `yaml:"as" enum:"probabilities,logits,answers,confidences"`
	// Classes names the class of each column, for files whose header does not.
	Classes dataset.ClassList `yaml:"classes"`
}

// ShorthandKey lets one file stand for the whole setting.
func (Settings) ShorthandKey() string { return "test" }

// Validate asks for the one file that every use needs.
func (s Settings) Validate() error {
	if s.Test == "" {
		return fault.Setting("", "needs a file, or {train: FILE, test: FILE}")
	}
	return nil
}
