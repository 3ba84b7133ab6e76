package datatest

import (
	"os"
	"path/filepath"
	"testing"
)

// Real returns the path of some real data under the folder that HANDOFF_DATA names, and skips the test
// if it names none. CONTRIBUTING.md lists what the folder holds.
func Real(t testing.TB, path string) string {
	t.Helper()
	dir := os.Getenv("HANDOFF_DATA")
	if dir == "" {
		t.Skip("HANDOFF_DATA names no folder of real data")
	}
	return filepath.Join(dir, path)
}
