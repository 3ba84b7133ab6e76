package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"handoff/internal/jobs/job"
)

const (
	// watchEvery is how often the program's progress is read.
	watchEvery = 100 * time.Millisecond
	// pipeTime is how long a process that the program left behind may hold its output open.
	pipeTime = 200 * time.Millisecond
)

// execution is one run of the program.
type execution struct {
	*folder
	env   job.Env
	place *job.Workplace

	program     string
	cmd         *exec.Cmd
	exited      chan struct{}
	checkpoints *checkpoints
	reported    time.Time // when the program last wrote its progress

	mu       sync.Mutex
	progress job.Progress
	tail     []byte // the end of what it has printed
}

// run returns once none of the program's processes is left.
func (e *execution) run(ctx context.Context) error {
	e.checkpoints = &checkpoints{env: e.env, dir: e.dir}
	if err := e.checkpoints.restore(ctx); err != nil {
		return err
	}
	if err := e.start(); err != nil {
		return err
	}
	defer e.dir.Kill()
	watch := time.NewTicker(watchEvery)
	defer watch.Stop()
	for {
		select {
		case <-e.exited:
			return e.conclude(ctx)
		case <-ctx.Done():
			return cmp.Or(e.stop(ctx), ctx.Err())
		case <-watch.C:
			e.readProgress()
			if err := e.checkpoints.saveIfDue(ctx, e.step()); err != nil {
				return err
			}
		}
	}
}

func (e *execution) start() error {
	e.cmd = exec.Command(e.Args[0], e.Args[1:]...) // a relative path with a slash is relative to Dir
	e.cmd.Dir, e.cmd.Env = e.dir.Path(FilesFolder), e.variables(e.place.GPUs)
	e.cmd.Stdout, e.cmd.Stderr, e.cmd.WaitDelay = e, e, pipeTime
	switch err := e.dir.Start(e.cmd); {
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("the command cannot start: %s is not on the worker's PATH", e.Args[0])
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the command cannot start: %s, or the interpreter in its first line, is neither on the worker nor among its files", e.Args[0])
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("the command cannot start: %s is not executable; put its interpreter first, as in [python, train.py]", e.Args[0])
	case err != nil:
		return fmt.Errorf("the command cannot start: %w", err)
	}
	e.program, e.exited = e.cmd.Path, make(chan struct{})
	go func() {
		_ = e.cmd.Wait() // ProcessState tells
		close(e.exited)
	}()
	return nil
}

// Write takes what the program prints, which is a sign of life.
func (e *execution) Write(text []byte) (int, error) {
	const kept = 1024
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tail = append(e.tail, text...)
	e.tail = e.tail[max(0, len(e.tail)-kept):]
	e.env.Report(e.progress)
	_, _ = e.place.Output.Write(text) // a log that is lost need not stop the program
	return len(text), nil
}

// readProgress passes on what the program has written of its progress since the last call.
func (e *execution) readProgress() {
	info, err := os.Stat(e.dir.Path(progressFile))
	if err != nil || info.ModTime().Equal(e.reported) {
		return
	}
	var p struct {
		Done, Total float64
		Loss        float64
	}
	text, _ := os.ReadFile(e.dir.Path(progressFile))
	if json.Unmarshal(text, &p) != nil { // it is half written
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reported, e.progress = info.ModTime(), job.Progress{Step: int(p.Done), Steps: int(p.Total), Loss: p.Loss}
	e.env.Report(e.progress)
}

func (e *execution) step() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.progress.Step
}

// signalled reports whether the program, which has exited, was ended by a signal that it did not handle.
func (e *execution) signalled() bool { return !e.cmd.ProcessState.Exited() }

// conclude says why a program that ended by itself has failed, if it has. A GPU or a download may
// fail once and not again, so the job gets further attempts, which start from its checkpoints.
func (e *execution) conclude(ctx context.Context) error {
	state := e.cmd.ProcessState
	if state.Success() {
		return nil
	}
	torn := e.signalled() || e.checkpoints.busy() != ""
	if e.dir.Kill(); !torn {
		if err := e.checkpoints.save(ctx, e.step()); err != nil {
			return err
		}
	}
	cause := fmt.Sprintf("the command failed (%v)", state)
	if state.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL {
		cause = "the command was killed, perhaps for using too much memory"
	}
	tail := strings.TrimSpace(strings.ToValidUTF8(string(e.tail), ""))
	if last := tail[strings.LastIndexAny(tail, "\r\n")+1:]; last != "" {
		cause += ": " + last
	}
	return errors.New(cause)
}

// stop ends the program for a drain or a cancellation, and saves the checkpoints that it leaves.
func (e *execution) stop(ctx context.Context) error {
	// The last third of the time is for the upload.
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), e.place.Grace*2/3)
	defer cancel()
	pause, resume := context.WithTimeout(grace, e.place.Grace/3)
	defer resume()
	torn := !await(pause, func() bool { return e.checkpoints.busy() == "" })

	// The first process alone is told, as those that load its data must serve it until it has saved.
	_ = e.cmd.Process.Signal(syscall.SIGTERM) // it may have exited
	select {
	case <-e.exited:
		torn = torn && e.signalled()
		e.dir.Signal(syscall.SIGTERM) // it may have been a shell, which passes nothing on
		await(grace, func() bool { return !e.dir.Running() })
	case <-grace.Done():
	}
	torn = torn || e.checkpoints.busy() != ""
	e.dir.Kill()
	<-e.exited
	if torn {
		e.env.Log().Warn("the command was ended while it wrote a checkpoint, so the one before stays")
		return nil
	}
	e.readProgress()
	return e.checkpoints.save(ctx, e.step())
}

// await reports whether a condition came to hold before ctx ended.
func await(ctx context.Context, condition func() bool) bool {
	for !condition() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(20 * time.Millisecond):
		}
	}
	return true
}
