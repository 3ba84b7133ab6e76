package planner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"handoff/internal/jobs/job"
)

// maxComparisons bounds the search for the nearest cached jobs of one kind to about a second.
const maxComparisons = 2_000_000

// Explain says, for each of some jobs of one kind, how it differs from the nearest of the cached
// jobs of that kind. The result is by key.
func Explain(jobs, cached []job.Node) map[string]string {
	reasons := map[string]string{}
	if len(cached) == 0 || len(jobs) == 0 {
		return reasons
	}
	cached = cached[:min(len(cached), max(1, maxComparisons/len(jobs)))]
	candidates := make([]map[string]string, len(cached))
	for i, n := range cached {
		candidates[i] = flatten(n.Job)
	}
	for _, n := range jobs {
		own := flatten(n.Job)
		nearest, least := 0, distance(own, candidates[0])
		for i, other := range candidates {
			if d := distance(own, other); d < least {
				nearest, least = i, d
			}
		}
		reasons[n.Key] = describe(own, candidates[nearest])
	}
	return reasons
}

const inputPrefix = "input "

// flatten lists all that a job's key covers, as dotted names with their values.
func flatten(j job.Job) map[string]string {
	flat := map[string]string{"device": string(j.Device), "version": fmt.Sprint(j.Version)}
	for name, key := range j.Inputs {
		flat[inputPrefix+name] = key
	}
	var walk func(name string, raw json.RawMessage)
	walk = func(name string, raw json.RawMessage) {
		var fields map[string]json.RawMessage
		if json.Unmarshal(raw, &fields) != nil {
			flat[name] = strings.Trim(string(raw), `"`)
		}
		for field, value := range fields {
			walk(strings.TrimPrefix(name+"."+field, "."), value)
		}
	}
	walk("", j.Spec)
	return flat
}

func distance(a, b map[string]string) int {
	d := len(b)
	for name, value := range a {
		if other, ok := b[name]; !ok {
			d++
		} else if other == value {
			d--
		}
	}
	return d
}

// describe names the settings that differ, or the inputs if none does.
func describe(own, cached map[string]string) string {
	const longestValue, mostShown = 40, 3
	both := maps.Clone(own)
	maps.Copy(both, cached)
	var settings, inputs []string
	for _, name := range slices.Sorted(maps.Keys(both)) {
		now, before := cmp.Or(own[name], "unset"), cmp.Or(cached[name], "unset")
		switch input, isInput := strings.CutPrefix(name, inputPrefix); {
		case now == before:
		case isInput:
			inputs = append(inputs, input)
		case len(now) > longestValue || len(before) > longestValue:
			settings = append(settings, name+" differs")
		default:
			settings = append(settings, fmt.Sprintf("%s is %s, not %s", name, now, before))
		}
	}
	shorten := func(items []string, separator string) string {
		if len(items) > mostShown {
			items = append(items[:mostShown], fmt.Sprintf("and %d more", len(items)-mostShown))
		}
		return strings.Join(items, separator)
	}
	if len(settings) > 0 {
		return shorten(settings, "; ")
	}
	return "other input: " + shorten(inputs, ", ")
}
