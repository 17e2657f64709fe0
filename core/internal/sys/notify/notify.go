// Package notify tells goroutines that something has changed. It carries no value: a woken
// goroutine reads the new state from its owner. The zero values are ready to use.
package notify

import (
	"context"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Forever is a timeout that never comes.
const Forever = time.Duration(math.MaxInt64)

// Broadcast wakes every waiter.
type Broadcast struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Notify closes. Call it before reading the state, or under
// the lock that guards the state, so that no change is missed in between.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Notify wakes those who have called Next.
func (b *Broadcast) Notify() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// Await returns once holds is true. It asks now, and again after each Notify.
func (b *Broadcast) Await(ctx context.Context, holds func() bool) error {
	for next := b.Next(); !holds(); next = b.Next() {
		select {
		case <-next:
			Woken(ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Signal wakes one loop. It stays pending while the loop is busy, and several count as one.
type Signal struct {
	once    sync.Once
	pending chan struct{}
}

func (s *Signal) channel() chan struct{} {
	s.once.Do(func() { s.pending = make(chan struct{}, 1) })
	return s.pending
}

// C returns the channel that the loop receives from.
func (s *Signal) C() <-chan struct{} { return s.channel() }

// Notify never blocks.
func (s *Signal) Notify() {
	select {
	case s.channel() <- struct{}{}:
	default:
	}
}

// Clear forgets a Notify that nobody has received. A loop calls it before it reads the state.
func (s *Signal) Clear() {
	select {
	case <-s.channel():
	default:
	}
}

// Wait returns true after a Notify or the timeout, and false once ctx ends.
func (s *Signal) Wait(ctx context.Context, timeout time.Duration) bool {
	var expired <-chan time.Time
	if timeout != Forever {
		expired = time.After(timeout)
	}
	select {
	case <-ctx.Done():
	case <-s.C():
	case <-expired:
	}
	return ctx.Err() == nil
}

// Sleep returns true after the time has passed, and false once ctx ends.
func Sleep(ctx context.Context, length time.Duration) bool { return new(Signal).Wait(ctx, length) }

// Backoff gives the pauses between retries that never give up: they double from first to limit, and stay there.
func Backoff(first, limit time.Duration) wait.Backoff {
	return wait.Backoff{Duration: first, Factor: 2, Cap: limit, Steps: math.MaxInt}
}
