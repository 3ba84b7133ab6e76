package deferral

import (
	"math"
	"strconv"
	"strings"
)

// Number is a float64 that JSON can carry whatever its value: null when it is undefined (NaN), and
// a string when it is infinite.
type Number float64

// Undefined returns the Number that stands for no value.
func Undefined() Number { return Number(math.NaN()) }

// Defined reports whether n has a value.
func (n Number) Defined() bool { return !math.IsNaN(float64(n)) }

// MarshalJSON implements json.Marshaler.
func (n Number) MarshalJSON() ([]byte, error) {
	text := strconv.FormatFloat(float64(n), 'g', -1, 64)
	switch {
	case !n.Defined():
		text = "null"
	case math.IsInf(float64(n), 0):
		text = strconv.Quote(text)
	}
	return []byte(text), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (n *Number) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		*n = Undefined()
		return nil
	}
	value, err := strconv.ParseFloat(strings.Trim(string(data), `"`), 64)
	*n = Number(value)
	return err
}
