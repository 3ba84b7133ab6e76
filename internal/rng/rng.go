// Package rng provides counter-based random streams.
//
// Each random choice draws from a stream of its own, named by the seed and a purpose, and a draw
// depends only on its counter. So changing one setting leaves the draws of the others alone, work
// can be split between threads in any way, and a checkpoint need hold no generator state.
// Stored results depend on these exact values: changing them needs new job versions.
package rng

import (
	"hash/fnv"
	"math/rand/v2"
)

// Stream is an endless sequence of random numbers that can be read at any position.
type Stream uint64

// New returns the stream for one purpose, such as "split" or "init/conv1.weight".
func New(seed int64, purpose string) Stream {
	h := fnv.New64a()
	_, _ = h.Write([]byte(purpose)) // a hash never fails
	return Stream(h.Sum64()).Sub(uint64(seed))
}

// Sub returns an independent stream for the i-th epoch, row or step.
func (s Stream) Sub(i uint64) Stream { return Stream(mix(s.At(i))) }

// At returns the i-th number: the i-th output of SplitMix64 seeded with s.
func (s Stream) At(i uint64) uint64 { return mix(uint64(s) + (i+1)*0x9e3779b97f4a7c15) }

// Float returns the i-th number, uniform in [0, 1).
func (s Stream) Float(i uint64) float64 { return float64(s.At(i)>>11) / (1 << 53) }

// Rand returns a generator that reads the stream from its start.
func (s Stream) Rand() *rand.Rand { return rand.New(&cursor{stream: s}) }

type cursor struct {
	stream Stream
	next   uint64
}

func (c *cursor) Uint64() uint64 {
	c.next++
	return c.stream.At(c.next - 1)
}

func mix(z uint64) uint64 {
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}
