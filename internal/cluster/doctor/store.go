package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"handoff/internal/storage"
	"handoff/internal/storage/ledger"
)

const (
	scratchPrefix = "handoff-doctor-"
	sampleBytes   = 8 << 20
	// Below these a worker spends much of its time on checkpoints and records.
	slowestTransfer = 5 << 20 // bytes a second
	slowestWrite    = 500 * time.Millisecond
	leastStoreRoom  = 1 << 30
)

// Store checks the store at a location, which need not exist yet. Cache is where a worker would keep its copies.
func Store(ctx context.Context, location string, cache ledger.Cache) []Finding {
	ctx, cancel := context.WithTimeout(ctx, storage.Patience())
	defer cancel()
	done := make(chan []Finding, 1)
	go func() { done <- checkStore(ctx, location, cache) }()
	select {
	case findings := <-done:
		return findings
	case <-ctx.Done():
	}
	// The checks get time to tidy up, but nothing can interrupt a call into a mount that hangs.
	select {
	case findings := <-done:
		return findings
	case <-time.After(storage.Timeout()):
		return []Finding{failed("store", errors.New("the store does not answer"), "check its mount, or the network to its server")}
	}
}

func checkStore(ctx context.Context, location string, cache ledger.Cache) []Finding {
	const advice = "check --store or HANDOFF_STORE"
	l, err := ledger.Open(ctx, location)
	if err != nil {
		return []Finding{failed("store", err, "")}
	}
	queueID, err := l.QueueID(ctx)
	state := "exists"
	switch {
	case err != nil:
		return []Finding{failed("store", err, advice)}
	case l.ID() == "":
		state = "does not exist yet; the first sweep creates it"
	case queueID != l.ID():
		state = "is a copy, or has been moved; every machine must call its queue " + queueID
	}
	scratch := l.Location()
	findings := []Finding{found("store", "%s %s", scratch, state)}
	if filepath.IsAbs(scratch) {
		disk := Disk("disk", scratch, leastStoreRoom, "make room with 'handoff gc', or name another folder with --store")
		if findings = append(findings, disk); disk.Verdict == Failed {
			return findings
		}
		// A store of its own, as a write would leave the folders of the real one behind.
		if scratch, err = os.MkdirTemp(existing(scratch), scratchPrefix); err != nil {
			return append(findings, failed("writes", err, advice))
		}
		defer os.RemoveAll(scratch)
	} else {
		cache = cache.WithDefaults()
		findings = append(findings, found("credentials", "the server accepts them"),
			Disk("disk", cache.Dir, cache.Bytes, "name another folder with --cache-dir, or lower --cache-size"))
	}
	return append(findings, tryWrites(ctx, scratch)...)
}

func tryWrites(ctx context.Context, location string) []Finding {
	store, err := storage.Open(ctx, location)
	if err == nil {
		err = store.CheckWrites(ctx)
	}
	if err != nil {
		return []Finding{failed("writes", err,
			"a directory must support hard links; a bucket must let this user put, get, list and delete, and honour If-None-Match")}
	}
	findings := []Finding{found("writes", "of two writes to one name, only the first succeeds")}
	if warning := store.Warning(ctx); warning != "" {
		findings = append(findings, Finding{Check: "versions", Verdict: Warning, Detail: warning})
	}
	name := "tmp/" + rand.Text() // as gc knows them, should this process be killed
	measured, err := measure(ctx, store, name)
	if err = errors.Join(err, store.Delete(context.WithoutCancel(ctx), name)); err != nil {
		return append(findings, failed("speed", err, "check this user's rights, and any proxy on the way to the store"))
	}
	return append(findings, measured...)
}

// measure writes, lists and reads one object.
func measure(ctx context.Context, store *storage.Store, name string) ([]Finding, error) {
	began := time.Now()
	if err := store.Put(ctx, name, nil); err != nil {
		return nil, err
	}
	written := time.Now()
	objects, err := store.List(ctx, "tmp")
	at := slices.IndexFunc(objects, func(o storage.Object) bool { return o.Name == name })
	if at < 0 {
		return nil, errors.Join(errors.New("the store does not list what was just written to it"), err)
	}
	sample := make([]byte, sampleBytes)
	_, _ = rand.Read(sample) // never fails
	sending := time.Now()
	if err := store.Put(ctx, name, sample); err != nil {
		return nil, err
	}
	up, receiving := sampleBytes/time.Since(sending).Seconds(), time.Now()
	back, err := store.Get(ctx, name)
	down := sampleBytes / time.Since(receiving).Seconds()
	if err != nil || !slices.Equal(back, sample) {
		return nil, errors.Join(fmt.Errorf("%d bytes did not come back as they were written", sampleBytes), err)
	}
	latency := written.Sub(began)
	speed := found("speed", "a small write takes %v; %s/s to the store, and %s/s from it",
		latency.Round(100*time.Microsecond), humanize.IBytes(uint64(up)), humanize.IBytes(uint64(down))).
		warnIf(latency > slowestWrite || min(up, down) < slowestTransfer, "run workers nearer the store, or raise --checkpoint-interval")
	return []Finding{speed, clock("store clock", objects[at].Modified.Sub(written))}, nil
}
