package job

import (
	"io"
	"strconv"
	"strings"
	"time"
)

// Command is the class of a job that runs a user's own program on the CPU. Only workers that allow
// commands offer it.
const Command Device = "command"

// CommandOn returns the class of a command that reserves some whole GPUs of one worker.
func CommandOn(gpus int) Device {
	if gpus == 0 {
		return Command
	}
	return Command + ":" + Device(strconv.Itoa(gpus))
}

// CommandGPUs reports whether the class is that of a command, and how many GPUs that reserves.
func (d Device) CommandGPUs() (gpus int, isCommand bool) {
	name, count, _ := strings.Cut(string(d), ":")
	gpus, _ = strconv.Atoi(count) // there is none for the CPU
	return gpus, Device(name) == Command
}

// Workplace is what a worker lends to a job that runs a user's own program.
type Workplace struct {
	Dir   string        `json:"dir"`   // an empty folder, which the worker clears afterwards
	GPUs  string        `json:"gpus"`  // the value of CUDA_VISIBLE_DEVICES
	Grace time.Duration `json:"grace"` // how long the job lives once it has been told to stop

	Output io.Writer `json:"-"` // the job's log, for what the program prints
}

// Host is an Env that may run users' programs.
type Host interface {
	// Workplace returns nil if this job may start none.
	Workplace() *Workplace
}
