package evaluate

import "handoff/internal/deferral"

// Number is a figure that may be undefined or infinite.
type Number = deferral.Number

// Undefined returns the Number that stands for no value.
func Undefined() Number { return deferral.Undefined() }

// ratio is undefined where there is nothing to count.
func ratio(part float64, whole int) Number {
	if whole == 0 {
		return Undefined()
	}
	return Number(part / float64(whole))
}
