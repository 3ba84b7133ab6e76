package runner

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
