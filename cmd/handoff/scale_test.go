//go:build linux && !race

package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

func peakMiB(cmd *exec.Cmd) int64 {
	usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	return usage.Maxrss >> 10
}

// stream writes a file that is never in memory, as a child's peak is at least its parent's.
func (u *user) stream(name, start string, rows int, row func(to []byte, row int) []byte) {
	f, err := os.Create(filepath.Join(u.dir, name))
	if err != nil {
		u.t.Fatal(err)
	}
	defer f.Close()
	w := bufio.NewWriter(f)
	_, _ = w.WriteString(start)
	for i := range rows {
		_, _ = w.Write(row(w.AvailableBuffer(), i))
	}
	if err := w.Flush(); err != nil {
		u.t.Fatal(err)
	}
}

// BenchmarkTenTimesAsMuch plans a sweep on files of a usual size, and on files with ten times the rows,
// columns or classes. It reports how many times the processor time and the peak memory that takes.
func BenchmarkTenTimesAsMuch(b *testing.B) {
	draws := rand.New(rand.NewPCG(1, 2))
	numbers := func(to []byte, columns, peak int) []byte {
		for column := range columns {
			to = strconv.AppendFloat(append(to, ','), draws.NormFloat64()+map[bool]float64{true: 5}[column == peak], 'f', 4, 64)
		}
		return append(to, '\n')
	}
	theirs := func(u *user, file string, rows, classes int) {
		u.stream("y.csv", "id,label\n", rows, func(to []byte, row int) []byte { return fmt.Appendf(to, "r%d,%d\n", row, row%classes) })
		u.write("sweep.yaml", "data: {source: labels, path: y.csv}\nmodels: {a: {predictions: "+file+"}, b: {predictions: "+file+"}}\ncascade: {models: [a, b]}")
	}
	files := map[string]func(u *user, rows, columns int){
		"data": func(u *user, rows, columns int) {
			u.stream("t.csv", "label"+numbered(",x%d", columns)+"\n", rows, func(to []byte, row int) []byte {
				return numbers(strconv.AppendInt(to, int64(row%2), 10), columns, -1)
			})
			u.write("sweep.yaml", "data: {source: csv, path: t.csv}\nmodels: {a: {arch: linear}, b: {arch: mlp}}\ncascade: {models: [a, b]}")
		},
		"shuffled-table": func(u *user, rows, classes int) {
			order := draws.Perm(rows)
			u.stream("p.csv", "id"+numbered(",logit_%d", classes)+"\n", rows, func(to []byte, row int) []byte {
				return numbers(fmt.Appendf(to, "r%d", order[row]), classes, order[row]%classes)
			})
			theirs(u, "p.csv", rows, classes)
		},
		"array": func(u *user, rows, classes int) {
			u.stream("p.npy", arrayHeader("<f4", fmt.Sprintf("(%d, %d)", rows, classes)), rows, func(to []byte, row int) []byte {
				for class := range classes {
					v := draws.NormFloat64()
					if class == row%classes {
						v += 5
					}
					to = binary.LittleEndian.AppendUint32(to, math.Float32bits(float32(v)))
				}
				return to
			})
			theirs(u, "p.npy", rows, classes)
		},
	}
	for _, c := range []struct {
		file, grows   string
		rows, columns int
	}{
		{"data", "rows", 50_000, 20}, {"data", "columns", 1000, 1000},
		{"shuffled-table", "rows", 100_000, 10}, {"shuffled-table", "classes", 1000, 1000},
		{"array", "rows", 50_000, 100}, {"array", "classes", 10_000, 1000},
	} {
		b.Run(c.file+"/"+c.grows, func(b *testing.B) {
			usual, large := newUser(b), newUser(b)
			files[c.file](usual, c.rows, c.columns)
			if c.grows == "rows" {
				files[c.file](large, 10*c.rows, c.columns)
			} else {
				files[c.file](large, c.rows, 10*c.columns)
			}
			var seconds, memory [2]float64
			for b.Loop() {
				for i, u := range []*user{usual, large} {
					cmd := u.command("plan", "sweep.yaml", "--device", "cpu")
					if output, err := cmd.CombinedOutput(); err != nil {
						b.Fatalf("%v: %s", err, output)
					}
					seconds[i] += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
					memory[i] = float64(peakMiB(cmd))
				}
			}
			b.ReportMetric(seconds[1]/seconds[0], "x-time")
			b.ReportMetric(memory[1]/memory[0], "x-memory")
			b.ReportMetric(seconds[1]/float64(b.N), "s")
			b.ReportMetric(memory[1], "MiB")
		})
	}
}
