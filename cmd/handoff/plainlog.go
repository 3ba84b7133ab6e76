package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
)

// plainLog writes each record as a line for a person who is watching: no time, and no level.
type plainLog struct {
	out   io.Writer
	attrs []slog.Attr
}

func (plainLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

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
	return plainLog{p.out, slices.Concat(p.attrs, attrs)}
}

func (p plainLog) WithGroup(string) slog.Handler { return p }
