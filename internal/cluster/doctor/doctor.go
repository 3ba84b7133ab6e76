// Package doctor checks that a machine can use a store and a queue, and says what to do if it cannot.
// It writes only under a scratch name, which it removes.
package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"handoff/internal/cluster/queue"
)

// Verdict says how a check went.
type Verdict string

// The verdicts. Sweeps run in spite of a warning.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning"
	Failed  Verdict = "failed"
)

// Finding is the result of one check.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Advice  string  `json:"advice,omitempty"` // what to do, unless Detail says so
}

// warnIf turns a finding into a warning.
func (f Finding) warnIf(bad bool, advice string) Finding {
	if bad {
		f.Verdict, f.Advice = Warning, advice
	}
	return f
}

func found(check, format string, args ...any) Finding {
	return Finding{Check: check, Verdict: OK, Detail: fmt.Sprintf(format, args...)}
}

func failed(check string, err error, advice string) Finding {
	return Finding{Check: check, Verdict: Failed, Detail: err.Error(), Advice: advice}
}

const (
	// mostSkew is well within the 30 s of asynq's leases, which each machine reckons by its own clock.
	mostSkew = 10 * time.Second
	// slowestRedis leaves room for the heartbeats of the shortest claims.
	slowestRedis = 100 * time.Millisecond
	oldestRedis  = 6 // the first with ACLs and TLS
)

// clock judges another machine's clock.
func clock(check string, ahead time.Duration) Finding {
	if ahead.Abs() < time.Second { // S3 tells the time no better
		return found(check, "it agrees with this machine's")
	}
	side := "ahead of"
	if ahead < 0 {
		side = "behind"
	}
	return found(check, "%v %s this machine's", ahead.Abs().Round(time.Second), side).
		warnIf(ahead.Abs() > mostSkew, "keep both clocks in time with NTP")
}

// Redis checks the server at a URL, which is empty for the embedded queue.
func Redis(ctx context.Context, url string) []Finding {
	if url == "" {
		return []Finding{found("Redis", "none is named, so the queue is embedded and serves only this machine")}
	}
	q, err := queue.Dial(ctx, url, "doctor")
	if err != nil {
		return []Finding{failed("Redis", err, "check --redis or HANDOFF_REDIS")}
	}
	defer q.Close()
	server, err := q.Describe(ctx)
	if err != nil {
		return []Finding{failed("Redis", err, "check --redis or HANDOFF_REDIS")}
	}
	return judgeRedis(server)
}

func judgeRedis(server queue.Server) []Finding {
	major, _, _ := strings.Cut(server.Version, ".")
	number, err := strconv.Atoi(major)
	version := found("Redis", "%s answers in %v", strings.TrimSpace(server.Name+" "+server.Version), server.RoundTrip.Round(100*time.Microsecond)).
		warnIf(server.RoundTrip > slowestRedis, "use a nearer server, or raise --claim-life").
		warnIf(err == nil && number < oldestRedis, fmt.Sprintf("upgrade to Redis %d or later, or to Valkey", oldestRedis))
	settings := found("Redis settings", "it evicts no keys")
	switch {
	case server.Replica:
		settings.Verdict, settings.Detail = Failed, server.Warning()
	case server.Warning() != "":
		settings.Verdict, settings.Detail = Warning, server.Warning()
	case server.EvictionPolicy == "":
		settings = found("Redis settings", "it does not tell this user its version or settings").
			warnIf(true, "make sure that maxmemory-policy is noeviction, or allow +info in the ACL")
	}
	return []Finding{version, settings, clock("Redis clock", server.ClockAhead)}
}

// existing returns a path, or else the nearest folder above it that exists.
func existing(path string) string {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); err == nil {
			break
		}
	}
	return path
}

// Disk checks that a folder can be written to, or be created, and has room for some bytes.
func Disk(check, dir string, bytes int64, advice string) Finding {
	var stats unix.Statfs_t
	scratch, err := os.MkdirTemp(existing(dir), scratchPrefix)
	if err == nil {
		defer os.Remove(scratch)
		err = unix.Statfs(scratch, &stats)
	}
	if err != nil {
		return failed(check, fmt.Errorf("%s cannot be written to: %w", dir, err), advice)
	}
	free := stats.Bavail * uint64(stats.Bsize)
	return found(check, "%s has %s free", dir, humanize.IBytes(free)).
		warnIf(free < uint64(bytes), fmt.Sprintf("it may need %s; %s", humanize.IBytes(uint64(bytes)), advice))
}
