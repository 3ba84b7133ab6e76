package testserver

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// What every S3 server here is set up with.
const (
	Bucket    = "handoff"
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"
	region    = "us-east-1"
)

// S3 is an S3 server with an empty Bucket.
type S3 struct {
	URL      string
	caBundle string
}

// Env returns the variables with which a process reaches the server, and no other.
func (s S3) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.URL, "AWS_ENDPOINT_URL_S3=", "AWS_REGION=" + region, "AWS_CA_BUNDLE=" + s.caBundle,
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN=",
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_CONFIG_FILE=" + os.DevNull, "AWS_PROFILE=", "AWS_DEFAULT_PROFILE=",
		"HANDOFF_S3_INSTANCE_ROLE=", "AWS_EC2_METADATA_DISABLED=true", "AWS_WEB_IDENTITY_TOKEN_FILE=",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=",
	}
}

// Use gives the test itself the variables of Env.
func (s S3) Use(t testing.TB) {
	t.Helper()
	Setenv(t, s.Env())
}

// Setenv gives the test some variables, each as NAME=VALUE.
func Setenv(t testing.TB, env []string) {
	t.Helper()
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// FakeS3 starts a server in memory. Wrap, if not nil, may stand between it and its clients.
func FakeS3(t testing.TB, wrap func(http.Handler) http.Handler) S3 {
	t.Helper()
	backend := s3mem.New()
	Must(t, backend.CreateBucket(Bucket))
	handler := gofakes3.New(backend).Server()
	if wrap != nil {
		handler = wrap(handler)
	}
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS() // over plain HTTP it corrupts uploads in parts
	t.Cleanup(server.Close)
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	Must(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return S3{URL: server.URL, caBundle: bundle}
}

// MinIO starts a real server.
func MinIO(t testing.TB) S3 {
	t.Helper()
	address, dir := FreeAddress(t), t.TempDir()
	env := []string{
		"MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey, "HOME=" + dir,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
	}
	server := Start(t, env, Program(t, "minio"), "server", "--quiet", "--address", address, filepath.Join(dir, "data"))
	s3 := S3{URL: "http://" + address}
	client := s3.Client(t)
	Eventually(t, "minio is up", func() bool {
		if server.Exited() {
			t.Fatal("minio exited")
		}
		return client.MakeBucket(t.Context(), Bucket, minio.MakeBucketOptions{}) == nil
	})
	return s3
}

// Client returns a client of a server that speaks plain HTTP, for setting buckets up.
func (s S3) Client(t testing.TB) *minio.Client {
	t.Helper()
	options := &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: region, MaxRetries: 1}
	client, err := minio.New(strings.TrimPrefix(s.URL, "http://"), options)
	Must(t, err)
	return client
}
