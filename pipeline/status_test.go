package pipeline

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
	"time"

	"handoff/internal/cluster/coordinator"
)

// fill gives every field under v a value of its own.
func fill(v reflect.Value, counter *int) {
	*counter++
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(int64(*counter), 0)))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), counter)
		}
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), counter)
	case v.Kind() == reflect.Map:
		v.Set(reflect.ValueOf(map[string]int{"cpu": *counter}))
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprint(*counter))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(*counter).Convert(v.Type()))
	}
}

func sameJSON[Internal, Public any](t *testing.T, publish func(Internal) Public) {
	t.Helper()
	var empty, full Internal
	fill(reflect.ValueOf(&full).Elem(), new(int))
	for _, internal := range []Internal{empty, full} {
		want, err := json.Marshal(internal)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := json.Marshal(publish(internal)); err != nil || string(got) != string(want) {
			t.Errorf("got %s (%v), want\n%s", got, err, want)
		}
	}
}

// The commands print the public types, and the dashboard the internal ones.
func TestPublicTypesCarryEveryField(t *testing.T) {
	sameJSON(t, newStatus)
	sameJSON(t, newJob)
}

func TestStatesAreTheCoordinators(t *testing.T) {
	for public, internal := range map[State]coordinator.State{
		Uploading: coordinator.Uploading, Waiting: coordinator.Waiting, Running: coordinator.Running,
		Done: coordinator.Done, Failed: coordinator.Failed, Cancelled: coordinator.Cancelled,
	} {
		if string(public) != string(internal) {
			t.Errorf("%s is %s to the coordinator", public, internal)
		}
	}
}
