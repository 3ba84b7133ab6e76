package layout

import (
	"fmt"
	"strings"
	"unicode"
)

// maxNameBytes leaves room, within a file system's 255 bytes, to join a few names.
const maxNameBytes = 100

// PointNames returns the name that each point has in paths.
func PointNames(points []Point) []string {
	labels := make([]string, len(points))
	for i, p := range points {
		labels[i] = p.Label
	}
	return SafeNames(labels)
}

// SafeNames turns user text into file names that stay distinct, also on a file system that ignores
// letter case. Empty text becomes "default".
func SafeNames(texts []string) []string {
	names := make([]string, len(texts))
	taken := map[string]bool{}
	for i, text := range texts {
		base := safeName(text)
		name := base
		for n := i + 1; taken[strings.ToLower(name)]; n++ {
			name = fmt.Sprintf("%s-%d", base, n)
		}
		taken[strings.ToLower(name)] = true
		names[i] = name
	}
	return names
}

func safeName(text string) string {
	var name strings.Builder
	for i, r := range text {
		if name.Len() >= maxNameBytes {
			break
		}
		// A leading dot would hide the file or climb out of its folder; a leading dash reads as a flag.
		inner := i > 0 && strings.ContainsRune(".-=,+", r)
		if !inner && !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			r = '_'
		}
		name.WriteRune(r)
	}
	if name.Len() == 0 {
		return "default"
	}
	return name.String()
}
