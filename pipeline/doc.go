// Package pipeline turns a sweep's config into jobs, submits and follows them, and fetches the results.
package pipeline
