package dynlib

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func write(t *testing.T, content string, path ...string) string {
	t.Helper()
	file := filepath.Join(path...)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestSearchOrder(t *testing.T) {
	const name = "libhandofftest.so.1"
	root := t.TempDir()
	write(t, "#!/bin/sh\necho; echo '"+root+"/site-packages'\n", root, "bin", "python3")
	t.Setenv("PATH", root+"/bin")
	t.Setenv("CONDA_PREFIX", root+"/conda")
	t.Setenv("CUDA_HOME", root+"/toolkit")
	t.Setenv(Setting, "")
	want := []string{
		write(t, "", root, "conda", "lib", name),
		name,
		write(t, "", root, "toolkit", "lib64", name),
		write(t, "", root, "site-packages", "nvidia", "cudnn", "lib", name),
	}
	if got := DefaultPath().Files(name); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	named := write(t, "", root, "named", name)
	t.Setenv(Setting, root+"/absent:"+root+"/named")
	if got := DefaultPath().Files(name); !slices.Equal(got, []string{named}) {
		t.Errorf("with %s set, got %q, want only %q", Setting, got, named)
	}
}
