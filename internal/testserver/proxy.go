package testserver

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
)

// Interceptor sees each request before the server does, and reports whether it has dealt with it.
type Interceptor func(http.ResponseWriter, *http.Request) bool

// Proxy stands before an S3 server, so that one test can count its requests or fail them.
type Proxy struct {
	S3
	Requests  atomic.Int64
	intercept atomic.Pointer[Interceptor]
}

// NewProxy starts a proxy for a server that speaks plain HTTP.
func NewProxy(t testing.TB, behind S3) *Proxy {
	t.Helper()
	target, err := url.Parse(behind.URL)
	Must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	forward.Transport = &http.Transport{MaxIdleConnsPerHost: 128}
	p := &Proxy{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.Requests.Add(1)
		if intercept := p.intercept.Load(); intercept == nil || *intercept == nil || !(*intercept)(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

// Intercept replaces the interceptor; nil removes it.
func (p *Proxy) Intercept(intercept Interceptor) { p.intercept.Store(&intercept) }
