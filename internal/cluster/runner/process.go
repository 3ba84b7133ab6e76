package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// helloTimeout allows for a GPU driver that is slow to start.
const helloTimeout = 2 * time.Minute

// Command says how to start a runner.
type Command struct {
	Path string
	Args []string
	Env  []string // added to the worker's own
}

// Process is a running runner.
type Process struct {
	Hello Hello
	// Reports is closed once the process has exited and all its output has been delivered.
	// What it prints arrives as Log.
	Reports <-chan Report

	cmd    *exec.Cmd
	orders sender[order]
	exit   error // valid once Reports is closed
}

// StartError says that a runner ended, or was ended, before it had said hello.
type StartError struct {
	ExitCode int
	Output   string
	cause    error
}

func (e *StartError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the runner did not start (%v): %s", e.cause, e.Output), ": ")
}

// Start starts a runner and waits for its hello. The caller must Close it.
func Start(ctx context.Context, command Command) (*Process, error) {
	p, err := spawn(command)
	if err != nil {
		return nil, fmt.Errorf("starting the runner: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, p.Kill)
	defer keep()
	var output strings.Builder
	for report := range p.Reports {
		output.WriteString(report.Log)
		if report.Hello == nil {
			continue
		}
		if p.Hello = *report.Hello; p.Hello.Protocol != protocol {
			p.Close()
			return nil, fmt.Errorf("%s (release %s) speaks runner protocol %d and this worker %d; install both from one release",
				command.Path, p.Hello.Release, p.Hello.Protocol, protocol)
		}
		return p, nil
	}
	return nil, &StartError{
		ExitCode: p.cmd.ProcessState.ExitCode(),
		Output:   strings.TrimSpace(output.String()),
		cause:    errors.Join(ctx.Err(), p.Exit()),
	}
}

func spawn(command Command) (*Process, error) {
	var ours, theirs [3]*os.File // orders, reports, output
	defer func() { closeAll(theirs) }()
	for i := range ours {
		r, w, err := os.Pipe()
		if err != nil {
			closeAll(ours)
			return nil, err
		}
		if ours[i], theirs[i] = r, w; i == 0 {
			ours[i], theirs[i] = w, r
		}
	}
	cmd := exec.Command(command.Path, command.Args...)
	// A runner has no use for these secrets.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "HANDOFF_REDIS") || strings.HasPrefix(v, "HANDOFF_TOKEN=")
	})
	cmd.Env = slices.Concat(inherited, command.Env, []string{childVariable + "=1"})
	cmd.ExtraFiles = theirs[:2]
	cmd.Stdout, cmd.Stderr = theirs[2], theirs[2]
	// In a group of its own it misses the terminal's Ctrl-C, and stops when the worker says so.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		closeAll(ours)
		return nil, err
	}
	reports := make(chan Report, 64)
	p := &Process{Reports: reports, cmd: cmd}
	p.orders.to = ours[0]
	go p.relay(ours, reports)
	return p, nil
}

func closeAll(files [3]*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// relay delivers what the process says and prints, until it has exited.
func (p *Process) relay(pipes [3]*os.File, reports chan<- Report) {
	var readers sync.WaitGroup
	readers.Go(func() {
		for decoder := json.NewDecoder(pipes[1]); ; {
			var report Report
			if err := decoder.Decode(&report); err != nil {
				if _, garbled := errors.AsType[*json.SyntaxError](err); garbled {
					p.Kill()
				}
				return
			}
			reports <- report
		}
	})
	readers.Go(func() { _, _ = io.Copy(outputWriter(reports), pipes[2]) })
	p.exit = p.cmd.Wait()
	// A process that the runner started might hold the pipes open.
	for _, pipe := range pipes[1:] {
		_ = pipe.SetReadDeadline(time.Now().Add(5 * time.Second))
	}
	readers.Wait()
	closeAll(pipes)
	close(reports)
}

type outputWriter chan<- Report

func (w outputWriter) Write(text []byte) (int, error) {
	w <- Report{Log: string(text)}
	return len(text), nil
}

// Run gives the runner a job. It must have reported the result of the one before.
func (p *Process) Run(a Assignment) { p.orders.send(order{Run: &a}) }

// SetThreads sets the runner's share of the cores.
func (p *Process) SetThreads(n int) { p.orders.send(order{Threads: n}) }

// Stop asks the job to save a checkpoint and return.
func (p *Process) Stop() { p.orders.send(order{Stop: true}) }

// Grant answers a Reservation.
func (p *Process) Grant(granted bool) { p.orders.send(order{Granted: &granted}) }

// Abort ends the runner in a way that makes it print where each goroutine stands.
func (p *Process) Abort() { _ = p.cmd.Process.Signal(syscall.SIGQUIT) }

// Kill ends the runner at once.
func (p *Process) Kill() { _ = p.cmd.Process.Kill() }

// Exit says how the process ended. Call it once Reports is closed.
func (p *Process) Exit() error {
	if p.exit == nil {
		return errors.New("exit status 0")
	}
	return p.exit
}

// Close kills the runner and waits until it is gone, and with it the device memory that it held.
func (p *Process) Close() {
	p.Kill()
	for range p.Reports { //nolint:revive // draining is the point
	}
}
