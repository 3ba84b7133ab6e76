package testserver

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
)

// Proxy puts wrap before a server that speaks plain HTTP, so that one test can count its own
// requests or fail them.
func Proxy(t testing.TB, behind S3, wrap func(http.Handler) http.Handler) S3 {
	t.Helper()
	target, err := url.Parse(behind.URL)
	Must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	forward.Transport = &http.Transport{MaxIdleConnsPerHost: 128}
	server := httptest.NewServer(wrap(forward))
	t.Cleanup(server.Close)
	return S3{URL: server.URL}
}
