package dashboard

import (
	"regexp"
	"slices"
	"strings"

	"handoff/internal/cluster/coordinator"
)

// spacedSeed is "seed 1" or "seed = 1", which a label spells seed=1.
var spacedSeed = regexp.MustCompile(`\bseed[ =:-]+(\d)`)

func wordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r == ' ' || r == ',' })
}

// search returns the jobs that have every word of a query. A word stands for itself, so that seed=1 does
// not find seed=10, nor lce find lce-half. Only if no label has it whole may it be part of one, or the
// start of a key.
func search(jobs []coordinator.Job, query string) []coordinator.Job {
	const shortestKey = 6 // a shorter word would match keys by chance
	found := slices.Clone(jobs)
	for _, word := range wordsOf(spacedSeed.ReplaceAllString(strings.ToLower(query), "seed=$1")) {
		_, value, _ := strings.Cut(word, "=")
		matches := func(j coordinator.Job) bool {
			return slices.ContainsFunc(wordsOf(j.Label), func(own string) bool {
				return own == word || value != "" && strings.HasSuffix(own, "."+word)
			})
		}
		if value == "" && !slices.ContainsFunc(jobs, matches) {
			matches = func(j coordinator.Job) bool {
				return strings.Contains(strings.ToLower(j.Label), word) || len(word) >= shortestKey && strings.HasPrefix(j.Key, word)
			}
		}
		found = slices.DeleteFunc(found, func(j coordinator.Job) bool { return !matches(j) })
	}
	return found
}
