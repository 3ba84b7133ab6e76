package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"handoff/pipeline"
)

const (
	// Plain lines come at most this often when jobs finish, and at least this often when none do.
	linePause    = 2 * time.Second
	lineInterval = 30 * time.Second
	// waitingPause keeps the moment between two jobs from being reported as a wait.
	waitingPause = 2 * time.Second
	mostJobRows  = 8
	barSteps     = 1000
	labelWidth   = 36
)

// progress shows a sweep as it runs: bars on a terminal, plain lines otherwise, and failures at once.
type progress struct {
	out  *console
	bars *mpb.Progress // nil without a terminal
	rows map[string]*progressRow

	failed       map[string]bool
	waiting      string
	waitingSince time.Time
	printed      time.Time
	printedJobs  pipeline.Counts
}

type progressRow struct {
	bar  *mpb.Bar
	text atomic.Pointer[string]
}

func newProgress(out *console) *progress {
	p := &progress{out: out, rows: map[string]*progressRow{}, failed: map[string]bool{}}
	if f, ok := out.cmd.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		p.bars = mpb.New(mpb.WithOutput(f), mpb.WithWidth(20))
		out.writeAbove(p.bars)
	}
	return p
}

func (p *progress) close() {
	if p.bars == nil {
		return
	}
	p.out.writeAbove(nil)
	for _, row := range p.rows {
		row.bar.Abort(true)
	}
	p.bars.Wait()
	p.bars = nil
}

func (p *progress) show(s pipeline.Status) {
	if s.State.Final() {
		p.close()
	}
	for _, failure := range s.Failures {
		if !p.failed[failure.Key] {
			p.failed[failure.Key] = true
			fmt.Fprint(p.out, describeFailure(failure))
		}
	}
	if s.Waiting != p.waiting {
		p.waiting, p.waitingSince = s.Waiting, time.Now()
	}
	if s.Waiting != "" && !p.waitingSince.IsZero() && time.Since(p.waitingSince) > waitingPause {
		fmt.Fprintf(p.out, "%s: %s\n", printable(s.Name), s.Waiting)
		p.waitingSince = time.Time{}
	}
	if p.bars != nil {
		p.draw(s)
	} else {
		p.print(s)
	}
}

func (p *progress) print(s pipeline.Status) {
	quiet, changed := time.Since(p.printed), s.Jobs != p.printedJobs
	if due := quiet > lineInterval || changed && (quiet > linePause || s.State.Final()); !due {
		return
	}
	p.printed, p.printedJobs = time.Now(), s.Jobs
	fmt.Fprintf(p.out, "%s: %s\n", printable(s.Name), describeJobs(s))
	for _, running := range s.Running[:min(len(s.Running), mostJobRows)] {
		if text := describeRunning(running); text != "" {
			fmt.Fprintf(p.out, "  %s: %s\n", printable(running.Label), text)
		}
	}
}

func (p *progress) draw(s pipeline.Status) {
	p.setRow(s.ID, s.Name, s.Jobs.Done+s.Jobs.Failed+s.Jobs.Blocked, s.Jobs.Total, describeJobs(s))
	shown := map[string]bool{s.ID: true}
	for _, running := range s.Running {
		if running.Steps > 0 && len(shown) <= mostJobRows {
			shown[running.Key] = true
			p.setRow(running.Key, "  "+running.Label, running.Step, running.Steps, describeRunning(running))
		}
	}
	for key, row := range p.rows {
		if !shown[key] {
			row.bar.Abort(true)
			delete(p.rows, key)
		}
	}
}

func (p *progress) setRow(key, label string, done, total int, text string) {
	row := p.rows[key]
	if row == nil {
		row = &progressRow{}
		p.rows[key] = row
	}
	row.text.Store(&text)
	if row.bar == nil {
		row.bar = p.bars.AddBar(barSteps,
			mpb.PrependDecorators(decor.Name(fmt.Sprintf("%.*s", labelWidth, printable(label)), decor.WCSyncWidthR)),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return *row.text.Load() })))
	}
	row.bar.SetCurrent(int64(min(barSteps*done/max(total, 1), barSteps-1))) // a full bar could no longer be removed
}

func describeJobs(s pipeline.Status) string {
	text := fmt.Sprintf("%d/%d jobs done", s.Jobs.Done, s.Jobs.Total)
	if s.Jobs.Cached > 0 {
		text += fmt.Sprintf(" (%d cached)", s.Jobs.Cached)
	}
	for i, count := range []int{s.Jobs.Running, s.Jobs.Failed, s.Jobs.Blocked} {
		if count > 0 {
			text += fmt.Sprintf(", %d %s", count, []string{"running", "failed", "blocked"}[i])
		}
	}
	if s.ETASeconds >= 1 {
		text += ", ETA " + describeSeconds(s.ETASeconds)
	}
	return text
}

func describeRunning(r pipeline.RunningJob) string {
	var parts []string
	switch {
	case r.Epochs > 0:
		parts = append(parts, fmt.Sprintf("epoch %d/%d", r.Epoch, r.Epochs))
	case r.Steps > 0:
		parts = append(parts, fmt.Sprintf("%d/%d", r.Step, r.Steps))
	}
	if r.Loss != 0 {
		parts = append(parts, fmt.Sprintf("loss %.4g", r.Loss))
	}
	if r.ImagesPerSecond > 0 {
		parts = append(parts, fmt.Sprintf("%.0f images/s", r.ImagesPerSecond))
	}
	if r.ETASeconds >= 1 {
		parts = append(parts, "ETA "+describeSeconds(r.ETASeconds))
	}
	return printable(cmp.Or(r.Waiting, strings.Join(parts, ", ")))
}

func describeSeconds(seconds float64) string {
	d := time.Duration(seconds) * time.Second
	if d >= 10*time.Minute {
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	}
	return d.String()
}

func describeFailure(f pipeline.Failure) string {
	text := fmt.Sprintf("FAILED %s: %s\n", printable(f.Label), printable(f.Error))
	// An error that needed no second attempt speaks for itself, unless it is about a user's program.
	if f.Attempts > 1 || strings.HasPrefix(f.Label, "command ") {
		for line := range strings.Lines(f.Log) {
			text += "  | " + printable(strings.TrimSuffix(line, "\n")) + "\n"
		}
	}
	return text
}
