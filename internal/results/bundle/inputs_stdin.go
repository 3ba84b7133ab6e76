package bundle

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"handoff/internal/fault"
	"handoff/internal/format/limit"
	"handoff/internal/format/table"
	"handoff/internal/pipeline/layout"
)

// standardInput is the path that stands for Options.Stdin, and stdinName what decisions and messages call it.
const (
	standardInput = "-"
	stdinName     = "stdin"
)

// readStdin reads JSON Lines as they come. Anything else is copied to a file first, as its reader may need
// to go over it twice.
func (r reader) readStdin(ctx context.Context) error {
	in := bufio.NewReaderSize(interruptible(ctx, r.Stdin), 1<<20)
	first, err := in.Peek(1)
	if errors.Is(err, io.EOF) {
		return fault.Inputf("standard input is empty")
	} else if err != nil {
		return fmt.Errorf("reading standard input: %w", err)
	}
	if first[0] == '{' && (r.kind == layout.Logged || r.kind == layout.Network && r.encoder.ColumnNames() != nil) {
		return r.readStream(ctx, in)
	}
	dir, err := os.MkdirTemp("", "handoff-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	magic, _ := in.Peek(4)
	path := filepath.Join(dir, stdinName+map[string]string{"\x93NUM": ".npy", "PK\x03\x04": ".npz"}[string(magic)])
	file, err := os.Create(path)
	if err == nil {
		_, err = io.Copy(file, in)
		err = cmp.Or(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("reading standard input: %w", err)
	}
	return r.readFile(ctx, stdinName, path)
}

// interruptible returns a reader that stops waiting for input when the context ends.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	stop := context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
		stop()
	}()
	return out
}

// readStream decides all the lines that have arrived before it waits for more, so that a program may
// write a request and read the decision.
func (r reader) readStream(ctx context.Context, in *bufio.Reader) error {
	// A stream may never end, so its warnings cannot all wait for that.
	const firstReview, growth = 10_000, 10
	options, rows, review := r.tableOptions(ctx), 0, firstReview
	r.streaming = true
	parts := bufio.NewScanner(in)
	parts.Buffer(make([]byte, in.Size()), limit.LineBytes)
	parts.Split(wholeLines)
	for parts.Scan() {
		if len(bytes.TrimSpace(parts.Bytes())) > 0 {
			t, err := table.Read(stdinName, bytes.NewReader(parts.Bytes()), options)
			if err == nil {
				err = r.readTable(t, rows)
			}
			if err != nil {
				return err
			}
			if rows += t.Len(); rows >= review {
				r.review()
				review *= growth
			}
		}
		options.LinesAbove += bytes.Count(parts.Bytes(), []byte{'\n'})
	}
	if errors.Is(parts.Err(), bufio.ErrTooLong) {
		return fault.Inputf("%s, line %d: the row is longer than the limit of %d MiB", stdinName, options.LinesAbove+1, limit.LineBytes>>20)
	}
	return parts.Err()
}

// wholeLines is a bufio.SplitFunc that gives all the lines that are complete.
func wholeLines(data []byte, atEOF bool) (int, []byte, error) {
	end := len(data)
	if !atEOF {
		end = bytes.LastIndexByte(data, '\n') + 1
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}
