// Package faults tests the handoff binary on real Redis and S3 servers while things break around
// it, and measures the cluster at scale. It is all tests, under the build tag integration, for Linux.
package faults
