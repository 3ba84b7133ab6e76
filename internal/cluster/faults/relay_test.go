//go:build integration && linux

package faults

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"handoff/internal/cluster/testserver"
)

// relay stands between one process and the S3 server, so that a fault can strike that process alone.
type relay struct {
	testserver.S3
	fired atomic.Int64 // the requests that a fault has met

	mu     sync.Mutex
	fault  meddler
	lifted chan struct{} // closed when the fault is
}

// exchange is one request on its way through a relay.
type exchange struct {
	http.ResponseWriter
	request *http.Request
	server  http.Handler
	lifted  <-chan struct{}
}

// meddler answers a request in the server's place, or returns false to leave it alone.
type meddler func(exchange) (answered bool)

func newRelay(t testing.TB, behind testserver.S3) *relay {
	r := &relay{lifted: make(chan struct{})}
	r.S3 = testserver.Proxy(t, behind, func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			r.mu.Lock()
			fault, e := r.fault, exchange{w, request, server, r.lifted}
			r.mu.Unlock()
			if request.Header.Get("Authorization") == "" {
				t.Errorf("%s %s is not signed", request.Method, request.URL)
			}
			if fault != nil && fault(e) {
				r.fired.Add(1)
			} else {
				server.ServeHTTP(w, request)
			}
		})
	})
	t.Cleanup(func() { r.set(nil) })
	return r
}

// set replaces the fault, and ends the requests that the earlier one holds.
func (r *relay) set(fault meddler) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.lifted)
	r.fault, r.lifted = fault, make(chan struct{})
}

func (e exchange) hang() bool {
	select {
	case <-e.request.Context().Done():
	case <-e.lifted:
	}
	panic(http.ErrAbortHandler)
}

func refuse(status int, code string) meddler {
	return func(e exchange) bool {
		testserver.Refuse(e, status, code)
		return true
	}
}

func bare404(e exchange) bool {
	http.NotFound(e, e.request)
	return true
}

// stallAnswers sends the headers and half the body of each answer that has at least some bytes, and then nothing.
func stallAnswers(least int) meddler {
	return func(e exchange) bool {
		answer := httptest.NewRecorder()
		e.server.ServeHTTP(answer, e.request)
		maps.Copy(e.Header(), answer.Header())
		e.WriteHeader(answer.Code)
		if answer.Body.Len() < least {
			_, _ = answer.Body.WriteTo(e)
			return true
		}
		_, _ = e.Write(answer.Body.Next(answer.Body.Len() / 2))
		_ = http.NewResponseController(e.ResponseWriter).Flush()
		return e.hang()
	}
}

// stallUploads never reads what is sent.
func stallUploads(e exchange) bool { return e.request.Method == http.MethodPut && e.hang() }

// slowUploads takes some time over each large upload, and always moves.
func slowUploads(takes time.Duration) meddler {
	return func(e exchange) bool {
		if e.request.ContentLength < bulkBytes {
			return false
		}
		e.request.Body = io.NopCloser(trickle{e.request.Body, takes / time.Duration(e.request.ContentLength)})
		e.server.ServeHTTP(e, e.request)
		return true
	}
}

type trickle struct {
	from    io.Reader
	perByte time.Duration
}

func (t trickle) Read(p []byte) (int, error) {
	n, err := t.from.Read(p)
	time.Sleep(t.perByte * time.Duration(n))
	return n, err
}

// slowDown turns each request away some times before it lets it through.
func slowDown(times int) meddler {
	var tries tally
	return func(e exchange) bool {
		// A check of conditional writes takes a new name each time, and so has to pass at once.
		return !strings.Contains(e.request.URL.Path, "/tmp/") && tries.add(e.request.Method+e.request.URL.String())%(times+1) != 0 &&
			refuse(http.StatusServiceUnavailable, "SlowDown")(e)
	}
}

// lagBehind denies that a new manifest or blob exists for the first few times that it is found, as an NFS client's cache would.
// That forgets a missing name within a minute, which is six timeouts.
func lagBehind(spared string) meddler {
	var sightings tally
	return func(e exchange) bool {
		path := e.request.URL.Path
		if e.request.Method == http.MethodPut || strings.Contains(path, spared) || !strings.Contains(path, "/results/") && !strings.Contains(path, "/blobs/") {
			return false
		}
		answer := httptest.NewRecorder()
		e.server.ServeHTTP(answer, e.request)
		written, err := http.ParseTime(answer.Header().Get("Last-Modified"))
		isNew := answer.Code == http.StatusOK && err == nil && time.Since(written) < 6*storeTimeout
		return isNew && sightings.add(path) <= 4 && refuse(http.StatusNotFound, "NoSuchKey")(e)
	}
}

type tally struct{ counts sync.Map }

func (t *tally) add(key string) int {
	count, _ := t.counts.LoadOrStore(key, new(atomic.Int64))
	return int(count.(*atomic.Int64).Add(1))
}
