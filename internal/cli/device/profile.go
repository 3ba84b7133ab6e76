package device

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"handoff/internal/nn/lowered"
)

// profile sums timings by op, and by op and shape.
type profile map[[2]string]lowered.Timing

func (p profile) add(t lowered.Timing) {
	for _, key := range slices.Compact([][2]string{{t.Op, ""}, {t.Op, t.Shape}}) {
		sum := p[key]
		p[key] = lowered.Timing{Op: key[0], Shape: key[1], Elapsed: sum.Elapsed + t.Elapsed, FLOPs: sum.FLOPs + t.FLOPs}
	}
}

type profileRow struct {
	Op           string  `json:"op"`
	Shape        string  `json:"shape,omitzero"` // empty for the sum over all shapes
	Milliseconds float64 `json:"milliseconds"`   // in a step
	Share        float64 `json:"share"`
	GFLOPS       float64 `json:"gflops,omitzero"`
}

// rows lists the ops, slowest first, each followed by those of its shapes that matter.
func (p profile) rows(steps int) []profileRow {
	const leastShare = 0.02
	var total time.Duration
	for _, t := range p {
		if t.Shape == "" {
			total += t.Elapsed
		}
	}
	var rows []profileRow
	for _, t := range p {
		seconds := max(t.Elapsed.Seconds(), 1e-9)
		row := profileRow{t.Op, t.Shape, 1e3 * seconds / float64(steps), seconds / total.Seconds(), float64(t.FLOPs) / seconds / 1e9}
		if t.Shape == "" || row.Share >= leastShare {
			rows = append(rows, row)
		}
	}
	whole := func(row profileRow) time.Duration { return p[[2]string{row.Op, ""}].Elapsed }
	slices.SortFunc(rows, func(a, b profileRow) int {
		return cmp.Or(cmp.Compare(whole(b), whole(a)), cmp.Compare(a.Op, b.Op), cmp.Compare(b.Share, a.Share), cmp.Compare(a.Shape, b.Shape))
	})
	return rows
}

func printProfile(out io.Writer, rows []profileRow, peak float64) error {
	if len(rows) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nop\tms/step\tof time\tGFLOP/s\tof peak")
	for _, row := range rows {
		name, speed := row.Op, "\t"
		if row.Shape != "" {
			name = "  " + row.Shape
		}
		if row.GFLOPS > 0 && peak > 0 {
			speed = fmt.Sprintf("%.0f\t%.0f%%", row.GFLOPS, 100*row.GFLOPS/peak)
		}
		fmt.Fprintf(table, "%s\t%.2f\t%.1f%%\t%s\n", name, row.Milliseconds, 100*row.Share, speed)
	}
	if peak > 0 {
		fmt.Fprintf(table, "\nThe measured peak is %.0f GFLOP/s. FLOPs are the direct algorithm's, so Winograd can exceed it.\n", peak)
	}
	return table.Flush()
}
