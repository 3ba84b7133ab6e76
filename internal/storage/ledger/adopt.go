package ledger

import (
	"context"
	"slices"

	"handoff/internal/jobs/job"
)

// twinSweeps is how many of the newest sweeps Twins reads, so that submitting stays quick in an old store.
const twinSweeps = 100

// Twins returns, by key, a finished job of the same essence for each of the nodes that has one.
func (l *Ledger) Twins(ctx context.Context, nodes []job.Node) (map[string]string, error) {
	wanted, twins := map[string][]string{}, map[string]string{}
	for _, n := range nodes {
		if n.Essence != "" {
			wanted[n.Essence] = append(wanted[n.Essence], n.Key)
		}
	}
	if len(wanted) == 0 {
		return twins, nil
	}
	controls, err := l.Controls(ctx)
	if err != nil {
		return nil, err
	}
	controls = controls[max(len(controls)-twinSweeps, 0):]
	found := make([][]job.Node, len(controls))
	err = Each(ctx, controls, func(ctx context.Context, i int, c Control) error {
		g, err := l.Graph(ctx, c.ID)
		for _, n := range g.Nodes {
			if keys := wanted[n.Essence]; keys != nil && !slices.Contains(keys, n.Key) {
				found[i] = append(found[i], n)
			}
		}
		if isAnswer(err) { // a sweep that is gone or damaged offers nothing
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	candidates := slices.Concat(found...)
	standings, err := l.Survey(ctx, Keys(job.Graph{Nodes: candidates}))
	for i, standing := range standings {
		for _, key := range wanted[candidates[i].Essence] {
			if standing.Done {
				twins[key] = candidates[i].Key
			}
		}
	}
	return twins, err
}

// Adopt gives a job the result of a twin. It reports false if the twin no longer has one, or if a result
// of the job has been withdrawn: the twin's would have the same damage.
func (l *Ledger) Adopt(ctx context.Context, n job.Node, twin string) (bool, error) {
	if standing, err := l.Standing(ctx, n.Key); err != nil || standing.Generation > 0 {
		return false, err
	}
	m, err := l.Result(ctx, twin)
	if err != nil {
		if isAnswer(err) {
			err = nil
		}
		return false, err
	}
	m.Key, m.Job, m.Consumed, m.Attempt, m.CopyOf = n.Key, n.Job, nil, 0, twin
	return true, l.Commit(ctx, *m)
}
