package runner

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestCheckDriverBlamesOnlyTheLoader(t *testing.T) {
	for code, want := range map[string]error{"127": ErrNoDriver, "1": nil, "0": nil} {
		path := filepath.Join(t.TempDir(), "handoff-cuda")
		if err := os.WriteFile(path, []byte("#!/bin/sh\nexit "+code+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := CheckDriver(t.Context(), path); !errors.Is(err, want) {
			t.Errorf("a runner that exits with %s gave %v, want %v", code, err, want)
		}
	}
}
