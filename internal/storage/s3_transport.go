package storage

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Tunnels and proxies swallow up to mostBuffered of an upload at once, and its progress cannot be
	// seen from here. So in the wait for the answer, each leastSent bytes earn one more timeout.
	mostBuffered = 8 << 20
	leastSent    = 320 << 10
	// mostDoublings bounds how much longer a request that keeps stalling is given.
	mostDoublings = 5
)

// errStalled is wrapped by the error of a request that made no progress.
var errStalled = errors.New("no progress")

// transport ends the requests that stall, in either direction, and tells S3's 404 from a proxy's.
type transport struct {
	next    http.RoundTripper
	timeout time.Duration

	mu     sync.Mutex
	stalls map[string]int // how often in a row each request has stalled
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	w := t.watch(request)
	request = request.WithContext(w.ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = &sentBody{ReadCloser: request.Body, watchdog: w, size: request.ContentLength}
	}
	response, err := t.next.RoundTrip(request)
	w.answered()
	if err != nil {
		defer w.end()
		return nil, w.explain(err)
	}
	response.Body = receivedBody{response.Body, w}
	if response.StatusCode == http.StatusNotFound && request.Method != http.MethodHead {
		return fromS3(response)
	}
	return response, nil
}

// fromS3 passes a 404 on only if it has S3's error document. The client would make NoSuchKey of any other.
func fromS3(response *http.Response) (*http.Response, error) {
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if err != nil {
		return nil, err
	}
	var document struct {
		XMLName xml.Name `xml:"Error"`
		Code    string
	}
	if xml.Unmarshal(body, &document) != nil || document.Code == "" {
		return nil, errors.New("the answer was a 404 that did not come from S3; a proxy may have lost its route")
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// watchdog cancels one request when its timer runs out. The timer runs only while the other side is awaited.
type watchdog struct {
	ctx     context.Context
	timer   *time.Timer
	timeout time.Duration
	end     func()

	mu        sync.Mutex
	hasAnswer bool
	allowed   atomic.Int64 // the time.Duration that the timer was last set to
}

// watch doubles the timeout from a request's third try on, so that a server which is only slow is served in the end.
func (t *transport) watch(request *http.Request) *watchdog {
	query := request.URL.Query()
	query.Del("uploadId") // each try at an upload in parts has its own
	key := request.Method + request.URL.Path + "?" + query.Encode()
	ctx, cancel := context.WithCancelCause(request.Context())
	t.mu.Lock()
	stalls := t.stalls[key]
	t.mu.Unlock()
	w := &watchdog{ctx: ctx, timeout: t.timeout << min(max(stalls-1, 0), mostDoublings)}
	w.allowed.Store(int64(w.timeout))
	w.timer = time.AfterFunc(w.timeout, func() {
		cancel(fmt.Errorf("%w for %v", errStalled, time.Duration(w.allowed.Load()).Round(time.Second)))
	})
	w.end = sync.OnceFunc(func() {
		w.timer.Stop()
		cancel(nil)
		t.mu.Lock()
		defer t.mu.Unlock()
		if len(t.stalls) > 1000 { // requests that were never repeated
			clear(t.stalls)
		}
		if errors.Is(context.Cause(ctx), errStalled) {
			t.stalls[key] = stalls + 1
		} else {
			delete(t.stalls, key)
		}
	})
	return w
}

func (w *watchdog) allow(d time.Duration) {
	w.allowed.Store(int64(d))
	w.timer.Reset(d)
}

func (w *watchdog) answered() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hasAnswer = true
	w.timer.Stop()
}

func (w *watchdog) explain(err error) error {
	if cause := context.Cause(w.ctx); errors.Is(cause, errStalled) {
		return cause
	}
	return err
}

type sentBody struct {
	io.ReadCloser
	*watchdog
	size, sent int64
}

func (b *sentBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	allowed := b.timeout
	if b.sent += int64(n); b.sent >= b.size {
		allowed += b.timeout / leastSent * time.Duration(min(b.size, mostBuffered))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.hasAnswer {
		b.allow(allowed)
	}
	return n, err
}

// holdLittle keeps a socket from swallowing megabytes that it has not sent, so that writes to it show an upload's progress.
func holdLittle(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 128<<10) // without it, a slow upload takes more tries
	})
}

type receivedBody struct {
	io.ReadCloser
	*watchdog
}

func (b receivedBody) Read(p []byte) (int, error) {
	b.allow(b.timeout)
	n, err := b.ReadCloser.Read(p)
	b.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = unavailable{b.explain(err)}
	}
	return n, err
}

func (b receivedBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}
