package evaluate

import (
	"context"
	"math"
	"reflect"
	"slices"

	"handoff/internal/dataset"
	"handoff/internal/jobs/job"
)

// runDraws evaluates each draw of the experts' answers on the test rows, and returns the mean. Nothing
// is chosen on those rows, so the draws' results differ only in what they measure.
func runDraws(ctx context.Context, e evaluator, data *dataset.Data, in job.Inputs, progress func(job.Progress)) (*Result, error) {
	draws := append([]map[string]string{nil}, e.spec.Draws...)
	var results []reflect.Value
	for i, inputs := range draws {
		fresh := e
		result, err := fresh.run(ctx, data, job.Renamed(in, inputs), func(p job.Progress) {
			progress(job.Progress{Step: i*p.Steps + p.Step, Steps: len(draws) * p.Steps})
		})
		if err != nil {
			return nil, err
		}
		results = append(results, reflect.ValueOf(result))
	}
	if len(results) > 1 {
		average(results)
	}
	return results[0].Interface().(*Result), nil
}

// average sets each number within the first of some values to its mean over those in which it is defined.
func average(values []reflect.Value) {
	// descend averages one part of the values that have it.
	descend := func(part func(reflect.Value) reflect.Value) {
		var parts []reflect.Value
		for _, v := range values {
			if p := part(v); p.IsValid() {
				parts = append(parts, p)
			}
		}
		average(parts)
	}
	switch first := values[0]; first.Kind() {
	case reflect.Float32, reflect.Float64:
		mean, n := math.NaN(), 0.0
		for _, v := range values {
			if x := v.Float(); !math.IsNaN(x) {
				if n++; n == 1 {
					mean = x
				} else if x != mean { // a threshold stays exact, also an infinite one
					mean += (x - mean) / n
				}
			}
		}
		first.SetFloat(mean)
	case reflect.Pointer:
		if !first.IsNil() {
			descend(reflect.Value.Elem)
		}
	case reflect.Struct:
		for i := range first.NumField() {
			if first.Field(i).CanSet() {
				descend(func(v reflect.Value) reflect.Value { return v.Field(i) })
			}
		}
	case reflect.Slice:
		for i := range first.Len() {
			descend(func(v reflect.Value) reflect.Value { return counterpart(first, i, v) })
		}
	}
}

// counterpart returns the element of other that matches the i-th of first, if it has one. Metrics match by name.
func counterpart(first reflect.Value, i int, other reflect.Value) reflect.Value {
	if metrics, named := reflect.TypeAssert[[]Metric](other); named {
		own, _ := reflect.TypeAssert[Metric](first.Index(i))
		i = slices.IndexFunc(metrics, func(m Metric) bool { return m.Of == own.Of && m.Name == own.Name })
	}
	if i < 0 || i >= other.Len() {
		return reflect.Value{}
	}
	return other.Index(i)
}
