package workdir

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// groupFile holds the ID of the program's process group, for as long as that may have members.
	groupFile = ".group"
	// exitTime is how long killed processes may take to go, and to give their GPUs back.
	exitTime = 2 * time.Second
)

// Start starts the folder's program, in a process group of its own.
func (d Dir) Start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := d.Write(groupFile, []byte(strconv.Itoa(cmd.Process.Pid))); err != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		return err
	}
	return nil
}

// group returns the ID of the program's process group, or 0.
func (d Dir) group() int {
	text, _ := os.ReadFile(d.Path(groupFile))
	if id, _ := strconv.Atoi(string(text)); id > 1 {
		return id
	}
	return 0
}

// process is what /proc says of one.
type process struct{ id, parent, group int }

// processes returns the living members of the program's group, and their descendants: torchrun gives
// each of its children a group of its own. Where there is no /proc, it returns the group, by its negative ID.
func (d Dir) processes() []int {
	group := d.group()
	if group == 0 {
		return nil
	}
	all := livingProcesses()
	if all == nil && syscall.Kill(-group, 0) == nil {
		return []int{-group}
	}
	var ours []int
	for found := -1; found < len(ours); {
		found = len(ours)
		for _, p := range all {
			if (p.group == group || slices.Contains(ours, p.parent)) && !slices.Contains(ours, p.id) {
				ours = append(ours, p.id)
			}
		}
	}
	return ours
}

func livingProcesses() (all []process) {
	names, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is sound
	for _, name := range names {
		stat, _ := os.ReadFile(name) // the process may have gone
		id, _, _ := strings.Cut(string(stat), " ")
		afterName := string(stat[strings.LastIndexByte(string(stat), ')')+1:])
		var p process
		var state string
		if _, err := fmt.Sscan(id+afterName, &p.id, &state, &p.parent, &p.group); err == nil && state != "Z" {
			all = append(all, p)
		}
	}
	return all
}

// Signal sends a signal to all of the program's processes, and reports whether there were any.
func (d Dir) Signal(signal syscall.Signal) bool {
	ids := d.processes()
	for _, id := range ids {
		_ = syscall.Kill(id, signal) // it may have gone since
	}
	return len(ids) > 0
}

// Running reports whether any of the program's processes is left.
func (d Dir) Running() bool { return len(d.processes()) > 0 }

// Kill kills all of the program's processes, and waits until they have gone.
func (d Dir) Kill() {
	for began := time.Now(); d.Signal(syscall.SIGKILL) && time.Since(began) < exitTime; {
		time.Sleep(10 * time.Millisecond)
	}
	_ = os.Remove(d.Path(groupFile)) // the system may now give the ID to another
}

// Writing lists the files in one of the folder's folders that the program has open for writing, as
// far as the system tells.
func (d Dir) Writing(folder string) (names []string) {
	for _, id := range d.processes() {
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", id))
		for _, link := range links {
			target, _ := os.Readlink(link) // the file may have been closed since
			name, inside := strings.CutPrefix(target, d.Path(folder)+"/")
			if info, err := os.Lstat(link); inside && err == nil && info.Mode()&0o200 != 0 {
				names = append(names, name)
			}
		}
	}
	return names
}
