package dataset

import (
	"fmt"
	"strconv"
	"strings"
)

// SkippedLines says, for a note, which lines of a file were taken for a title or a repeated header.
func SkippedLines(lines []int) string {
	if len(lines) == 0 {
		return ""
	}
	return "without the title or repeated header on line " + Ranges(lines)
}

// Ranges lists rising numbers as in 3, 7-9, 12.
func Ranges(numbers []int) string {
	var ranges []string
	for len(numbers) > 0 {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[0]+n {
			n++
		}
		text := strconv.Itoa(numbers[0])
		if n > 1 {
			text += "-" + strconv.Itoa(numbers[n-1])
		}
		ranges, numbers = append(ranges, text), numbers[n:]
	}
	const most = 10_000
	if len(ranges) > most {
		return fmt.Sprintf("%s and %d more places", strings.Join(ranges[:most], ", "), len(ranges)-most)
	}
	return strings.Join(ranges, ", ")
}

// Abbreviate joins the first items of a list, for a message.
func Abbreviate(items []string, separator string) string {
	const most = 20
	if len(items) <= most {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:most], separator), separator, len(items)-most)
}
