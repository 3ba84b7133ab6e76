package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"handoff/internal/dataset/datatest"
)

// treeMemory returns the memory, in KiB, that a process and all under it hold. Shared pages count once.
func treeMemory(pid string) (total int) {
	rollup, _ := os.ReadFile("/proc/" + pid + "/smaps_rollup")
	_, pss, _ := strings.Cut(string(rollup), "Pss:")
	_, _ = fmt.Sscan(pss, &total) // a process that has just ended holds none
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			total += treeMemory(child)
		}
	}
	return total
}

// BenchmarkLargeLog times compare with its default rules, from an empty store to the written report. The
// log has five models, and half a gigabyte of text that nothing uses.
func BenchmarkLargeLog(b *testing.B) {
	text := strings.Repeat("words ", 80)
	log := datatest.Calls(0, 1_000_000, "a", "b", "c", "d", "e").With("reply", func(i int, _ any) any { return fmt.Sprint(text, i) })
	for _, format := range []string{"parquet", "csv", "jsonl"} {
		b.Run(format, func(b *testing.B) {
			u, peak := newUser(b), 0
			u.save("calls."+format, log)
			for b.Loop() {
				cmd := u.command("compare", "--log", "calls."+format, "--models", "a,b,c,d,e", "--store", b.TempDir(), "--out", "out")
				if err := cmd.Start(); err != nil {
					b.Fatal(err)
				}
				done := make(chan error)
				go func() { done <- cmd.Wait() }()
				for running := true; running; {
					select {
					case err := <-done:
						if running = false; err != nil {
							b.Fatal(err)
						}
					case <-time.After(100 * time.Millisecond):
						peak = max(peak, treeMemory(fmt.Sprint(cmd.Process.Pid)))
					}
				}
			}
			b.ReportMetric(float64(peak)/1024, "peak-MiB")
		})
	}
}
