package planner

import (
	"slices"
	"strings"

	"handoff/internal/dataset/fingerprint"
	"handoff/internal/fault"
	"handoff/internal/pipeline/config"
	"handoff/internal/pipeline/layout"
)

// checkSweptKeys finds the swept keys that change no job. It refuses a grid whose points are all the
// same, as that answers nothing that was asked. Where the sweep still compares something, it warns.
func (p *planner) checkSweptKeys(sweep *config.Sweep, points []layout.Point) error {
	if p.Provisional { // files that are missing all look alike
		return nil
	}
	jobs := make([]string, len(points))
	for i, point := range points {
		jobs[i] = fingerprint.Of(point.Runs)
	}
	allAlike := !slices.ContainsFunc(jobs, func(j string) bool { return j != jobs[0] })
	for k, key := range sweep.Keys {
		if !changesNothing(points, jobs, k) {
			continue
		}
		const problem = "is swept, but all its values give the same jobs, and so identical points"
		// Cases have names of their own, and a precision that this device lacks may count on another.
		if allAlike && key != "case" && !strings.HasSuffix(key, "precision") {
			return sweep.Points[0].Locate(fault.Setting(key, "%s; check that something uses it, or take it out of the sweep", problem))
		}
		p.warn("%s %s", key, problem)
	}
	return nil
}

// changesNothing reports whether some points differ in key k alone, and all such have the same jobs.
func changesNothing(points []layout.Point, jobs []string, k int) bool {
	byOthers := map[string]string{}
	for i, point := range points {
		others := fingerprint.Of(point.Values[:k], point.Values[k+1:])
		if first, found := byOthers[others]; found && first != jobs[i] {
			return false
		}
		byOthers[others] = jobs[i]
	}
	return len(byOthers) < len(points)
}
