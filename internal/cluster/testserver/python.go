package testserver

import (
	"os"
	"testing"
)

// Python returns the interpreter that HANDOFF_PYTHON names, which has PyTorch, ONNX Runtime, pandas
// and the other packages that .ci/run lists. Without it the test is skipped, or fails if HANDOFF_CI is 1.
func Python(t testing.TB) string {
	t.Helper()
	path := os.Getenv("HANDOFF_PYTHON")
	switch {
	case path == "" && os.Getenv("HANDOFF_CI") == "1":
		t.Fatal("HANDOFF_PYTHON is not set")
	case path == "":
		t.Skip("HANDOFF_PYTHON does not name a Python with PyTorch")
	}
	return Program(t, path)
}
