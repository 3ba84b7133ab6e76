package workers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"handoff/internal/cluster/runner"
	"handoff/internal/jobs/job"
	"handoff/internal/storage/outage"
)

const (
	visibleDevices = "CUDA_VISIBLE_DEVICES"
	// A machine may be short of memory or processes for a moment.
	startTries = 3
	startPause = time.Second
)

// runners keeps CPU runners between light jobs, which are often shorter than a process takes to start.
type runners struct {
	mu   sync.Mutex
	idle []*runner.Process
}

func (r *runners) get(ctx context.Context, d *device) (*runner.Process, error) {
	for !d.isGPU {
		p := r.pop()
		if p == nil {
			break
		}
		if isAlive(p) {
			return p, nil
		}
	}
	for try := 1; ; try++ {
		p, err := runner.Start(ctx, d.command)
		if err == nil && !maps.Equal(p.Hello.Kinds, d.kinds) {
			p.Close()
			return nil, fmt.Errorf("%s has been replaced by release %s; start the worker again", d.command.Path, p.Hello.Release)
		}
		if err == nil || try == startTries || outage.Sleep(ctx, startPause) != nil {
			return p, err
		}
	}
}

func (r *runners) pop() *runner.Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.idle) == 0 {
		return nil
	}
	p := r.idle[len(r.idle)-1]
	r.idle = r.idle[:len(r.idle)-1]
	return p
}

// isAlive drops what an idle runner has printed since its last job.
func isAlive(p *runner.Process) bool {
	for {
		select {
		case _, open := <-p.Reports:
			if !open {
				return false
			}
		default:
			return true
		}
	}
}

func (r *runners) keep(p *runner.Process) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.idle = append(r.idle, p)
}

func (r *runners) close() {
	for p := r.pop(); p != nil; p = r.pop() {
		p.Close()
	}
}

func (c Config) runnerPath() (string, error) {
	if c.Runner != "" {
		return c.Runner, nil
	}
	return os.Executable()
}

func (r *runners) probeCPU(ctx context.Context, config Config) (runner.Command, runner.Hello, error) {
	path, err := config.runnerPath()
	if err != nil {
		return runner.Command{}, runner.Hello{}, err
	}
	command := runner.Command{Path: path, Args: []string{runner.Argument}}
	p, err := runner.Start(ctx, command)
	if err != nil {
		return runner.Command{}, runner.Hello{}, err
	}
	r.keep(p)
	return command, p.Hello, nil
}

// CheckGPUs returns nil if a worker could use each of config's GPUs, and otherwise says why not.
func CheckGPUs(ctx context.Context, config Config) error {
	for _, index := range config.GPUs {
		if _, _, err := probeGPU(ctx, config, index); err != nil {
			return err
		}
	}
	return nil
}

func probeGPU(ctx context.Context, config Config, index int) (runner.Command, runner.Hello, error) {
	command, err := cudaCommand(config, index)
	if err != nil {
		return command, runner.Hello{}, err
	}
	p, err := runner.Start(ctx, command)
	if failed, ok := errors.AsType[*runner.StartError](err); ok && failed.ExitCode == runner.ExitNoLibrary {
		err = fmt.Errorf("%w: %w", runner.ErrNoDriver, err)
	}
	if err != nil {
		return command, runner.Hello{}, fmt.Errorf("GPU %d cannot be used: %w", index, err)
	}
	defer p.Close()
	if p.Hello.Device != job.CUDA {
		return command, runner.Hello{}, fmt.Errorf("GPU %d cannot be used: %s is not a CUDA runner", index, command.Path)
	}
	return command, p.Hello, nil
}

func cudaCommand(config Config, index int) (runner.Command, error) {
	path, err := findCUDARunner(config)
	if err != nil {
		return runner.Command{}, err
	}
	pin, err := pinOf(index)
	return runner.Command{Path: path, Args: []string{runner.Argument}, Env: []string{visibleDevices + "=" + pin}}, err
}

// pinOf returns what CUDA_VISIBLE_DEVICES calls a GPU. A scheduler may have given this process some of
// the machine's GPUs, and the index counts among those.
func pinOf(index int) (string, error) {
	list, restricted := os.LookupEnv(visibleDevices)
	if !restricted {
		return strconv.Itoa(index), nil
	}
	visible := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	if index < 0 || index >= len(visible) {
		return "", fmt.Errorf("GPU %d cannot be used: %s=%s names %d, and they are counted from 0", index, visibleDevices, list, len(visible))
	}
	return visible[index], nil
}

func findCUDARunner(config Config) (string, error) {
	if config.CUDARunner != "" {
		return config.CUDARunner, nil
	}
	return runner.FindCUDA()
}
