package cpu

import "golang.org/x/sys/unix"

// yield lets any other thread that is ready have this core, and reports whether it could.
func yield() bool {
	_, _, errno := unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	return errno == 0
}
