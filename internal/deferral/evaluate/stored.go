package evaluate

import (
	"context"
	"fmt"
	"slices"

	"handoff/internal/format/npy"
	"handoff/internal/jobs/job"
)

const (
	// resultVersion is the version of the stored form of a Result.
	resultVersion = 1
	resultFile    = "evaluation.json"
)

func unitsFile(task int) string { return fmt.Sprintf("units-%d.npy", task) }

// influences returns the columns that are as long as the task's Units, by the file that holds them.
func (t *Task) influences(index int) map[string][]*[]float32 {
	var area, costArea []*[]float32
	for i := range t.Methods {
		area = append(area, &t.Methods[i].Influence)
		if t.Single != nil && !t.Methods[i].Diagnostic {
			costArea = append(costArea, &t.Methods[i].CostInfluence)
		}
	}
	files := map[string][]*[]float32{fmt.Sprintf("influence-%d.npy", index): area}
	if t.Single != nil {
		files[fmt.Sprintf("cost-influence-%d.npy", index)] = append(costArea, &t.Single.CostInfluence)
	}
	return files
}

// Write stores the result as that of a job.
func (r *Result) Write(ctx context.Context, out job.Outputs) error {
	for i, task := range r.Tasks {
		if err := out.Write(ctx, unitsFile(i), npy.Encode([]int{len(task.Units)}, task.Units)); err != nil {
			return err
		}
		for name, columns := range task.influences(i) {
			all := make([]float32, 0, len(columns)*len(task.Units))
			for _, column := range columns {
				all = append(all, *column...)
			}
			if err := out.Write(ctx, name, npy.Encode([]int{len(columns), len(task.Units)}, all)); err != nil {
				return err
			}
		}
	}
	if err := r.writeRecipes(ctx, out); err != nil {
		return err
	}
	return job.WriteJSON(ctx, out, resultFile, r)
}

// ReadResult reads what Write stored, and checks that its parts fit together.
func ReadResult(ctx context.Context, in job.Inputs, input string) (*Result, error) {
	var r Result
	if err := job.ReadJSON(ctx, in, input, resultFile, &r); err != nil {
		return nil, err
	}
	if r.Version != resultVersion {
		return nil, fmt.Errorf("evaluation %s has version %d, and this release reads version %d", input, r.Version, resultVersion)
	}
	for i := range r.Tasks {
		if err := r.Tasks[i].readInfluence(ctx, in, input, i); err != nil {
			return nil, fmt.Errorf("reading evaluation %s: %w", input, err)
		}
	}
	return &r, nil
}

func (t *Task) readInfluence(ctx context.Context, in job.Inputs, input string, index int) error {
	read := func(name string) (*npy.Array, error) {
		data, err := in.Read(ctx, input, name)
		if err != nil {
			return nil, err
		}
		return npy.Decode(data)
	}
	array, err := read(unitsFile(index))
	if err != nil {
		return err
	}
	if t.Units, err = array.Ints(); err != nil {
		return err
	}
	unfit := fmt.Errorf("the parts of task %d do not fit together", index)
	lacksCurve := func(o Outcome) bool { return len(o.ByRate) != Steps+1 && (!o.Fitted || len(o.ByCost) != Steps+1) }
	if t.Baseline < 0 || t.Baseline >= len(t.Methods) || slices.ContainsFunc(t.Methods, lacksCurve) {
		return unfit
	}
	for name, columns := range t.influences(index) {
		if array, err = read(name); err != nil {
			return err
		}
		all, units := array.Float32s(), len(t.Units)
		if len(all) != units*len(columns) {
			return unfit
		}
		for i, column := range columns {
			*column = all[i*units : (i+1)*units]
		}
	}
	return nil
}
