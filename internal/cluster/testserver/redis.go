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

// StartRedis starts a server. Settings are further arguments, in which PORT stands for its port.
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
	r := &Redis{Address: FreeAddress(t), program: program}
	_, port, _ := net.SplitHostPort(r.Address)
	r.args = []string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir()}
	for _, setting := range settings {
		r.args = append(r.args, strings.ReplaceAll(setting, "PORT", port))
	}
	r.Restart(t)
	return r
}

// URL returns the server's address as --redis takes it.
func (r *Redis) URL() string { return "redis://" + r.Address }

// Restart starts a server that was killed again, empty and at the same address.
func (r *Redis) Restart(t testing.TB) {
	t.Helper()
	Eventually(t, r.program+" is up", func() bool {
		if r.Process == nil || r.Exited() { // some outgoing connection may hold the port for a moment
			r.Process = Start(t, nil, Program(t, r.program), r.args...)
		}
		return strings.Contains(r.Output(), "Ready to accept connections")
	})
}
