package queue

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// aclRules is what a Redis user must be allowed.
const aclRules = "~handoff:* ~asynq:* &handoff:* &asynq:* +@all -@dangerous"

// reach refuses the servers that would otherwise look like an outage that never ends.
func (q *Queue) reach(ctx context.Context, address string) error {
	err := q.Ping(ctx)
	switch {
	case redis.IsAuthError(err):
		return fmt.Errorf("the Redis server %s refused the user name or password; give them as redis://USER:PASSWORD@HOST", address)
	case err == nil || redis.IsPermissionError(err):
		_, err = q.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
			p.Eval(ctx, "return 0", []string{q.name("{a}"), "asynq:{b}"}) // a cluster keeps these two apart
			p.Publish(ctx, q.name("probe"), "")
			return nil
		})
	case !strings.Contains(err.Error(), "cluster mode"): // where no database can be selected
		return fmt.Errorf("cannot reach the Redis server %s: %w", address, err)
	}
	says := func(text string) bool { return err != nil && strings.Contains(err.Error(), text) }
	switch {
	case redis.IsPermissionError(err):
		return fmt.Errorf("the user of Redis server %s needs the ACL rules '%s': %w", address, aclRules, err)
	case says("CROSSSLOT") || says("CLUSTERDOWN") || says("MOVED") || says("cluster mode"):
		return fmt.Errorf("the Redis server %s is part of a Redis Cluster, which Handoff cannot use; "+
			"give it a single server, or a managed one with cluster mode off. The queue takes only a few MB", address)
	case says("unknown command"):
		return fmt.Errorf("the server %s runs no scripts; if it is a Sentinel, give the address of its primary: %w", address, err)
	}
	return nil
}

// Server is what a Redis server says of itself. What its user may not ask is zero.
type Server struct {
	Name, Version  string
	EvictionPolicy string
	Replica        bool
	ClockAhead     time.Duration // of this machine's
	RoundTrip      time.Duration
}

// Describe asks the server about itself.
func (q *Queue) Describe(ctx context.Context) (Server, error) {
	began := time.Now()
	clock, err := q.redis.Time(ctx).Result()
	if err != nil {
		return Server{}, err
	}
	s := Server{Name: "Redis", RoundTrip: time.Since(began)}
	s.ClockAhead = clock.Sub(began.Add(s.RoundTrip / 2))
	info := q.redis.InfoMap(ctx) // aclRules do not allow it
	s.Version, s.EvictionPolicy = info.Item("Server", "redis_version"), info.Item("Memory", "maxmemory_policy")
	s.Replica = info.Item("Replication", "role") == "slave"
	if version := info.Item("Server", "valkey_version"); version != "" {
		s.Name, s.Version = "Valkey", version
	}
	return s, nil
}

// Warning says what is wrong with the server's settings, if anything.
func (s Server) Warning() string {
	switch {
	case s.Replica:
		return s.Name + " is a replica, which takes no writes; give the address of its primary"
	case s.EvictionPolicy != "" && s.EvictionPolicy != "noeviction":
		return fmt.Sprintf("%s may evict keys (maxmemory-policy %s), which delays jobs and can interrupt them; set it to noeviction",
			s.Name, s.EvictionPolicy)
	}
	return ""
}
