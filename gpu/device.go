//go:build gpu

package gpu

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"handoff/gpu/internal/card"
	"handoff/gpu/internal/diskcache"
	"handoff/gpu/internal/dynlib"
	"handoff/internal/fault"
	"handoff/internal/nn/lowered"
)

//go:embed kernels
var embedded embed.FS

// firstWithBF16 is the compute capability of Ampere.
const firstWithBF16 = 80

// gpu is the first GPU that the process can see.
type gpu struct {
	card   *card.Card
	budget budget
	// debug gives every value memory of its own, and waits for each launch.
	debug bool
}

// openGPU opens the GPU, and finds NVRTC and cuDNN. Before the device takes more memory it calls
// reserve, unless that is nil, with the bytes that the process will then hold and those of the card.
func openGPU(reserve func(ctx context.Context, need, total int64) error) (*gpu, error) {
	use := card.Use(cmp.Or(os.Getenv("HANDOFF_CUDNN"), string(card.Auto)))
	if use != card.Auto && use != card.Required && use != card.Off {
		return nil, fault.Inputf("HANDOFF_CUDNN is %q, and must be %s, %s or %s", use, card.Auto, card.Required, card.Off)
	}
	if os.Getenv("HANDOFF_CUDA_VERBOSE") == "1" {
		slog.SetLogLoggerLevel(slog.LevelDebug)
	}
	kernels, err := fs.Sub(embedded, "kernels")
	if err != nil {
		return nil, err
	}
	c, err := card.Open(card.Options{Kernels: kernels, Libraries: dynlib.DefaultPath(), CuDNN: use, Cache: cacheDir(), Log: slog.Default()})
	if err != nil {
		return nil, err
	}
	return &gpu{card: c, budget: budget{card: c.Name, reserve: reserve}, debug: os.Getenv("HANDOFF_CUDA_DEBUG") == "1"}, nil
}

func cacheDir() diskcache.Dir {
	if dir := os.Getenv("HANDOFF_CUDA_CACHE"); dir != "" {
		return diskcache.Dir(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "" // with no home, each process compiles for itself
	}
	return diskcache.Dir(filepath.Join(dir, "handoff", "cuda"))
}

// Name returns the card's name, such as "NVIDIA H100 80GB HBM3".
func (d *gpu) Name() string { return d.card.Name }

// Backend returns the backend for a precision, "bf16" or "fp32". It serves the job that ctx belongs
// to. Unless profile is nil, runs wait for each launch and tell it how long that took.
func (d *gpu) Backend(ctx context.Context, precision string, profile func(lowered.Timing)) (lowered.Backend, error) {
	switch {
	case precision != "bf16" && precision != "fp32":
		return nil, fault.Inputf("the precision is %q, and must be bf16 or fp32", precision)
	case precision == "bf16" && d.card.Capability < firstWithBF16:
		return nil, fault.Inputf("%s (sm_%d) has no bf16 arithmetic: use `precision: fp32` under train", d.Name(), d.card.Capability)
	}
	return backend{ctx: ctx, device: d, bf16: precision == "bf16", profile: profile}, nil
}

// Sound reports whether the GPU still works in this process, which it does not after a fault.
func (d *gpu) Sound() (sound bool) {
	return d.card.Do(func() error {
		sound = d.card.Sound()
		return nil
	}) == nil && sound
}

// Close releases the GPU, once every session is closed.
func (d *gpu) Close() error { return d.card.Close() }

type backend struct {
	ctx     context.Context // lowered.Backend takes none, and opening a session can take seconds
	device  *gpu
	bf16    bool
	profile func(lowered.Timing)
}

func (b backend) Open(plans []*lowered.Plan, pinned []byte) (lowered.Session, error) {
	s := &session{backend: b, card: b.device.card, tables: map[string]*table{}}
	if err := s.open(plans, pinned); err != nil {
		_ = s.Close() // after a fault of the device, this only repeats it
		return nil, fmt.Errorf("preparing %s: %w", s.card.Name, err)
	}
	return s, nil
}
