package admit

import (
	"context"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/podspec"
)

// maxQueueWait is how long a pod lets earlier ones go first, so that one that is stuck holds up none for good.
const maxQueueWait = 2 * time.Second

// queue has pods ask for room in the order of their arrival, though their workers run side by side.
// Of two that do not both fit, the later is refused, and none is refused for one that is about to leave.
type queue struct {
	mu      sync.Mutex
	waiting []*Ticket
}

// Ticket is a pod's place in the queue.
type Ticket struct {
	queue   *queue
	source  podspec.Source
	ended   chan struct{}
	expires time.Time
	// booked is set for a pod that holds its room already, and may only turn out to be leaving.
	booked bool
}

func (q *queue) arrive(pod *v1.Pod, booked bool) *Ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := &Ticket{
		queue: q, source: podspec.SourceOf(pod), booked: booked,
		ended: make(chan struct{}), expires: time.Now().Add(maxQueueWait),
	}
	q.waiting = append(q.waiting, t)
	return t
}

// End lets later pods go on. It may be called again.
func (t *Ticket) End() {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	if i := slices.Index(t.queue.waiting, t); i >= 0 {
		t.queue.waiting = slices.Delete(t.queue.waiting, i, i+1)
		close(t.ended)
	}
}

// ahead returns the nearest pod to wait for. Only those of one source count, so no static pod waits for the API server.
func (t *Ticket) ahead(bookedToo bool) *Ticket {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	for i := slices.Index(t.queue.waiting, t) - 1; i >= 0; i-- {
		other := t.queue.waiting[i]
		if other.source == t.source && time.Now().Before(other.expires) && (bookedToo || !other.booked) {
			return other
		}
	}
	return nil
}

func (t *Ticket) await(ctx context.Context, bookedToo bool) error {
	for other := t.ahead(bookedToo); other != nil; other = t.ahead(bookedToo) {
		select {
		case <-other.ended:
		case <-time.After(time.Until(other.expires)):
		case <-ctx.Done():
			return ctx.Err()
		}
		notify.Woken(ctx)
	}
	return nil
}
