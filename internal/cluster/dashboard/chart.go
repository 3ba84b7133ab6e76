package dashboard

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/cluster/queue"
)

// The plotting area within a chart's view box, which is 400 by 190.
const (
	chartLeft, chartRight = 44, 384
	chartTop, chartBottom = 10, 156
)

// chart is a loss curve, ready for the template of that name.
type chart struct {
	Unit         string // of the horizontal axis
	Line         string // the points of an SVG polyline
	EndX, EndY   float64
	Last         float64 // the latest loss
	Across, Down []tick
}

type tick struct {
	At    float64
	Label string
}

// newChart returns nil if there is nothing to draw.
func newChart(unit string, points []queue.Point) *chart {
	if len(points) == 0 {
		return nil
	}
	steps, losses := make([]float64, len(points)), make([]float64, len(points))
	for i, p := range points {
		// Losses are computed in float32, so this only keeps a strange record from overflowing the axis.
		steps[i], losses[i] = float64(p.Step), min(max(p.Loss, -math.MaxFloat32), math.MaxFloat32)
	}
	x := axis{low: slices.Min(steps), high: slices.Max(steps), from: chartLeft, to: chartRight}
	x.high = max(x.high, x.low+1)
	y := axis{low: slices.Min(losses), high: slices.Max(losses), from: chartBottom, to: chartTop}
	margin := max((y.high-y.low)/20, math.Abs(y.high)/100, 1e-9)
	y.low, y.high = y.low-margin, y.high+margin

	c := &chart{Unit: unit, Last: points[len(points)-1].Loss}
	c.Across = x.ticks(1, func(v float64) string { return count(int(v)) })
	c.Down = y.ticks(0, func(v float64) string { return strconv.FormatFloat(v, 'g', 4, 64) })
	var line strings.Builder
	for i := range points {
		c.EndX, c.EndY = x.place(steps[i]), y.place(losses[i])
		fmt.Fprintf(&line, "%g,%g ", c.EndX, c.EndY)
	}
	c.Line = line.String()
	return c
}

// axis maps the values from low to high onto a stretch of the view box.
type axis struct{ low, high, from, to float64 }

func (a axis) place(v float64) float64 {
	return math.Round(10*(a.from+(v-a.low)/(a.high-a.low)*(a.to-a.from))) / 10
}

// ticks marks the multiples of 1, 2 or 5 times a power of ten, no closer together than finest.
func (a axis) ticks(finest float64, label func(float64) string) []tick {
	const most = 6
	least := max((a.high-a.low)/(most-1), finest)
	power := math.Pow10(int(math.Floor(math.Log10(least))))
	spacing := 10 * power
	for _, factor := range []float64{5, 2, 1} {
		if factor*power >= least {
			spacing = factor * power
		}
	}
	var ticks []tick
	first := math.Ceil(a.low / spacing)
	for i := range most {
		if v := (first + float64(i)) * spacing; v <= a.high {
			ticks = append(ticks, tick{a.place(v), label(v)})
		}
	}
	return ticks
}
