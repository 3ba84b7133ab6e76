//go:build integration && linux

package faults

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// pacer stands before the S3 server. It lets the training job go one checkpoint at a time, so
// that each fault meets it running on a machine of any speed, and checks each resume.
type pacer struct {
	t     testing.TB
	key   string // of the training job
	steps chan struct{}
	free  chan struct{} // closed to let the job run to its end

	mu      sync.Mutex
	fault   func(http.ResponseWriter, *http.Request, http.Handler) (handled bool)
	saves   []*save
	attempt int       // the latest that has begun to save
	began   time.Time // when it first did
	resumed time.Time // when a checkpoint was last read
}

// save is a checkpoint that the job began to write.
type save struct {
	attempt, step int
	sound         bool
}

func newPacer(t testing.TB, key string) *pacer {
	return &pacer{t: t, key: key, steps: make(chan struct{}), free: make(chan struct{})}
}

func (l *pacer) locked(use func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	use()
}

func (l *pacer) wrap(server http.Handler) http.Handler {
	faulty := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l.mu.Lock()
		fault := l.fault
		l.mu.Unlock()
		if fault == nil || !fault(w, r, server) {
			server.ServeHTTP(w, r)
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := &save{}
		_, name, _ := strings.Cut(r.URL.Path, "/attempts/"+l.key+"/")
		_, err := fmt.Sscanf(name, "%d.checkpoint.%d", &s.attempt, &s.step)
		switch {
		case err == nil && r.Method == http.MethodPut:
			l.write(w, r, s, faulty)
			return
		case err == nil && r.Method == http.MethodGet:
			l.locked(func() { l.checkResume(s.step) })
		}
		faulty.ServeHTTP(w, r)
	})
}

func (l *pacer) write(w http.ResponseWriter, r *http.Request, s *save, server http.Handler) {
	l.locked(func() {
		if s.attempt > l.attempt {
			if l.furthest() != nil && !l.resumed.After(l.began) {
				l.t.Errorf("attempt %d started afresh, although step %d was saved", s.attempt, l.furthest().step)
			}
			l.attempt, l.began = s.attempt, time.Now()
		}
		l.saves = append(l.saves, s)
	})
	body, _ := io.ReadAll(r.Body) // only then does the server notice a client that dies
	r.Body = io.NopCloser(bytes.NewReader(body))
	select {
	case <-l.steps:
	case <-l.free:
	case <-r.Context().Done():
		return
	}
	answer := httptest.NewRecorder()
	server.ServeHTTP(answer, r)
	l.locked(func() { s.sound = answer.Code == http.StatusOK })
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

func (l *pacer) furthest() (furthest *save) {
	for _, s := range l.saves {
		if s.sound && (furthest == nil || s.step >= furthest.step) {
			furthest = s
		}
	}
	return furthest
}

// checkResume holds a resume to repeating at most one checkpoint interval. The job stops at the
// end of each interval to save, so beyond the step that it resumes from there may be one
// checkpoint at the most, and only if that one never arrived whole.
func (l *pacer) checkResume(step int) {
	l.resumed = time.Now()
	beyond := map[int]map[int]bool{} // attempt -> steps
	for _, s := range l.saves {
		if s.step <= step {
			continue
		}
		if beyond[s.attempt] == nil {
			beyond[s.attempt] = map[int]bool{}
		}
		if beyond[s.attempt][s.step] = true; s.sound || len(beyond[s.attempt]) > 1 {
			l.t.Errorf("the job resumed from step %d, although attempt %d had reached step %d", step, s.attempt, s.step)
		}
	}
}

// feed lets checkpoints through until a condition holds.
func (l *pacer) feed(what string, condition func() bool) {
	l.t.Helper()
	eventually(l.t, what, func() bool {
		if condition() {
			return true
		}
		select {
		case l.steps <- struct{}{}:
		default:
		}
		return false
	})
}

// train returns when the job has saved one more checkpoint, in this attempt or a later one, and trains on.
func (l *pacer) train(attempt int) (newest save) {
	l.t.Helper()
	var before int
	l.locked(func() {
		if s := l.furthest(); s != nil {
			before = s.step
		}
	})
	l.feed("the job saves a checkpoint", func() bool {
		l.locked(func() {
			for _, s := range l.saves {
				if s.sound && s.attempt >= attempt {
					newest = *s
				}
			}
		})
		return newest.step > before
	})
	return newest
}

func (l *pacer) setFault(fault func(http.ResponseWriter, *http.Request, http.Handler) bool) {
	l.locked(func() { l.fault = fault })
}

// halfBody is the body of an upload whose sender dies half-way through.
type halfBody struct {
	io.Reader
	die func()
}

func (b halfBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		b.die()
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
