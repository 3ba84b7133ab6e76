package dashboard

import (
	"maps"
	"sync"
	"time"
)

// restRatio bounds the cost of watching: after a load, the store is left alone for this many
// times as long as it took, up to longestRest.
const (
	restRatio   = 10
	longestRest = 30 * time.Second
)

// memo shares what is slow to load among all requests, so that ten viewers cost as much as one.
// Its zero value is ready for use.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*memoEntry[V]
}

type memoEntry[V any] struct {
	load    func() (V, error) // runs once
	expires time.Time         // zero while it loads
}

// get returns the value for key, and keeps one that it had to load for at least life. Errors are
// shared with those who are waiting, and not kept.
func (m *memo[K, V]) get(key K, life time.Duration, load func() (V, error)) (V, error) {
	m.mu.Lock()
	now := time.Now()
	entry := m.entries[key]
	if entry == nil || entry.expired(now) {
		maps.DeleteFunc(m.entries, func(_ K, e *memoEntry[V]) bool { return e.expired(now) })
		if m.entries == nil {
			m.entries = map[K]*memoEntry[V]{}
		}
		entry = m.newEntry(life, load)
		m.entries[key] = entry
	}
	m.mu.Unlock()
	return entry.load()
}

func (e *memoEntry[V]) expired(now time.Time) bool {
	return !e.expires.IsZero() && !now.Before(e.expires)
}

func (m *memo[K, V]) newEntry(life time.Duration, load func() (V, error)) *memoEntry[V] {
	entry := &memoEntry[V]{}
	entry.load = sync.OnceValues(func() (value V, err error) {
		began, keep := time.Now(), time.Duration(0)
		defer func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			entry.expires = time.Now().Add(keep)
		}()
		if value, err = load(); err == nil {
			keep = max(life, min(restRatio*time.Since(began), longestRest))
		}
		return value, err
	})
	return entry
}
