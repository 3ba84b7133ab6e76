package dashboard

import (
	"fmt"
	"html/template"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"handoff/internal/results/report"
	"handoff/internal/storage/ledger"
)

// formats returns the functions that templates may call.
func formats() template.FuncMap {
	return template.FuncMap{
		"count":    count,
		"rounded":  func(v float64) string { return count(int(math.Round(v))) },
		"loss":     func(v float64) string { return fmt.Sprintf("%.4g", v) },
		"seconds":  func(s float64) string { return span(time.Duration(s * float64(time.Second))) },
		"since":    func(t time.Time) string { return span(time.Since(t)) },
		"between":  func(from, to time.Time) string { return span(to.Sub(from)) },
		"moment":   moment,
		"join":     strings.Join,
		"glossary": func() string { return report.Glossary },
		"percent":  percent,
		"segments": segments,
	}
}

func moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func count(n int) string { return humanize.Comma(int64(n)) }

// span gives the two largest units. Another machine's clock can make a span negative.
func span(d time.Duration) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch s := int64(max(d, 0).Round(time.Second).Seconds()); {
	case s == 0:
		return "under 1 s"
	case s < minute:
		return fmt.Sprintf("%d s", s)
	case s < hour:
		return fmt.Sprintf("%d min %d s", s/minute, s%minute)
	case s < day:
		return fmt.Sprintf("%d h %d min", s/hour, s%hour/minute)
	default:
		return fmt.Sprintf("%d d %d h", s/day, s%day/hour)
	}
}

func percent(part, whole int) float64 {
	if whole <= 0 {
		return 0
	}
	return math.Round(1e4*float64(part)/float64(whole)) / 100
}

// segment is a stretch of a progress bar that is 100 wide.
type segment struct {
	State       string
	From, Width float64
}

func segments(jobs ledger.Counts) []segment {
	var bar []segment
	before := 0
	for _, part := range []stateCount{{"done", jobs.Done}, {"running", jobs.Running}, {"failed", jobs.Failed}, {"blocked", jobs.Blocked}} {
		bar = append(bar, segment{part.State, percent(before, jobs.Total), percent(part.Count, jobs.Total)})
		before += part.Count
	}
	return bar
}
