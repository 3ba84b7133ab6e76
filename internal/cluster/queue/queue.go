// Package queue is all that Handoff keeps in Redis: tasks on their way to workers, short claims
// on attempts, and news of workers and sweeps. Any of it may vanish at any time, as the store
// holds the truth. No other package knows of Redis or asynq.
package queue

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"handoff/internal/fault"
	"handoff/internal/storage/outage"
)

const (
	// reachTimeout bounds the first request, so that a wrong address is reported soon.
	reachTimeout = 4 * time.Second
	// failurePause slows asynq, which polls a failing server in a tight loop.
	failurePause = 100 * time.Millisecond
)

// Queue is a connection to the queue of one store. Its methods may be called concurrently.
type Queue struct {
	redis    *redis.Client
	tasks    *asynq.Client
	prefix   string
	embedded *embedded // nil for a Redis server
}

// Dial connects to the Redis server at a redis:// or rediss:// URL. No error repeats the URL,
// which may hold a password.
func Dial(ctx context.Context, url, storeID string) (*Queue, error) {
	options, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	q := newQueue(options, storeID)
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	if err := q.reach(ctx, options.Addr); err != nil {
		q.Close()
		return nil, err
	}
	return q, nil
}

func parseURL(url string) (*redis.Options, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, fault.Inputf("the Redis address must have the form redis://[USER:PASSWORD@]HOST[:PORT][/DB], " +
			"or rediss:// for TLS, with special characters in the password percent-encoded")
	}
	if options.Password == "" {
		options.Password = os.Getenv("HANDOFF_REDIS_PASSWORD")
	}
	if options.TLSConfig != nil {
		if err := loadCertificates(options.TLSConfig); err != nil {
			return nil, fault.Input(err)
		}
	}
	return options, nil
}

func loadCertificates(config *tls.Config) error {
	if file := os.Getenv("HANDOFF_REDIS_CA"); file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("HANDOFF_REDIS_CA: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("HANDOFF_REDIS_CA: %s holds no PEM certificate", file)
		}
	}
	if file := os.Getenv("HANDOFF_REDIS_CERT"); file != "" {
		certificate, err := tls.LoadX509KeyPair(file, os.Getenv("HANDOFF_REDIS_KEY"))
		if err != nil {
			return fmt.Errorf("HANDOFF_REDIS_CERT and HANDOFF_REDIS_KEY: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return nil
}

func newQueue(options *redis.Options, storeID string) *Queue {
	logging.Disable() // it floods the log during an outage, which callers report in a few lines
	options.Protocol = 2
	options.DisableIdentity = true
	options.ContextTimeoutEnabled = true
	options.MaxRetries, options.DialerRetries = 1, 1 // callers come back by themselves
	client := redis.NewClient(options)
	client.AddHook(pauseOnFailure{})
	return &Queue{redis: client, tasks: asynq.NewClientFromRedisClient(client), prefix: "handoff:" + storeID + ":"}
}

// Ping checks that the queue answers.
func (q *Queue) Ping(ctx context.Context) error { return q.redis.Ping(ctx).Err() }

// Close ends the connection, and the embedded server if this process runs it. Every call of
// Consume must have returned.
func (q *Queue) Close() {
	_ = q.redis.Close() // nothing is buffered
	if q.embedded != nil {
		q.embedded.close()
	}
}

func (q *Queue) name(parts ...string) string { return q.prefix + strings.Join(parts, ":") }

func (q *Queue) setJSON(ctx context.Context, name string, value any, life time.Duration) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return q.redis.Set(ctx, name, data, life).Err()
}

func (q *Queue) getJSON(ctx context.Context, name string, into any) (found bool, err error) {
	data, err := q.redis.Get(ctx, name).Bytes()
	if err != nil {
		return false, ignoreNil(err)
	}
	return json.Unmarshal(data, into) == nil, nil
}

func ignoreNil(err error) error {
	if errors.Is(err, redis.Nil) {
		return nil
	}
	return err
}

type pauseOnFailure struct{}

func (pauseOnFailure) DialHook(next redis.DialHook) redis.DialHook { return next }

func (pauseOnFailure) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (pauseOnFailure) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if cmd.Name() == "evalsha" && ignoreNil(err) != nil && !redis.HasErrorPrefix(err, "NOSCRIPT") && !errors.Is(err, redis.ErrNoScript) {
			_ = outage.Sleep(ctx, failurePause)
		}
		return err
	}
}
