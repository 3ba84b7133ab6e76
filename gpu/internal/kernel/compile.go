//go:build gpu

package kernel

import (
	"fmt"
	"io/fs"
	"log/slog"

	"handoff/gpu/internal/diskcache"
	"handoff/gpu/internal/nvrtc"
)

// Compiler compiles modules for one kind of card, and keeps the results on disk.
type Compiler struct {
	NVRTC      *nvrtc.Compiler
	Files      fs.FS
	Capability int
	Cache      diskcache.Dir
	Log        *slog.Logger
}

// Options returns the options that kernels are compiled with.
func Options() []string { return []string{"--std=c++17"} }

// Compiled is a module that is ready to load.
type Compiled struct {
	Image      []byte
	Signatures map[string][]Parameter
}

// Compile compiles a module, unless the cache has it. It may be called concurrently.
func (c Compiler) Compile(m Module) (Compiled, error) {
	source, err := m.Source(c.Files)
	if err != nil {
		return Compiled{}, err
	}
	key := fmt.Sprintln("kernels", c.NVRTC.File, c.NVRTC.Version, c.Capability, Options(), source)
	image, cached := c.Cache.Get(key)
	if !cached {
		if image, _, err = c.NVRTC.Compile(m.File+".cu", source, c.Capability, Options()...); err != nil {
			return Compiled{}, err
		}
		if err := c.Cache.Put(key, image); err != nil {
			c.Log.Warn("cannot cache compiled kernels, so every job will compile them", "error", err)
		}
	}
	return Compiled{Image: image, Signatures: Signatures(source)}, nil
}
