// Package fault marks the errors that the user must mend, as opposed to those that a retry might.
package fault

import (
	"errors"
	"fmt"
)

type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

// Input marks err as caused by bad usage, a bad config or a bad input file. A command that
// ends with it exits with 2, and a job that ends with it is not tried again.
func Input(err error) error {
	if err == nil {
		return nil
	}
	return inputError{err}
}

// Inputf is Input(fmt.Errorf(format, args...)).
func Inputf(format string, args ...any) error { return Input(fmt.Errorf(format, args...)) }

// IsInput reports whether err, or an error that it wraps, was marked by Input.
func IsInput(err error) bool { return errors.As(err, new(inputError)) }

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks a job's error as one that every further attempt would repeat, such as a NaN loss.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return finalError{err}
}

// IsFinal reports whether trying again is pointless.
func IsFinal(err error) bool { return IsInput(err) || errors.As(err, new(finalError)) }

// SettingError blames one setting. The config loader turns its key into a file and line.
type SettingError struct {
	Key     string // dotted, relative to the section that was being checked
	Problem string
}

func (e *SettingError) Error() string { return e.Key + ": " + e.Problem }

// Setting returns an input error that blames the setting at key.
func Setting(key, format string, args ...any) error {
	return Input(&SettingError{Key: key, Problem: fmt.Sprintf(format, args...)})
}

// Under moves the setting that err blames into section, or blames section if err names none.
func Under(section string, err error) error {
	if err == nil {
		return nil
	}
	blamed, ok := errors.AsType[*SettingError](err)
	switch {
	case !ok:
		return Setting(section, "%v", err)
	case section == "" || blamed.Key == "":
		return Setting(section+blamed.Key, "%s", blamed.Problem)
	}
	return Setting(section+"."+blamed.Key, "%s", blamed.Problem)
}
