package yamltree

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Unknown words the refusal of a name that is not among the allowed ones, such as
// `unknown rule "entrpy"; did you mean "entropy"? Allowed: confidence, entropy`.
func Unknown(what, name string, allowed []string) string {
	if len(allowed) == 0 {
		return fmt.Sprintf("unknown %s %q; there are none", what, name)
	}
	list := strings.Join(allowed, ", ")
	if near := nearest(name, allowed); near != "" {
		return fmt.Sprintf("unknown %s %q; did you mean %q? Allowed: %s", what, name, near, list)
	}
	return fmt.Sprintf("unknown %s %q. Allowed: %s", what, name, list)
}

// nearest returns the allowed name that a slip of the fingers, or a shortening, turns into name.
func nearest(name string, allowed []string) string {
	const longest = 100 // edit distance is quadratic
	if len(name) > longest {
		return ""
	}
	fold := strings.NewReplacer("-", "_", " ", "_")
	typed := fold.Replace(strings.ToLower(name))
	length := utf8.RuneCountInString(typed)
	best, bestDistance := "", max(2, length/3)+1
	for _, candidate := range allowed {
		folded := fold.Replace(strings.ToLower(candidate))
		distance := levenshtein.ComputeDistance(typed, folded)
		if distance >= max(length, utf8.RuneCountInString(folded)) {
			continue
		}
		if length >= 4 && strings.Contains(folded, typed) {
			distance = min(distance, 2)
		}
		if distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}
