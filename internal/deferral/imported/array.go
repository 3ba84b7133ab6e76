package imported

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"handoff/internal/fault"
	"handoff/internal/format/limit"
	"handoff/internal/format/npy"
)

// array is a .npy file or an array of a .npz file. It is read anew each time, as it may be large.
type array struct {
	npy.Header
	name string // as npy.OpenNamed takes it
}

// usualArrays lists the names by which predictions are found in a .npz file that holds several arrays.
func usualArrays() []string {
	return []string{"probs", "probabilities", "logits", "predictions", "preds", "scores", "answers"}
}

func openArray(name string) (*array, error) {
	r, err := npy.OpenNamed(name, usualArrays()...)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	a := &array{r.Header, name}
	if len(a.Shape) == 0 || len(a.Shape) > 3 || a.Len() == 0 {
		return nil, fault.Inputf("%s has shape %s; predictions are (rows, classes), or (rows,) for plain answers", name, npy.FormatShape(a.Shape))
	}
	if a.Len() > limit.Predictions {
		return nil, fault.Inputf("%s has shape %s, which is beyond the limit of %d values", name, npy.FormatShape(a.Shape), limit.Predictions)
	}
	return a, nil
}

func (a *array) shape() []int                     { return a.Shape }
func (a *array) fit(Expected) (contents, error)   { return a, nil }
func (a *array) header() (used, ignored []string) { return nil, nil }
func (a *array) where(row int) string             { return fmt.Sprintf("%s, row %d", a.name, row) }

func (a *array) narrow() bool { return a.Width <= 2 || a.Kind == npy.Float && a.Width == 4 }

func (a *array) cells() ([]string, error) {
	if a.Len() > limit.Labels {
		return nil, fault.Inputf("%s has shape %s, which is beyond the limit of %d answers", a.name, npy.FormatShape(a.Shape), limit.Labels)
	}
	whole, err := npy.ReadNamed(a.name, usualArrays()...)
	if err != nil {
		return nil, err
	}
	return whole.Strings(), nil
}

func (a *array) scan(rows int, visit func([]float64) error) error {
	if a.IsText() {
		return fault.Inputf("%s holds text, not numbers", a.name)
	}
	r, err := npy.OpenNamed(a.name, usualArrays()...)
	if err != nil {
		return err
	}
	defer r.Close()
	if !slices.Equal(r.Shape, a.Shape) {
		return fault.Inputf("%s changed while it was being read", a.name)
	}
	for {
		part, err := r.Next(rows)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(part.Float64s())
		}
		if err != nil {
			return err
		}
	}
}
