package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"

	"github.com/spf13/cobra"
)

// console is a command's standard error. While progress bars are drawn, lines go above them.
type console struct {
	cmd     *cobra.Command
	service bool // its log is kept and searched, not watched

	mu   sync.Mutex
	bars io.Writer
}

func (c *console) Write(line []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bars != nil {
		return c.bars.Write(line)
	}
	return c.cmd.ErrOrStderr().Write(line)
}

func (c *console) writeAbove(bars io.Writer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bars = bars
}

func (c *console) logger(level slog.Level) *slog.Logger {
	if c.service {
		return slog.New(slog.NewTextHandler(c, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(plainLog{out: c, level: level})
}

// plainLog writes each record as a line for a person who is watching: no time, and no level.
type plainLog struct {
	out   io.Writer
	level slog.Level
	attrs []slog.Attr
}

func (p plainLog) Enabled(_ context.Context, level slog.Level) bool { return level >= p.level }

func (p plainLog) Handle(_ context.Context, r slog.Record) error {
	line := []byte(r.Message)
	r = r.Clone()
	r.AddAttrs(p.attrs...)
	for attr := range r.Attrs {
		line = fmt.Appendf(line, " %s", attr)
	}
	_, err := p.out.Write(append(line, '\n'))
	return err
}

func (p plainLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	p.attrs = slices.Concat(p.attrs, attrs)
	return p
}

func (p plainLog) WithGroup(string) slog.Handler { return p }
