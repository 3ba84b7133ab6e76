//go:build gpu

// Package card holds what all work on one GPU shares, and binds lowered programs to its memory.
// All but Open, Close and Compile must be called within Do.
package card

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"handoff/gpu/internal/cudnn"
	"handoff/gpu/internal/diskcache"
	"handoff/gpu/internal/driver"
	"handoff/gpu/internal/dynlib"
	"handoff/gpu/internal/kernel"
	"handoff/gpu/internal/nvrtc"
	"handoff/gpu/internal/suspect"
	"handoff/internal/version"
)

// Use says whether cuDNN is used.
type Use string

// The uses of cuDNN.
const (
	Auto     Use = "auto" // if it is installed
	Required Use = "required"
	Off      Use = "off"
)

// Options says where a card's code comes from.
type Options struct {
	Kernels   fs.FS
	Libraries dynlib.Path
	CuDNN     Use
	Cache     diskcache.Dir
	Log       *slog.Logger
}

// Queue is a stream, and the cuDNN handle that works on it.
type Queue struct {
	Stream driver.Stream
	CuDNN  *cudnn.Handle // nil if there is none
}

// Card is an open GPU.
type Card struct {
	*driver.Device
	Cache diskcache.Dir
	Log   *slog.Logger

	Queue // where kernels run

	cudnnVersion int
	turns        turns
	owned        driver.Scope
	compiler     kernel.Compiler
	compiled     sync.Map // kernel.Module -> kernel.Compiled
	loaded       map[kernel.Module]driver.Module
}

// Open opens the first visible GPU and loads the libraries.
func Open(options Options) (*Card, error) {
	device, err := driver.Open()
	if err != nil {
		return nil, err
	}
	c := &Card{Device: device, Cache: options.Cache, Log: options.Log, turns: newTurns(device.UUID), loaded: map[kernel.Module]driver.Module{}}
	if err := c.Do(func() error { return c.start(options) }); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Card) start(options Options) error {
	major := c.DriverVersion / 1000
	compiler, err := nvrtc.Load(options.Libraries, major)
	if err != nil {
		return err
	}
	c.compiler = kernel.Compiler{NVRTC: compiler, Files: options.Kernels, Capability: c.Capability, Cache: c.Cache, Log: c.Log}
	if c.Stream, err = c.owned.NewStream(); err != nil || options.CuDNN == Off {
		return err
	}

	library, err := cudnn.Load(options.Libraries, major)
	if errors.Is(err, cudnn.ErrAbsent) && options.CuDNN == Auto {
		c.Log.Warn("convolutions will run on Handoff's own kernels, which are much slower than cuDNN's", "reason", err)
		return nil
	}
	if err == nil {
		c.CuDNN, err = library.NewHandle(c.Stream.Handle())
	}
	if err != nil {
		return fmt.Errorf("%w\nHANDOFF_CUDNN=off does without cuDNN, slowly", err)
	}
	c.cudnnVersion = library.Version
	c.owned.Add(c.CuDNN.Close)
	return nil
}

// Setup names what decides an engine's meaning and its rounding. Checkpoints store it.
func (c *Card) Setup() string { return fmt.Sprintf("%s, cuDNN %d", c.Name, c.cudnnVersion) }

// Suspects returns the record of what has faulted. A new driver or release of Handoff starts afresh.
func (c *Card) Suspects() suspect.Records {
	return suspect.Records{Cache: c.Cache, Setup: fmt.Sprint(c.Setup(), ", CUDA ", c.DriverVersion, ", Handoff ", version.String()), Log: c.Log}
}

// Sound reports whether the device still works. After a fault, every call in this process fails.
func (c *Card) Sound() bool { return c.Stream.Sync() == nil }

// Close frees what the card holds.
func (c *Card) Close() error { return errors.Join(c.Do(c.owned.Close), c.Device.Close()) }

// Compile compiles, on all cores, those of the modules that are new.
func (c *Card) Compile(modules ...kernel.Module) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, m := range modules {
		group.Go(func() error {
			_, err := c.compile(m)
			return err
		})
	}
	return group.Wait()
}

func (c *Card) compile(m kernel.Module) (kernel.Compiled, error) {
	if known, ok := c.compiled.Load(m); ok {
		return known.(kernel.Compiled), nil
	}
	compiled, err := c.compiler.Compile(m)
	if err == nil {
		c.compiled.Store(m, compiled)
	}
	return compiled, err
}

// kernel returns the kernel that a launch names, and its parameters.
func (c *Card) kernel(launch kernel.Launch) (driver.Kernel, []kernel.Parameter, error) {
	compiled, err := c.compile(launch.Module)
	if err != nil {
		return driver.Kernel{}, nil, err
	}
	module, loaded := c.loaded[launch.Module]
	if !loaded {
		if module, err = c.owned.Load(compiled.Image); err != nil {
			return driver.Kernel{}, nil, fmt.Errorf("%s, from %s: %w", launch.Module, c.compiler.NVRTC.File, err)
		}
		c.loaded[launch.Module] = module
	}
	k, err := module.Kernel(launch.Kernel)
	return k, compiled.Signatures[launch.Kernel], err
}
