package storage

import (
	"errors"
	"os"
	"time"

	"handoff/internal/fault"
)

const (
	// TimeoutVariable sets Timeout. Runners inherit it from their worker.
	TimeoutVariable = "HANDOFF_STORE_TIMEOUT"
	defaultTimeout  = 10 * time.Second
)

// ErrUnavailable is matched by the errors that usually pass: a store that is busy, silent or out of reach.
var ErrUnavailable = errors.New("the store is unavailable")

type unavailable struct{ error }

func (unavailable) Is(target error) bool { return target == ErrUnavailable }

func (e unavailable) Unwrap() error { return e.error }

// Timeout returns how long a request may make no progress. Every other wait for the store is a multiple of it.
func Timeout() time.Duration {
	timeout, _ := readTimeout() // Open refuses a bad value
	return timeout
}

// Patience returns how long a command repeats a request that fails with [ErrUnavailable].
func Patience() time.Duration { return 12 * Timeout() }

func readTimeout() (time.Duration, error) {
	text := os.Getenv(TimeoutVariable)
	if text == "" {
		return defaultTimeout, nil
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout < time.Second || timeout > time.Hour {
		return defaultTimeout, fault.Inputf("%s must be a time from 1s to 1h, such as 30s; got %q", TimeoutVariable, text)
	}
	return timeout, nil
}
