package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// FindCUDA returns the path of the binary that runs GPU jobs: the one that HANDOFF_CUDA_RUNNER
// names, or else handoff-cuda beside this binary or on PATH.
func FindCUDA() (string, error) {
	const name = "handoff-cuda"
	if named := os.Getenv("HANDOFF_CUDA_RUNNER"); named != "" {
		path, err := exec.LookPath(named)
		if err != nil {
			return "", fmt.Errorf("HANDOFF_CUDA_RUNNER: %w", err)
		}
		return path, nil
	}
	own, _ := os.Executable() // without it there is still PATH
	for _, candidate := range []string{filepath.Join(filepath.Dir(own), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("GPU jobs need the %s binary, which is neither beside %s nor on PATH; "+
		"build it as docs/gpu.md says, or name it in HANDOFF_CUDA_RUNNER", name, own)
}

// ErrNoDriver is why the CUDA runner ends with ExitNoLibrary.
var ErrNoDriver = errors.New("the NVIDIA driver (libcuda.so.1) is not installed, or not visible in this container")

// ExitNoLibrary is the dynamic loader's exit code for a missing library.
const ExitNoLibrary = 127

// CheckDriver returns ErrNoDriver if the loader cannot start the CUDA runner at path. The runner
// explains every other failure itself.
func CheckDriver(ctx context.Context, path string) error {
	probe := exec.CommandContext(ctx, path, "--version")
	probe.Env = append(os.Environ(), "CUDA_VISIBLE_DEVICES=") // starting a GPU can take seconds
	output, err := probe.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == ExitNoLibrary {
		return fmt.Errorf("%w: %s", ErrNoDriver, strings.TrimSpace(string(output)))
	}
	return nil
}
