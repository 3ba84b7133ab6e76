package workers

import (
	"slices"
	"sync"
)

// threaded is a runner that can be told its share of the cores.
type threaded interface{ SetThreads(int) }

// cores shares the machine's cores evenly between the running jobs, so that the last job of a
// sweep gets them all.
type cores struct {
	mu     sync.Mutex
	total  int
	shares []*share // oldest first
}

type share struct {
	runner  threaded
	threads int
}

// join gives a runner a share until leave is called.
func (c *cores) join(runner threaded) (leave func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &share{runner: runner}
	c.shares = append(c.shares, s)
	c.divide()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.shares = slices.DeleteFunc(c.shares, func(other *share) bool { return other == s })
		c.divide()
	}
}

func (c *cores) divide() {
	for i, s := range c.shares {
		threads := c.total / len(c.shares)
		if i < c.total%len(c.shares) || threads == 0 {
			threads++
		}
		if threads != s.threads {
			s.threads = threads
			s.runner.SetThreads(threads)
		}
	}
}
