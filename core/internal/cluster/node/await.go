package node

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
)

// AwaitHostIPs waits a short while if the node has no addresses yet. Static pods must start even if
// the nodeip plugin cannot answer.
func (m *Manager) AwaitHostIPs(ctx context.Context) []string {
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = m.changed.Await(brief, func() bool { _, resolved := m.resolvedNode(); return resolved })
	return m.HostIPs()
}

// AwaitNetwork returns once the runtime can give pods addresses, and says meanwhile why it cannot.
func (m *Manager) AwaitNetwork(ctx context.Context, waiting func(why string)) error {
	// The runtime's first report is usually moments away, and not worth an event.
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = m.changed.Await(brief, func() bool { return m.NetworkError() == nil })
	return m.changed.Await(ctx, func() bool {
		err := m.NetworkError()
		if err != nil {
			waiting(err.Error())
		}
		return err == nil
	})
}

// AwaitRegistered returns once Node has the labels and taints of the API server's object.
func (m *Manager) AwaitRegistered(ctx context.Context) error {
	return m.changed.Await(ctx, func() bool { return m.Node().UID != "" })
}

// FetchNode reads the API server's object as it is now. On a standalone node it is Node.
func (m *Manager) FetchNode(ctx context.Context) (*v1.Node, error) {
	if m.options.Client == nil {
		return m.Node(), nil
	}
	return m.options.Client.Nodes().Get(ctx, m.options.Name)
}
