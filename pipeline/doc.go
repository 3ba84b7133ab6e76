// Package pipeline turns a sweep's config into jobs, submits and follows them, and fetches the results.
//
// [Load] or [Parse] a config, [Connect] to a store, and [Client.Submit] it. With a coordinator and
// workers running elsewhere, [Client.Wait] for it; without, start a worker of package workers and call
// [Client.Advance]. Then [Client.Pull] the results.
//
// The work is done in internal/pipeline, internal/cluster and internal/results.
package pipeline
