package storage_test

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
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

func TestBadTimeout(t *testing.T) {
	for _, value := range []string{"30", "0s", "soon"} {
		t.Setenv(storage.TimeoutVariable, value)
		wantRefusal(t, t.TempDir(), "such as 30s")
	}
}

func TestOnlyS3CanSayThatAnObjectIsMissing(t *testing.T) {
	var answer atomic.Pointer[http.HandlerFunc]
	testserver.FakeS3(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if instead := answer.Load(); instead != nil {
				(*instead)(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})
	}).Use(t)
	s, ctx := openBucket(t), t.Context()
	answer.Store(new(http.HandlerFunc(http.NotFound)))
	_, get := s.Get(ctx, "a")
	_, stat := s.Stat(ctx, "a")
	_, list := s.List(ctx, "a")
	for _, err := range []error{get, stat, list, s.Put(ctx, "a", nil), s.Delete(ctx, "a")} {
		if errors.Is(err, fs.ErrNotExist) || !errors.Is(err, storage.ErrUnavailable) {
			t.Errorf("a proxy's 404 gave %v", err)
		}
	}
	wantRefusal(t, inBucket("x"), "did not come from S3")
	// Not every server names its requests.
	answer.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
	})))
	_, err := s.Stat(ctx, "a")
	wantError(t, err, fs.ErrNotExist)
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
