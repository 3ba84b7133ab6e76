//go:build integration

package storage_test

import (
	"testing"

	"handoff/internal/cluster/testserver"
)

func TestMinIO(t *testing.T) {
	testserver.MinIO(t).Use(t)
	conformance(t, inBucket)
	wantRefusal(t, "s3://absent/x", "the bucket absent does not exist")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
	wantRefusal(t, inBucket("x"), "refused the S3 credentials")
	t.Setenv("AWS_ACCESS_KEY_ID", "nobody")
	wantRefusal(t, inBucket("x"), "refused the S3 credentials")
}
