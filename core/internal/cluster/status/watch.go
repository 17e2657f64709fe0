package status

import (
	"context"
	"errors"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
)

// maxUnread bounds the memory of a watch that nobody reads while pods come and go.
const maxUnread = 10_000

// ErrFellBehind ends a watch that has missed changes.
var ErrFellBehind = errors.New("the watch has not kept up with the node's pods")

// Watch names the pods that may have changed. Several changes to one pod count as one, so it never holds up a worker.
type Watch struct {
	manager *Manager
	due     notify.Signal
	// unread is guarded by the manager's lock, and is nil once the watch has fallen behind.
	unread map[types.UID]bool
}

// Watch starts a watch, which lasts until ctx ends.
func (m *Manager) Watch(ctx context.Context) *Watch {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := &Watch{manager: m, unread: map[types.UID]bool{}}
	m.watches[w] = true
	context.AfterFunc(ctx, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.watches, w)
	})
	return w
}

// Next waits for a change, and returns all that have come since the last call.
func (w *Watch) Next(ctx context.Context) ([]types.UID, error) {
	if !w.due.Wait(ctx, notify.Forever) {
		return nil, ctx.Err()
	}
	w.manager.mu.Lock()
	defer w.manager.mu.Unlock()
	if w.unread == nil {
		return nil, ErrFellBehind
	}
	defer clear(w.unread)
	return slices.Sorted(maps.Keys(w.unread)), nil
}

func (m *Manager) tellWatches(uid types.UID) {
	for w := range m.watches {
		if w.unread[uid] = true; len(w.unread) > maxUnread {
			w.unread = nil
			delete(m.watches, w)
		}
		w.due.Notify()
	}
}

// Get is List for one pod.
func (m *Manager) Get(uid types.UID) (*v1.Pod, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.slots[uid]; s != nil {
		return s.current(m.options.HostIPs()), true
	}
	return nil, false
}
