package workers

import (
	"fmt"
	"slices"
	"sync"
)

// The most that is kept of an attempt's log: its start as it is written, and its end once it is known.
const (
	logHeadBytes = 1 << 20
	logTailBytes = 64 << 10
)

// jobLog collects what an attempt logs and prints. What it flushes only ever grows, so that
// readers can follow it.
type jobLog struct {
	mu      sync.Mutex
	head    []byte
	tail    []byte
	dropped int
	flushed int
}

func (l *jobLog) add(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fits := min(len(text), logHeadBytes-len(l.head))
	l.head, l.tail = append(l.head, text[:fits]...), append(l.tail, text[fits:]...)
	if excess := len(l.tail) - logTailBytes; excess > 0 {
		l.tail, l.dropped = l.tail[excess:], l.dropped+excess
	}
}

// flush passes the log to write if it has grown. Only one call may be under way.
func (l *jobLog) flush(last bool, write func([]byte) error) error {
	l.mu.Lock()
	text := slices.Clip(l.head)
	if last && l.dropped > 0 {
		text = fmt.Appendf(text, "\n[%d bytes left out]\n", l.dropped)
	}
	if last {
		text = append(text, l.tail...)
	}
	l.mu.Unlock()
	if len(text) == l.flushed {
		return nil
	}
	if err := write(text); err != nil {
		return err
	}
	l.flushed = len(text)
	return nil
}
