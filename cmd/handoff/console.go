package main

import (
	"context"
	"io"
	"log/slog"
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
	return slog.New(atLeast{plainLog{out: c}, level})
}

// atLeast drops the records below a level.
type atLeast struct {
	slog.Handler
	level slog.Level
}

func (h atLeast) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }
