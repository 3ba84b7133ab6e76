package doctor

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"handoff/internal/cluster/queue"
	"handoff/internal/cluster/testserver"
	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

var must = testserver.Must

func want(t *testing.T, findings []Finding, check string, verdict Verdict, text string) {
	t.Helper()
	if !slices.ContainsFunc(findings, func(f Finding) bool {
		return f.Check == check && f.Verdict == verdict && strings.Contains(f.Detail+" "+f.Advice, text)
	}) {
		t.Errorf("want %s to be %s with %q in %+v", check, verdict, text, findings)
	}
}

func TestDirectoryIsLeftAsItWas(t *testing.T) {
	dir := t.TempDir()
	findings := Store(t.Context(), filepath.Join(dir, "new", "store"), ledger.Cache{})
	want(t, findings, "store", OK, "does not exist yet")
	want(t, findings, "writes", OK, "only the first")
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	want(t, Store(t.Context(), filepath.Join("doctor_test.go", "store"), ledger.Cache{}), "store", Failed, "not a directory")
	want(t, []Finding{Disk("disk", dir, 1<<62, "make room")}, "disk", Warning, "4.0 EiB; make room")
}

func TestBucket(t *testing.T) {
	const location = "s3://" + testserver.Bucket
	cache := ledger.Cache{Dir: t.TempDir(), Bytes: 1}
	for _, c := range []struct {
		check   string
		verdict Verdict
		text    string
		meddle  func(http.ResponseWriter, *http.Request) (answered bool)
	}{
		{"credentials", OK, "accepts", func(http.ResponseWriter, *http.Request) bool { return false }},
		{"writes", Failed, "ignores conditional writes", func(_ http.ResponseWriter, r *http.Request) bool {
			r.Header.Del("If-None-Match")
			return false
		}},
		{"writes", Failed, "AccessDenied", func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPut {
				testserver.Refuse(w, http.StatusForbidden, "AccessDenied")
			}
			return r.Method == http.MethodPut
		}},
		{"speed", Failed, "EntityTooLarge", func(w http.ResponseWriter, r *http.Request) bool {
			if r.ContentLength > 1000 {
				_, _ = io.Copy(io.Discard, r.Body)
				testserver.Refuse(w, http.StatusRequestEntityTooLarge, "EntityTooLarge")
			}
			return r.ContentLength > 1000
		}},
	} {
		testserver.FakeS3(t, func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !c.meddle(w, r) {
					next.ServeHTTP(w, r)
				}
			})
		}).Use(t)
		want(t, Store(t.Context(), location, cache), c.check, c.verdict, c.text)
		store, err := storage.Open(t.Context(), location)
		must(t, err)
		_, created := store.Stat(t.Context(), "format.json")
		if left, err := store.List(t.Context(), "tmp"); len(left) > 0 || err != nil || created == nil {
			t.Errorf("it left %v (%v), or created the store", left, err)
		}
	}
}

func TestRedis(t *testing.T) {
	server := miniredis.RunT(t)
	server.SetTime(time.Now().Add(-time.Hour))
	findings := Redis(t.Context(), "redis://"+server.Addr())
	want(t, findings, "Redis clock", Warning, "behind")
	want(t, findings, "Redis settings", Warning, "noeviction")
	if keys := server.Keys(); len(keys) > 0 {
		t.Errorf("it left %v", keys)
	}
	want(t, Redis(t.Context(), "redis://"+testserver.FreeAddress(t)), "Redis", Failed, "cannot reach")
	want(t, judgeRedis(queue.Server{Name: "Redis", Version: "5.0.7"}), "Redis", Warning, "upgrade")
	want(t, judgeRedis(queue.Server{EvictionPolicy: "allkeys-lru"}), "Redis settings", Warning, "allkeys-lru")
	want(t, judgeRedis(queue.Server{EvictionPolicy: "noeviction"}), "Redis settings", OK, "evicts no")
	want(t, judgeRedis(queue.Server{Replica: true}), "Redis settings", Failed, "primary")
}

func TestMountThatHangs(t *testing.T) {
	t.Setenv(storage.TimeoutVariable, "1s")
	format := filepath.Join(t.TempDir(), "format.json")
	must(t, syscall.Mkfifo(format, 0o600)) // opening it blocks
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(100*time.Millisecond, cancel)
	want(t, Store(ctx, filepath.Dir(format), ledger.Cache{}), "store", Failed, "does not answer")
}

func TestGPUs(t *testing.T) {
	firstOf := func(count int) func(int) error {
		return func(index int) error {
			if index >= count {
				return errors.New("no usable GPU")
			}
			return nil
		}
	}
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	if findings := GPUs(nil, firstOf(2)); len(findings) != 2 {
		t.Errorf("two GPUs gave %+v", findings)
	}
	want(t, GPUs([]int{1, 2}, firstOf(2)), "GPU", OK, "GPU 1 works")
	want(t, GPUs([]int{1, 2}, firstOf(2)), "GPU", Failed, "no usable GPU")
	want(t, GPUs(nil, firstOf(0)), "GPU", OK, "on the CPU")
	must(t, os.WriteFile(filepath.Join(bin, "nvidia-smi"), nil, 0o700))
	want(t, GPUs(nil, firstOf(0)), "GPU", Warning, "no usable GPU")
}
