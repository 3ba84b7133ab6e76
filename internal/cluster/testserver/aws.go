package testserver

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Keys is a set of AWS credentials.
type Keys struct{ ID, Secret, Token string }

// STS starts a stand-in for AWS's token service, and returns its URL. It answers each signed
// AssumeRole with what issue returns. The keys last a minute, so the SDK renews them whenever it is
// asked; given keys that had already expired, it would not try again for minutes.
func STS(t testing.TB, issue func() Keys) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("Action") != "AssumeRole" || r.Header.Get("Authorization") == "" {
			t.Errorf("STS was asked for %v, signed as %q", r.Form, r.Header.Get("Authorization"))
		}
		keys := issue()
		fmt.Fprintf(w, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId>"+
			"<SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>%s</Expiration>"+
			"</Credentials></AssumeRoleResult></AssumeRoleResponse>",
			keys.ID, keys.Secret, keys.Token, time.Now().Add(time.Minute).UTC().Format(time.RFC3339))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// ProfileEnv is Env for a process that has all its settings from the profile "test" of an AWS
// config file with this content, in which ENDPOINT stands for the server's URL.
func (s S3) ProfileEnv(t testing.TB, config string) []string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "config")
	Must(t, os.WriteFile(file, []byte(strings.ReplaceAll(config, "ENDPOINT", s.URL)), 0o600))
	return slices.Concat(s.Env(), []string{
		"AWS_ENDPOINT_URL=", "AWS_ENDPOINT_URL_STS=", "AWS_REGION=", "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=",
		"AWS_CONFIG_FILE=" + file, "AWS_PROFILE=test",
	})
}

// RoleProfile returns a config file whose profile assumes a role at the STS with this URL.
func RoleProfile(sts string) string {
	return `[profile test]
role_arn = arn:aws:iam::123456789012:role/handoff
source_profile = user
services = local
endpoint_url = ENDPOINT
[profile user]
aws_access_key_id = user
aws_secret_access_key = user-secret
[services local]
sts =
  endpoint_url = ` + sts + "\n"
}

// Refuse answers as S3 does when it fails a request.
func Refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Amz-Request-Id", "1")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s.</Message></Error>", code, http.StatusText(status))
}
