//go:build integration && linux

package faults

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"handoff/internal/cluster/testserver"
)

// checkStartUpErrors gives each command that would otherwise run for hours a wrong address or password.
func checkStartUpErrors(t *testing.T, stage *stage) {
	const secret = "hunter2"
	redis := testserver.StartRedis(t, "--requirepass", "right")
	silent, err := net.Listen("tcp", "127.0.0.1:0") // takes connections, and never answers
	must(t, err)
	defer silent.Close()
	sound := append(stage.s3.Env(), "HANDOFF_STORE=s3://"+testserver.Bucket+"/start-up", "HANDOFF_REDIS=redis://:right@"+redis.Address)
	for _, c := range []struct{ setting, want string }{
		{"AWS_SECRET_ACCESS_KEY=" + secret, "refused the S3 credentials"},
		{"HANDOFF_STORE=s3://absent/x", "the bucket absent does not exist"},
		{"AWS_ENDPOINT_URL=http://" + silent.Addr().String(), "cannot reach the S3 server"},
		{"HANDOFF_REDIS=redis://:" + secret + "@" + redis.Address, "refused the user name or password"},
		{"HANDOFF_REDIS=redis://:" + secret + "@" + testserver.FreeAddress(t), "cannot reach the Redis server"},
		{"HANDOFF_REDIS=redis://:" + secret + "@" + silent.Addr().String(), "cannot reach the Redis server"},
	} {
		h, began := stage.with(t, append(slices.Clone(sound), c.setting)...), time.Now()
		for _, p := range []*testserver.Process{h.start("worker"), h.start("coordinator"), h.start("submit", sweepFile)} {
			code, took := p.ExitCode(t), time.Since(began)
			if code != 1 || took > 10*time.Second || !strings.Contains(p.Output(), c.want) || strings.Contains(p.Output(), secret) {
				t.Errorf("with %s: exit code %d after %v: %s", c.setting, code, took, p.Output())
			}
		}
	}
}
