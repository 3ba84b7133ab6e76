package job

import (
	"fmt"

	"handoff/internal/fault"
)

// MaxJobs is the most jobs that one sweep may have.
const MaxJobs = 100_000

// Builder collects the jobs of a sweep, keeping one of each. After a failure it does nothing, so
// that planning code can check Err once.
type Builder struct {
	graph Graph
	seen  map[string]bool
	err   error
}

// Add adds a job unless an equal one is there, and returns its key.
func (b *Builder) Add(label string, spec Spec, device Device, inputs map[string]string) string {
	if b.err != nil {
		return ""
	}
	j, err := New(spec, device, inputs)
	if err != nil {
		b.err = fmt.Errorf("planning %s: %w", label, err)
		return ""
	}
	key := j.Key()
	if b.first(key) {
		b.graph.Nodes = append(b.graph.Nodes, Node{Key: key, Label: label, Job: j})
	}
	if len(b.graph.Nodes) > MaxJobs {
		b.err = fault.Inputf("the sweep has more than %d jobs; split it into several", MaxJobs)
	}
	return key
}

// SetEssence sets the Essence of a job that has just been added.
func (b *Builder) SetEssence(key, essence string) {
	if last := len(b.graph.Nodes) - 1; last >= 0 && b.graph.Nodes[last].Key == key {
		b.graph.Nodes[last].Essence = essence
	}
}

// AddUpload adds an upload unless an equal one is there, and returns its key.
func (b *Builder) AddUpload(u Upload) string {
	if b.first(u.Key) {
		b.graph.Uploads = append(b.graph.Uploads, u)
	}
	return u.Key
}

func (b *Builder) first(key string) bool {
	if b.seen[key] {
		return false
	}
	if b.seen == nil {
		b.seen = map[string]bool{}
	}
	b.seen[key] = true
	return true
}

// Err returns the first failure.
func (b *Builder) Err() error { return b.err }

// Graph returns the uploads and jobs added so far.
func (b *Builder) Graph() Graph { return b.graph }
