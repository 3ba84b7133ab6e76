package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// asHandoff makes the test binary act as handoff, so that tests see real exit codes and signals.
const asHandoff = "HANDOFF_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asHandoff) != "" {
		main()
	}
	os.Exit(m.Run())
}

// user is someone at a shell in an empty folder, with none of the developer's settings.
type user struct {
	t   testing.TB
	dir string
	env []string
}

func newUser(t testing.TB) *user {
	dir := t.TempDir()
	return &user{t, dir, []string{asHandoff + "=1", "HOME=" + dir, "HANDOFF_CACHE=" + filepath.Join(dir, "cache")}}
}

func (u *user) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		u.t.Fatal(err)
	}
	cmd := exec.CommandContext(u.t.Context(), self, args...)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

// run runs handoff, and checks its exit code.
func (u *user) run(code int, args ...string) (stdout, stderr string) {
	u.t.Helper()
	var out, errs bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		u.t.Fatalf("handoff %s: got %v, want exit code %d\n%s%s", strings.Join(args, " "), err, code, &out, &errs)
	}
	return out.String(), errs.String()
}

// json runs handoff with --json, and decodes what it prints.
func (u *user) json(code int, into any, args ...string) {
	u.t.Helper()
	stdout, _ := u.run(code, append(args, "--json")...)
	if err := json.Unmarshal([]byte(stdout), into); err != nil {
		u.t.Fatalf("%v in:\n%s", err, stdout)
	}
}

func (u *user) write(name, text string) {
	u.t.Helper()
	if err := os.WriteFile(filepath.Join(u.dir, name), []byte(text), 0o600); err != nil {
		u.t.Fatal(err)
	}
}

func (u *user) read(name string) string {
	u.t.Helper()
	data, err := os.ReadFile(filepath.Join(u.dir, name))
	if err != nil {
		u.t.Fatal(err)
	}
	return string(data)
}

// sameResults checks that two folders hold the same CSVs, byte for byte.
func (u *user) sameResults(a, b string) {
	u.t.Helper()
	for _, name := range []string{"curves.csv", "metrics.csv", "summary.csv", "verdict.csv"} {
		if first := u.read(filepath.Join(a, name)); strings.Count(first, "\n") < 2 || first != u.read(filepath.Join(b, name)) {
			u.t.Errorf("%s is empty, or differs between %s and %s", name, a, b)
		}
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
