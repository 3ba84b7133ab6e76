//go:build gpu

package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// standIn answers for handoff at once, but for the command that matches HANG. That one starts a
// child, says so on the pipe WATCH, and keeps the pipe open for as long as either lives.
const standIn = `#!/bin/sh
case "$*" in
$HANG) exec 4>"$WATCH"; sleep 120 & echo hanging >&4; wait ;;
selftest*) echo '{"passed": 3, "failed": 0, "device_name": "stand-in"}' ;;
run*) mkdir "$8"; printf 'method,metric,value\nmodel:large,accuracy,0.9\n' >"$8/metrics.csv" ;;
*) echo '{"images_per_second": 100}' ;;
esac
`

func checksIn(t *testing.T, lines []byte) (passed []string) {
	for line := range strings.Lines(string(lines)) {
		var row struct{ Check, Verdict string }
		must(0, json.Unmarshal([]byte(line), &row))(t)
		if row.Verdict == "ok" {
			passed = append(passed, row.Check)
		}
	}
	slices.Sort(passed)
	return passed
}

func TestGPUHostKeepsItsRowsAndEndsItsChildren(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil && os.Getenv("HANDOFF_CI") != "1" {
		t.Skip(err)
	}
	checked := []string{"host", "selftest fp32", "sweep"}
	for name, c := range map[string]struct {
		hang   string
		signal syscall.Signal
		want   []string
	}{
		"killed in a timing":  {"bench*resnet8*json", syscall.SIGKILL, checked},
		"killed in a profile": {"bench*resnet56*profile*", syscall.SIGKILL, append(checked[:3:3], "resnet8", "resnet56", "resnet8 profile")},
		"asked to stop":       {"bench*resnet56*json", syscall.SIGTERM, append(checked[:3:3], "resnet8")},
	} {
		t.Run(name, func(t *testing.T) {
			bin, out := t.TempDir(), t.TempDir()
			must(0, os.WriteFile(filepath.Join(bin, "handoff"), []byte(standIn), 0o700))(t)
			watch := filepath.Join(bin, "watch")
			must(0, syscall.Mkfifo(watch, 0o600))(t)
			pipe := must(os.OpenFile(watch, os.O_RDONLY|syscall.O_NONBLOCK, 0))(t)
			defer pipe.Close()
			held := must(os.OpenFile(watch, os.O_WRONLY, 0))(t) // or the pipe would end before the stand-in opens it
			must(0, pipe.SetReadDeadline(time.Now().Add(time.Minute)))(t)

			script := exec.CommandContext(t.Context(), "python3", "../../tools/pytorch/gpu_host.py",
				"--device", "cpu", "--bin", bin, "--out", out, "--archs", "resnet8", "resnet56")
			script.Env = append(os.Environ(), "HANG="+c.hang, "WATCH="+watch)
			must(0, script.Start())(t)
			must(bufio.NewReader(pipe).ReadString('\n'))(t)
			must(0, held.Close())(t)
			must(0, script.Process.Signal(c.signal))(t)
			if _, err := io.ReadAll(pipe); err != nil {
				t.Errorf("a child has outlived the script: %v", err)
			}
			if script.Wait() == nil {
				t.Error("a run that was cut short has passed")
			}

			rows := must(os.ReadFile(filepath.Join(out, "results.jsonl")))(t)
			archived := must(exec.Command("tar", "-xzOf", filepath.Join(out, "logs.tar.gz"), "handoff-gpu-logs/results.jsonl").Output())(t)
			if got, want := checksIn(t, rows), slices.Sorted(slices.Values(c.want)); !slices.Equal(got, want) || string(archived) != string(rows) {
				t.Errorf("the rows that passed are %q, want %q; the archive has\n%s", got, want, archived)
			}
		})
	}
}
