// Package testserver starts the servers and processes that tests of the cluster need, on loopback.
package testserver

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// patience is how long anything may take on a heavily loaded machine.
const patience = 2 * time.Minute

// Eventually waits until condition holds, and fails the test if it never does.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for began := time.Now(); !condition(); time.Sleep(min(10*time.Millisecond+time.Since(began)/20, 100*time.Millisecond)) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Must fails the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Program finds a program on PATH. Without it the test is skipped, or fails if HANDOFF_CI is 1.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("HANDOFF_CI") != "1" {
		t.Skipf("%s is not on PATH", name)
	}
	Must(t, err)
	return path
}

// Process is a child of the test. It is killed when the test ends.
type Process struct {
	cmd    *exec.Cmd
	output string
	exited chan struct{}
}

// Start starts a program with env added to the test's own environment.
func Start(t testing.TB, env []string, path string, args ...string) *Process {
	t.Helper()
	p := &Process{cmd: exec.Command(path, args...), output: filepath.Join(t.TempDir(), "output"), exited: make(chan struct{})}
	output, err := os.Create(p.output)
	Must(t, err)
	defer output.Close()
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(os.Environ(), env...), output, output
	Must(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // ExitCode tells
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("output of %s %v (pid %d):\n%s", filepath.Base(path), args, p.PID(), p.Output())
		}
	})
	return p
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9, and returns when the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// ExitCode waits for the process to end.
func (p *Process) ExitCode(t testing.TB) int {
	t.Helper()
	Eventually(t, "the process exits", p.Exited)
	return p.cmd.ProcessState.ExitCode()
}

// Output returns what the process has printed so far.
func (p *Process) Output() string {
	data, _ := os.ReadFile(p.output) // it exists until the test's end
	return string(data)
}

// FreeAddress returns a loopback address on which nothing listens.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}
