// Package gpu is the CUDA backend. It is built with the tag `gpu`, and needs cgo and an NVIDIA
// driver: a program that imports it ends as it starts if there is no GPU. See docs/gpu.md.
package gpu
