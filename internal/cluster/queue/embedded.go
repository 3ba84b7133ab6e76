package queue

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/gofrs/flock"
	"github.com/redis/go-redis/v9"

	"handoff/internal/storage/outage"
)

const (
	lockFile     = "queue.lock"
	endpointFile = "queue.json"
	expiryTick   = 100 * time.Millisecond
)

// endpoint tells other commands how to join an embedded queue. Only its owner can read it.
type endpoint struct {
	Host     string `json:"host"`
	Address  string `json:"address"`
	Password string `json:"password"`
}

// embedded finds or runs the queue of a store that has no Redis server. Whoever holds the lock
// file runs it. When that process ends, the next one to dial takes over, which to everyone else
// looks like a Redis server that restarted empty.
type embedded struct {
	dir   string
	serve bool

	mu       sync.Mutex
	endpoint endpoint
	server   *miniredis.Miniredis
	stop     func() // set while this process runs the queue
}

// Serve returns the embedded queue that lives in dir, and runs it whenever no other process does.
func Serve(ctx context.Context, dir, storeID string) (*Queue, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	q := newEmbedded(dir, storeID, true)
	// Another process may hold the lock and not yet have said where it listens.
	for deadline := time.Now().Add(reachTimeout); ; {
		err := q.Ping(ctx)
		if err == nil {
			return q, nil
		}
		if time.Now().After(deadline) || outage.Sleep(ctx, expiryTick) != nil {
			q.Close()
			return nil, fmt.Errorf("starting the embedded queue: %w", err)
		}
	}
}

// Join returns the embedded queue that lives in dir, or nil if no process on this machine runs it.
func Join(ctx context.Context, dir, storeID string) *Queue {
	if _, err := os.Stat(filepath.Join(dir, endpointFile)); err != nil {
		return nil
	}
	q := newEmbedded(dir, storeID, false)
	if q.Ping(ctx) != nil {
		q.Close()
		return nil
	}
	return q
}

func newEmbedded(dir, storeID string, serve bool) *Queue {
	e := &embedded{dir: dir, serve: serve}
	q := newQueue(&redis.Options{Dialer: e.dial, CredentialsProvider: e.credentials}, storeID)
	q.embedded = e
	q.redis.AddHook(skipIdlePolls{e})
	return q
}

func (e *embedded) credentials() (user, password string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return "", e.endpoint.Password
}

func (e *embedded) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	address, err := e.locate()
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (e *embedded) locate() (address string, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stop != nil {
		return e.endpoint.Address, nil
	}
	lock := flock.New(filepath.Join(e.dir, lockFile))
	free, err := lock.TryLock()
	switch {
	case err != nil:
		return "", fmt.Errorf("locking %s: %w", lock.Path(), err)
	case !free:
		err = e.readEndpoint()
	case e.serve:
		if err = e.start(lock); err != nil {
			_ = lock.Unlock()
		}
	default:
		err = errors.Join(errors.New("no command is running the embedded queue"), lock.Unlock())
	}
	return e.endpoint.Address, err
}

func (e *embedded) readEndpoint() error {
	data, err := os.ReadFile(filepath.Join(e.dir, endpointFile))
	if err == nil {
		err = json.Unmarshal(data, &e.endpoint)
	}
	if err != nil {
		return fmt.Errorf("finding the embedded queue of another command: %w", err)
	}
	if host, _ := os.Hostname(); e.endpoint.Host != host {
		return fmt.Errorf("a command on %s runs this store's embedded queue; to share a store between machines, give each --redis",
			e.endpoint.Host)
	}
	return nil
}

func (e *embedded) start(lock *flock.Flock) error {
	server := miniredis.NewMiniRedis()
	host, _ := os.Hostname()
	e.endpoint = endpoint{Host: host, Password: rand.Text()}
	server.RequireAuth(e.endpoint.Password)
	if err := server.StartAddr("127.0.0.1:0"); err != nil {
		return err
	}
	e.server, e.endpoint.Address = server, server.Addr()
	file := filepath.Join(e.dir, endpointFile)
	data, _ := json.Marshal(e.endpoint) // strings always encode
	_ = os.Remove(file)                 // a killed command's, perhaps of another user
	if err := os.WriteFile(file, data, 0o600); err != nil {
		server.Close()
		return err
	}
	// Keys expire only when told to. Counting ticks, not time, spares claims while a laptop sleeps.
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		for outage.Sleep(ctx, expiryTick) == nil {
			server.FastForward(expiryTick)
		}
	}()
	e.stop = func() {
		cancel()
		_ = os.Remove(file)
		server.Close()
		_ = lock.Unlock()
	}
	return nil
}

func (e *embedded) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stop != nil {
		e.stop()
	}
	e.stop, e.serve = nil, false
}
