// Package dynlib finds NVIDIA's shared libraries at run time, and calls their functions.
package dynlib

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Setting names the variable that lists, as PATH does, the only folders to search.
const Setting = "HANDOFF_CUDA_LIBS"

// system stands in a Path for the dynamic loader's own search.
const system = ""

// Path is a list of folders that may hold libraries, best first.
type Path []string

// DefaultPath returns the folders named by Setting or, without it, the active conda prefix, the
// system's path, the CUDA toolkit, and the NVIDIA wheels that PyTorch installs.
func DefaultPath() Path {
	if folders := os.Getenv(Setting); folders != "" {
		return filepath.SplitList(folders)
	}
	var path Path
	if prefix := os.Getenv("CONDA_PREFIX"); prefix != "" {
		path = append(path, filepath.Join(prefix, "lib"))
	}
	path = append(path, system)
	for _, toolkit := range []string{os.Getenv("CUDA_HOME"), "/usr/local/cuda"} {
		if toolkit != "" {
			path = append(path, filepath.Join(toolkit, "lib64"))
		}
	}
	for _, packages := range pythonPath() {
		wheels, _ := filepath.Glob(filepath.Join(packages, "nvidia", "*", "lib")) // a bad pattern matches nothing
		path = append(path, wheels...)
	}
	return path
}

// pythonPath asks Python where its packages are, since shims and virtual environments hide that.
func pythonPath() []string {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, "python3", "-c", `import sys; print("\n".join(sys.path))`).Output()
	if err != nil {
		return nil
	}
	var folders []string
	for folder := range strings.SplitSeq(string(out), "\n") {
		if filepath.IsAbs(folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

// Files returns what to give the loader, best first, in order to load a library with one of the
// given names.
func (p Path) Files(names ...string) []string {
	var files []string
	for _, folder := range p {
		for _, name := range names {
			file := filepath.Join(folder, name)
			if _, err := os.Stat(file); folder == system || err == nil {
				files = append(files, file)
			}
		}
	}
	return files
}

// String lists the folders for an error message.
func (p Path) String() string {
	names := make([]string, len(p))
	for i, folder := range p {
		names[i] = folder
		if folder == system {
			names[i] = "the system's library path"
		}
	}
	return strings.Join(names, ", ")
}
