//go:build gpu

// Command handoff-cuda runs Handoff's jobs on an NVIDIA GPU. Workers start it, and so do
// `handoff bench` and `handoff selftest` with --device cuda.
package main

import "handoff/gpu"

func main() { gpu.Main() }
