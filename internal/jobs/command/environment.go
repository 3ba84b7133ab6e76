package command

import (
	"context"
	"encoding/json"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"handoff/internal/jobs/job"
)

// EnvironmentFile is the file of a result that holds its Environment.
const EnvironmentFile = "environment.json"

// mostEnvironmentBytes is room for thousands of packages.
const mostEnvironmentBytes = 1 << 20

// Environment says what a command ran on. It is recorded, and is no part of the job's key.
type Environment struct {
	Program string `json:"program"` // as it was found on the worker

	// The program reports these, as the Python module does.
	Interpreter string            `json:"interpreter,omitzero"`
	Packages    map[string]string `json:"packages,omitempty"` // the version of each
}

func (f *folder) recordEnvironment(ctx context.Context, env job.Env, program string) error {
	var e Environment
	name := f.dir.Path(path.Join(outputsFolder, EnvironmentFile))
	if info, err := os.Stat(name); err == nil {
		var text []byte
		if info.Size() <= mostEnvironmentBytes {
			text, _ = os.ReadFile(name) // decoding nothing fails too
		}
		if err := json.Unmarshal(text, &e); err != nil {
			env.Log().Warn("the command's " + EnvironmentFile + " cannot be read, and is left out of the provenance")
		}
	}
	e.Program = program
	return job.WriteJSON(ctx, env, EnvironmentFile, e)
}

// secret reports whether a variable of the worker's may give access to its store, queue or dashboard.
func secret(variable string) bool {
	prefixes := []string{"AWS_", "MINIO_", "REDIS", "HANDOFF_REDIS", "HANDOFF_S3", "HANDOFF_STORE=", "HANDOFF_TOKEN=", "HANDOFF_RUNNER="}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}

// variables returns the program's environment. Of two values for one name, the later counts.
func (f *folder) variables(gpus string) []string {
	modules := f.dir.Path(PythonFolder)
	if others := os.Getenv("PYTHONPATH"); others != "" {
		modules += string(os.PathListSeparator) + others
	}
	return slices.Concat(
		[]string{"OMP_NUM_THREADS=" + strconv.Itoa(runtime.GOMAXPROCS(0)), "PYTHONUNBUFFERED=1", "PYTHONFAULTHANDLER=1"},
		slices.DeleteFunc(os.Environ(), secret),
		[]string{
			FolderVariable + "=" + string(f.dir), "PWD=" + f.dir.Path(FilesFolder), "PYTHONPATH=" + modules, "CUDA_VISIBLE_DEVICES=" + gpus,
		},
	)
}
