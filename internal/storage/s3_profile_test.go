package storage_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"handoff/internal/cluster/testserver"
	"handoff/internal/storage"
)

// keyCheck is an S3 server that takes only requests that are signed with one key and carry its token.
type keyCheck struct {
	testserver.S3
	mu    sync.Mutex
	valid string
}

func newKeyCheck(t *testing.T, valid string) *keyCheck {
	k := &keyCheck{valid: valid}
	k.S3 = testserver.FakeS3(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			k.mu.Lock()
			valid := k.valid
			k.mu.Unlock()
			switch signature := r.Header.Get("Authorization"); {
			case signature == "":
				t.Errorf("%s %s is not signed", r.Method, r.URL)
			case strings.Contains(signature, "Credential="+valid+"/") && r.Header.Get("X-Amz-Security-Token") == "token-"+valid:
				next.ServeHTTP(w, r)
			default:
				testserver.Refuse(w, http.StatusBadRequest, "ExpiredToken")
			}
		})
	})
	return k
}

func (k *keyCheck) accept(id string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.valid = id
}

func openBucket(t *testing.T) *storage.Store {
	t.Helper()
	s, err := storage.Open(t.Context(), inBucket("x"))
	must(t, err)
	must(t, s.Put(t.Context(), "a", []byte("a")))
	return s
}

func TestRoleIsAssumedAndRefreshed(t *testing.T) {
	server := newKeyCheck(t, "")
	var issued atomic.Int64
	sts := testserver.STS(t, func() testserver.Keys {
		id := fmt.Sprint("role", issued.Add(1))
		server.accept(id)
		return testserver.Keys{ID: id, Secret: "secret", Token: "token-" + id}
	})
	testserver.Setenv(t, server.ProfileEnv(t, testserver.RoleProfile(sts)))
	s := openBucket(t)
	first := issued.Load()
	testserver.Eventually(t, "the role is assumed again", func() bool {
		wantContent(t, s, "a", "a") // no request is lost on the way
		return issued.Load() > first
	})
}

func TestCredentialProcessIsRunAgainWhenItsKeysExpire(t *testing.T) {
	server, answer := newKeyCheck(t, ""), filepath.Join(t.TempDir(), "answer")
	issue := func(id string, expiry time.Time) {
		server.accept(id)
		must(t, os.WriteFile(answer, fmt.Appendf(nil,
			`{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": "s", "SessionToken": "token-%[1]s", "Expiration": %q}`,
			id, expiry.Format(time.RFC3339)), 0o600))
	}
	expiry := time.Now().Add(time.Second)
	issue("first", expiry)
	// S3's own address comes before the general one.
	testserver.Setenv(t, server.ProfileEnv(t, "[profile test]\ncredential_process = cat "+answer+
		"\nendpoint_url = http://"+testserver.FreeAddress(t)+"\nservices = local\n[services local]\ns3 =\n  endpoint_url = ENDPOINT\n"))
	s := openBucket(t)
	time.Sleep(time.Until(expiry))
	issue("second", time.Now().Add(time.Hour))
	wantContent(t, s, "a", "a")
}

func TestRefusedKeysAreReadAgain(t *testing.T) {
	const profile = "[profile test]\nendpoint_url = %s\naws_access_key_id = %s\naws_secret_access_key = s\naws_session_token = token-%[2]s\n"
	server := newKeyCheck(t, "old")
	testserver.Setenv(t, server.ProfileEnv(t, fmt.Sprintf(profile, server.URL, "old")))
	s := openBucket(t)
	server.accept("new")
	if _, err := s.Stat(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "ExpiredToken") {
		t.Errorf("an expired token gave %v", err)
	}
	wantRefusal(t, inBucket("x"), "refused the S3 credentials for bucket handoff (ExpiredToken)")
	must(t, os.WriteFile(os.Getenv("AWS_CONFIG_FILE"), fmt.Appendf(nil, profile, server.URL, "new"), 0o600))
	testserver.Eventually(t, "the new keys are used", func() bool {
		_, err := s.Stat(t.Context(), "a")
		return err == nil
	})
}

func TestBrokenProfilesAreNamed(t *testing.T) {
	server := newKeyCheck(t, "")
	for config, want := range map[string]string{
		"[profile other]\nregion = us-east-1\n":                                 "test",
		"[profile test]\nendpoint_url = ENDPOINT\ncredential_process = false\n": "credential_process",
		"[profile test]\nendpoint_url = s3.example.org\n":                       "endpoint_url",
	} {
		testserver.Setenv(t, server.ProfileEnv(t, config))
		wantRefusal(t, inBucket("x"), want)
	}
}

func TestNoRoleIsFetchedUnasked(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was fetched", r.URL) }))
	defer mock.Close()
	testserver.Setenv(t, newKeyCheck(t, "").ProfileEnv(t, "[profile test]\nendpoint_url = ENDPOINT\n"))
	// Only Handoff's own setting now keeps the SDK from the mock.
	testserver.Setenv(t, []string{"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + mock.URL, "AWS_EC2_METADATA_DISABLED="})
	wantRefusal(t, inBucket("x"), "no S3 credentials")
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", mock.URL)
	wantRefusal(t, inBucket("x"), "no S3 credentials")
}
