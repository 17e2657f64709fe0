package events

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// longestHold covers a quick start. The events of a slow one say what it waits for, and must not wait with it.
const longestHold = 500 * time.Millisecond

// hold keeps the events that were recorded under it in the queue. The sink's lock guards it.
type hold struct{ until time.Time }

func (h *hold) left(now time.Time) time.Duration {
	if h == nil {
		return 0
	}
	return h.until.Sub(now)
}

// Hold keeps an object's coming events back until release is called, it gets a warning, or longestHold has passed.
// A pod's start then does not share the CPU with the events that tell of it.
func (s *Sink) Hold(uid types.UID) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endHold(uid)
	own := &hold{until: time.Now().Add(longestHold)}
	s.holds[uid] = own
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.holds[uid] == own {
			s.endHold(uid)
		}
	}
}

func (s *Sink) endHold(uid types.UID) {
	if h := s.holds[uid]; h != nil {
		h.until = time.Time{}
		delete(s.holds, uid)
		if len(s.queue) > 0 {
			s.wake.Notify()
		}
	}
}
