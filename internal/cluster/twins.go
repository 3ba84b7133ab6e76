package cluster

import (
	"context"
	"slices"

	"handoff/internal/jobs/job"
	"handoff/internal/storage/ledger"
)

// Cached returns the keys of a graph that have a result, or would take a twin's on being submitted.
func (c *Cluster) Cached(ctx context.Context, g job.Graph) (map[string]bool, error) {
	cached, err := c.Finished(ctx, ledger.Keys(g))
	if err != nil || c.ledger.ID() == "" {
		return cached, err
	}
	twins, err := c.ledger.Twins(ctx, slices.DeleteFunc(slices.Clone(g.Nodes), func(n job.Node) bool { return cached[n.Key] }))
	for key := range twins {
		cached[key] = true
	}
	return cached, err
}

// adoptTwins gives unfinished jobs the results of finished twins, and brings their standings up to date.
func (c *Cluster) adoptTwins(ctx context.Context, nodes []job.Node, standings []ledger.Standing) error {
	var unfinished []job.Node
	for i, n := range nodes {
		if !standings[i].Done {
			unfinished = append(unfinished, n)
		}
	}
	twins, err := c.ledger.Twins(ctx, unfinished)
	if err != nil {
		return err
	}
	return ledger.Each(ctx, nodes, func(ctx context.Context, i int, n job.Node) (err error) {
		if twin := twins[n.Key]; twin != "" {
			standings[i].Done, err = c.ledger.Adopt(ctx, n, twin)
		}
		return err
	})
}
