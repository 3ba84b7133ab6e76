package testserver

import (
	"net"
	"strings"
	"testing"
)

// Redis is a real redis-server that keeps nothing on disk.
type Redis struct {
	*Process
	Address string
	program string
	args    []string
}

// StartRedis starts a server. Settings are further arguments, in which PORT stands for its port,
// and SPARE for another that is free.
func StartRedis(t testing.TB, settings ...string) *Redis {
	t.Helper()
	return startRedis(t, "redis-server", settings)
}

// StartValkey starts Valkey in Redis's place.
func StartValkey(t testing.TB) *Redis {
	t.Helper()
	return startRedis(t, "valkey-server", nil)
}

func startRedis(t testing.TB, program string, settings []string) *Redis {
	t.Helper()
	r := &Redis{program: program}
	r.start(t, func() { // on each try, as another server may have taken the port for good
		r.Address = FreeAddress(t)
		_, port, _ := net.SplitHostPort(r.Address)
		_, spare, _ := net.SplitHostPort(FreeAddress(t))
		r.args = []string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir()}
		for _, setting := range settings {
			r.args = append(r.args, strings.NewReplacer("PORT", port, "SPARE", spare).Replace(setting))
		}
	})
	return r
}

// URL returns the server's address as --redis takes it.
func (r *Redis) URL() string { return "redis://" + r.Address }

// Restart starts a server that was killed again, empty and at the same address.
func (r *Redis) Restart(t testing.TB) {
	t.Helper()
	r.start(t, func() {}) // some outgoing connection may hold the port for a moment
}

// start tries until the server is up, and calls configure before each try.
func (r *Redis) start(t testing.TB, configure func()) {
	t.Helper()
	Eventually(t, r.program+" is up", func() bool {
		if r.Process == nil || r.Exited() {
			configure()
			r.Process = Start(t, nil, Program(t, r.program), r.args...)
		}
		return strings.Contains(r.Output(), "Ready to accept connections")
	})
}
