package storage_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"handoff/internal/cluster/testserver"
	"handoff/internal/storage"
)

func TestDirectory(t *testing.T) {
	root := t.TempDir()
	conformance(t, func(name string) string { return filepath.Join(root, name) })
}

func inBucket(name string) string { return "s3://" + testserver.Bucket + "/some/" + name }

func TestFakeS3(t *testing.T) {
	testserver.FakeS3(t, nil).Use(t)
	conformance(t, inBucket)
}

func TestOpeningAndReadingCreateNothing(t *testing.T) {
	root := filepath.Join(t.TempDir(), "store")
	s, err := storage.Open(t.Context(), root)
	must(t, err)
	checkMissing(t, s)
	if _, err := os.Stat(root); err == nil {
		t.Error("the directory was created")
	}
}

func wantRefusal(t *testing.T, location, want string) {
	t.Helper()
	_, err := storage.Open(t.Context(), location)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("opening %s gave %v, want %q and no secret", location, err, want)
	}
}

func TestBadLocations(t *testing.T) {
	server := testserver.FakeS3(t, nil)
	server.Use(t)
	wantRefusal(t, "gs://bucket", "not a gs:// address")
	wantRefusal(t, "s3://", "s3://bucket/prefix")
	wantRefusal(t, "s3://key:hunter2@bucket/x", "AWS_SECRET_ACCESS_KEY")
	wantRefusal(t, "s3://absent/x", "the bucket absent does not exist")
	wantRefusal(t, "storage_test.go", "is a file")

	t.Setenv("AWS_ENDPOINT_URL", "http://"+testserver.FreeAddress(t))
	wantRefusal(t, inBucket("x"), "cannot reach the S3 server 127.0.0.1")
	t.Setenv("AWS_ENDPOINT_URL", strings.Replace(server.URL, "//", "//key:hunter2@", 1))
	wantRefusal(t, inBucket("x"), "AWS_ENDPOINT_URL must have the form")

	server.Use(t)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_SECRET_KEY", "")
	wantRefusal(t, inBucket("x"), "no S3 credentials")
}

func TestSharedCredentialsFile(t *testing.T) {
	testserver.FakeS3(t, nil).Use(t)
	file := filepath.Join(t.TempDir(), "credentials")
	must(t, os.WriteFile(file, []byte("[default]\naws_access_key_id = a\naws_secret_access_key = b\n"), 0o600))
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_PROFILE": "", "AWS_SHARED_CREDENTIALS_FILE": file,
	} {
		t.Setenv(name, value)
	}
	_, err := storage.Open(t.Context(), inBucket("x"))
	must(t, err)
}
