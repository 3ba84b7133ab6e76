package storage

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// link is a network and a server on the test's fake clock.
type link struct {
	piece  int           // the bytes that it moves at a time
	pause  time.Duration // before each piece
	pieces int           // after which it stalls for good; 0 for never
	think  time.Duration // between the request's end and the answer
	answer []byte

	request *http.Request
	moved   int
}

func (l *link) wait(d time.Duration) error {
	select {
	case <-l.request.Context().Done():
		return l.request.Context().Err()
	case <-time.After(d):
		return nil
	}
}

func (l *link) move(from io.Reader, p []byte) (int, error) {
	pause := l.pause
	if l.moved++; l.pieces > 0 && l.moved > l.pieces {
		pause = 1000 * time.Hour
	}
	if err := l.wait(pause); err != nil {
		return 0, err
	}
	return from.Read(p[:min(len(p), l.piece)])
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

func (l *link) through(from io.Reader) io.Reader {
	return readFunc(func(p []byte) (int, error) { return l.move(from, p) })
}

func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	l.request, l.moved = r, 0
	if r.ContentLength > 0 {
		if _, err := io.ReadFull(l.through(r.Body), make([]byte, r.ContentLength)); err != nil {
			return nil, err
		}
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(l.through(bytes.NewReader(l.answer)))}, l.wait(l.think)
}

func TestOnlyRequestsThatMakeNoProgressAreEnded(t *testing.T) {
	const s, mib = time.Second, 1 << 20
	for name, c := range map[string]struct {
		link   link
		upload int
		stalls []time.Duration // how long each try that fails takes
		never  bool            // whether further tries would fail too
	}{
		"a slow download":          {link: link{piece: 100, pause: 9 * s, answer: make([]byte, 10_000)}},
		"a slow upload":            {link: link{piece: 100, pause: 9 * s}, upload: 10_000},
		"an upload that is hidden": {link: link{piece: mib, think: 2 * time.Minute}, upload: 4 * mib},
		"a server that is slow":    {link: link{think: 30 * s}, stalls: []time.Duration{10 * s, 10 * s, 20 * s}},
		"a download that stalls": {
			link:   link{piece: 100, pause: s, pieces: 3, answer: make([]byte, 10_000)},
			stalls: []time.Duration{13 * s, 13 * s, 23 * s}, never: true,
		},
		"an upload that stalls": {
			link: link{piece: mib, pause: s, pieces: 3}, upload: 4 * mib,
			stalls: []time.Duration{13 * s, 13 * s, 23 * s}, never: true,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := &http.Client{Transport: &transport{next: &c.link, timeout: 10 * s, stalls: map[string]int{}}}
			try := func() (time.Duration, error) {
				began := time.Now()
				response, err := client.Post("http://127.0.0.1/object", "", bytes.NewReader(make([]byte, c.upload)))
				if err == nil {
					defer response.Body.Close()
					_, err = io.ReadAll(response.Body)
				}
				return time.Since(began), err
			}
			for _, want := range c.stalls {
				if took, err := try(); !errors.Is(err, errStalled) || took != want {
					t.Errorf("%s: %v after %v, want a stall after %v", name, err, took, want)
				}
			}
			if _, err := try(); (err != nil) != c.never {
				t.Errorf("%s: the last try gave %v", name, err)
			}
		})
	}
}

func FuzzOnlyS3sOwn404IsPassedOn(f *testing.F) {
	for _, body := range []string{"", "404 page not found", "<html><Code>x</Code></html>", "<Error></Error>", "<Error><Code>NoSuchKey</Code></Error>"} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		response, err := fromS3(&http.Response{Body: io.NopCloser(strings.NewReader(body))})
		if err != nil {
			if body == "<Error><Code>NoSuchKey</Code></Error>" {
				t.Error(err)
			}
			return
		}
		defer response.Body.Close()
		if passed, _ := io.ReadAll(response.Body); !strings.HasPrefix(body, string(passed)) || !strings.Contains(body, "Error") || !strings.Contains(body, "Code") {
			t.Errorf("%q was passed on as %q", body, passed)
		}
	})
}
