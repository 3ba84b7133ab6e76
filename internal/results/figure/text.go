package figure

import (
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"

	"handoff/internal/results/typeset"
)

// longestLabel is more characters than any label has room for.
const longestLabel = 160

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func labelStyle(size vg.Length) text.Style {
	return text.Style{Color: color.Black, Font: sans(size), YAlign: text.YCenter, Handler: plot.DefaultTextHandler}
}

// shorten makes user text one printable line that fits the room, by cutting out its middle.
func shorten(style text.Style, label string, room vg.Length) string {
	label = typeset.Printable(label)
	runes := []rune(label)
	for keep := min(len(runes)-1, longestLabel) / 2; keep > 0 && style.Width(label) > room; keep-- {
		label = string(runes[:keep]) + "..." + string(runes[len(runes)-keep:])
	}
	return label
}
