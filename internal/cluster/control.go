package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"handoff/internal/cluster/coordinator"
	"handoff/internal/cluster/queue"
	"handoff/internal/fault"
	"handoff/internal/jobs/job"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

// Cancel stops a sweep, unless it has ended, and returns its status. Its running jobs save a
// checkpoint and stop, except those that another sweep needs.
func (c *Cluster) Cancel(ctx context.Context, idOrName string) (coordinator.Status, error) {
	sweep, control, err := c.find(ctx, idOrName)
	if err != nil {
		return coordinator.Status{}, err
	}
	if status, _, err := c.status(ctx, sweep, control); err == nil && status.State.Final() {
		return status, nil
	}
	if err := c.ledger.Cancel(ctx, control); err != nil {
		return coordinator.Status{}, err
	}
	c.stop(ctx, control)
	return c.Status(ctx, sweep.ID)
}

// stop hurries the news that a round is over. Without it, workers read it in the store a little later.
func (c *Cluster) stop(ctx context.Context, control ledger.Control) {
	_ = c.withQueue(ctx, func(q *queue.Queue) error { return q.MarkStopped(ctx, control.ID, control.Round) })
	c.announce(ctx)
}

// Retry gives a sweep's failed jobs fresh budgets, or resumes it if it was cancelled, and returns
// its status. Finished jobs stay finished.
func (c *Cluster) Retry(ctx context.Context, idOrName string) (coordinator.Status, error) {
	sweep, control, err := c.find(ctx, idOrName)
	if err != nil {
		return coordinator.Status{}, err
	}
	if !control.Ready {
		return coordinator.Status{}, fault.Inputf("the data of sweep %s has not been uploaded; submit it again", sweep.ID)
	}
	if err := c.ledger.Reopen(ctx, control); err != nil {
		return coordinator.Status{}, err
	}
	c.announce(ctx)
	control, err = c.ledger.Control(ctx, sweep.ID)
	if err != nil {
		return coordinator.Status{}, err
	}
	status, _, err := c.derive(ctx, control)
	return status, err
}

// Remove forgets sweeps, stopping their jobs as Cancel does, and returns the IDs of those that it
// removed. It finds them all first, so a mistyped one removes nothing, and one that is named twice
// does not take an older sweep of its name along.
func (c *Cluster) Remove(ctx context.Context, idsOrNames ...string) (removed []string, err error) {
	var controls []ledger.Control
	for _, idOrName := range idsOrNames {
		_, control, err := c.find(ctx, idOrName)
		if errors.Is(err, storage.ErrDamaged) { // removing it is the cure
			control, err = c.ledger.Control(ctx, idOrName)
		}
		if err != nil {
			return nil, err
		}
		controls = append(controls, control)
	}
	for _, control := range controls {
		if slices.Contains(removed, control.ID) {
			continue
		}
		if err := c.ledger.Remove(ctx, control.ID); err != nil {
			return removed, fmt.Errorf("removing sweep %s: %w", control.ID, err)
		}
		c.stop(ctx, control)
		removed = append(removed, control.ID)
	}
	return removed, nil
}

// Verify checks the whole store, as [ledger.Ledger.Verify] does, and wakes the sweeps that it reopens.
func (c *Cluster) Verify(ctx context.Context, repair bool) (ledger.Audit, error) {
	audit, err := c.ledger.Verify(ctx, repair)
	if len(audit.Reopened) > 0 {
		c.announce(ctx)
	}
	return audit, err
}

// AttemptLog is one attempt at a job, and what it wrote.
type AttemptLog struct {
	ledger.Attempt
	Outcome ledger.Outcome `json:"outcome,omitempty"` // empty while it is open
	Error   string         `json:"error,omitempty"`
	Text    string         `json:"text"` // only ever grows
}

// Logs returns the logs of a job's attempts, oldest first, whichever sweep paid for them.
func (c *Cluster) Logs(ctx context.Context, key string) ([]AttemptLog, error) {
	attempts, err := c.ledger.Attempts(ctx, key)
	if err != nil {
		return nil, err
	}
	logs := make([]AttemptLog, len(attempts))
	for i, attempt := range attempts {
		text, err := c.ledger.Log(ctx, key, attempt.Number)
		if err != nil {
			return nil, err
		}
		logs[i] = AttemptLog{Attempt: attempt, Text: string(text)}
		if attempt.End != nil {
			logs[i].Outcome, logs[i].Error = attempt.End.Outcome, attempt.End.Error
		}
	}
	return logs, nil
}

// Finished returns those of the keys that have a result.
func (c *Cluster) Finished(ctx context.Context, keys []string) (map[string]bool, error) {
	finished := map[string]bool{}
	if c.ledger.ID() == "" {
		return finished, nil
	}
	standings, err := c.ledger.Survey(ctx, keys)
	for i, standing := range standings {
		if standing.Done {
			finished[keys[i]] = true
		}
	}
	return finished, err
}

// FinishedJobs returns the finished jobs of one kind that any sweep has, those of newer sweeps first.
func (c *Cluster) FinishedJobs(ctx context.Context, kind string) ([]job.Node, error) {
	controls, err := c.ledger.Controls(ctx)
	if err != nil {
		return nil, err
	}
	var nodes []job.Node
	var keys []string
	seen := map[string]bool{}
	for _, control := range slices.Backward(controls) {
		g, err := c.ledger.Graph(ctx, control.ID)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, storage.ErrDamaged) {
			return nil, err
		}
		for _, node := range g.Nodes {
			if node.Job.Kind == kind && !seen[node.Key] {
				seen[node.Key] = true
				nodes, keys = append(nodes, node), append(keys, node.Key)
			}
		}
	}
	finished, err := c.Finished(ctx, keys)
	return slices.DeleteFunc(nodes, func(node job.Node) bool { return !finished[node.Key] }), err
}
