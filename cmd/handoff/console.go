package main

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

// plainLog writes records for a person to read, with no times or quotes.
type plainLog struct {
	out   io.Writer
	level slog.Level
	attrs []slog.Attr
}

func (h plainLog) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h plainLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h plainLog) WithGroup(string) slog.Handler { return h }

func (h plainLog) Handle(_ context.Context, record slog.Record) error {
	line := record.Message
	if record.Level >= slog.LevelWarn {
		line = "warning: " + line
	}
	record = record.Clone()
	record.AddAttrs(h.attrs...)
	for attr := range record.Attrs {
		line += fmt.Sprintf("; %s: %v", attr.Key, attr.Value)
	}
	_, err := fmt.Fprintln(h.out, printable(line))
	return err
}
