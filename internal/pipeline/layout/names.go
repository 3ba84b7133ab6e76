package layout

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
)

const (
	// maxNameBytes leaves room, within a file system's 255 bytes, to join a few names.
	maxNameBytes = 100
	// maxPointBytes is for a point's folder, whose name stands alone.
	maxPointBytes = 200
)

// PointNames returns the name that each point has in paths. A label that is too long for one keeps
// its two ends and gains its digest, so that the name stands for that point in any sweep.
func PointNames(points []Point) []string {
	names := make([]string, len(points))
	for i, p := range points {
		if names[i] = safeName(p.Label, math.MaxInt); len(names[i]) > maxPointBytes {
			const head, tail = 110, 70
			name, digest := names[i], sha256.Sum256([]byte(p.Label))
			names[i] = strings.ToValidUTF8(fmt.Sprintf("%s...%s-%x", name[:head], name[len(name)-tail:], digest[:6]), "")
		}
	}
	return distinct(names)
}

// FindPoint returns the position of the point with this label or name, or -1. Scripts may also hold
// the names that early releases cut short.
func FindPoint(points []Point, given string) int {
	labels := make([]string, len(points))
	for i, p := range points {
		labels[i] = p.Label
	}
	for _, names := range [][]string{labels, PointNames(points), SafeNames(labels)} {
		if at := slices.Index(names, given); at >= 0 {
			return at
		}
	}
	return -1
}

// SafeNames turns user text into file names that stay distinct, also on a file system that ignores
// letter case. Empty text becomes "default".
func SafeNames(texts []string) []string {
	names := make([]string, len(texts))
	for i, text := range texts {
		names[i] = safeName(text, maxNameBytes)
	}
	return distinct(names)
}

// distinct numbers each name that repeats an earlier one.
func distinct(names []string) []string {
	taken := map[string]bool{}
	for i, base := range names {
		name := base
		for n := i + 1; taken[strings.ToLower(name)]; n++ {
			name = fmt.Sprintf("%s-%d", base, n)
		}
		taken[strings.ToLower(name)] = true
		names[i] = name
	}
	return names
}

func safeName(text string, maxBytes int) string {
	var name strings.Builder
	for i, r := range text {
		if name.Len() >= maxBytes {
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
