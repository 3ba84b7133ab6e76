package queue

import (
	"context"
	"encoding/json"
	"time"
)

// EventKind says what happened.
type EventKind string

// The kinds of event.
const (
	Started        EventKind = "started"
	Ended          EventKind = "ended" // in any way
	SweepsChanged  EventKind = "sweeps"
	WorkersChanged EventKind = "workers"
)

// Event tells coordinators where to look. It only saves time: they find out without it.
type Event struct {
	Kind EventKind `json:"kind"`
	AttemptID
}

// Announce sends an event to the coordinators that are listening, if it can.
func (q *Queue) Announce(ctx context.Context, event Event) {
	data, _ := json.Marshal(event) // strings and numbers always encode
	_ = q.redis.Publish(ctx, q.name("events"), data)
}

// Listen delivers events until ctx ends, reconnecting as needed.
func (q *Queue) Listen(ctx context.Context) <-chan Event {
	subscription := q.redis.Subscribe(ctx, q.name("events"))
	_, _ = subscription.ReceiveTimeout(ctx, time.Second) // the confirmation: no later event is missed
	context.AfterFunc(ctx, func() { _ = subscription.Close() })
	events := make(chan Event, 1024)
	go func() {
		for message := range subscription.Channel() {
			var event Event
			if json.Unmarshal([]byte(message.Payload), &event) == nil {
				select {
				case events <- event:
				default: // the coordinator is waiting for the store, and will look for itself
				}
			}
		}
	}()
	return events
}
