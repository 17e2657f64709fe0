package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kernlet/kernlet/core/internal/cluster/kube"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
)

func (m *Manager) storedNode() *v1.Node {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stored
}

// Sync reads the Node and the control plane's version, and writes the Node's status, until ctx ends. It writes
// nothing before Run has asked the runtime, so it can begin while the agent is still starting.
func (m *Manager) Sync(ctx context.Context) {
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() { m.writeStatus(ctx) })
	m.followStored(ctx)
}

func (m *Manager) followStored(ctx context.Context) {
	selector := fields.OneTermEqualSelector(metav1.ObjectNameField, m.options.Name).String()
	m.options.Client.Nodes().Follow(ctx, selector, kube.Follower[*v1.Node]{
		Reset: func(nodes []*v1.Node) {
			for _, node := range nodes {
				m.store(node, true)
			}
		},
		Change: func(node *v1.Node, deleted bool) {
			if deleted {
				m.options.Log.Warn("the Node object was deleted; restart kernlet to register again")
				return
			}
			m.store(node, false)
		},
		Connected: m.reconnected,
	})
}

// store takes the API server's copy. The watch lags behind our own writes, so an older one is
// ignored unless it was just read: after a restore from backup, versions go backwards.
func (m *Manager) store(node *v1.Node, justRead bool) {
	var before *v1.Node
	taken := false
	m.update(func(*facts) bool {
		before = m.stored
		if before != nil && !justRead && kube.CompareVersions(node, before) <= 0 {
			return false
		}
		m.stored, taken = node, true
		return true
	})
	if !taken {
		return
	}
	if before == nil || before.UID != node.UID {
		m.leaseDue.Notify()
	}
	if before == nil || !slices.Equal(before.Status.Addresses, node.Status.Addresses) {
		m.addressesDue.Notify()
	}
	if before != nil && before.Spec.Unschedulable != node.Spec.Unschedulable {
		m.announce(map[bool]string{true: "NodeNotSchedulable", false: "NodeSchedulable"}[node.Spec.Unschedulable])
	}
}

func (m *Manager) announce(reason string) {
	m.record(v1.EventTypeNormal, reason, "Node "+m.options.Name+" status is now: "+reason)
}

func (m *Manager) writeStatus(ctx context.Context) {
	var written time.Time
	// Another writer, or an API server that drops a field, may undo every write.
	pace := rate.NewLimiter(rate.Every(time.Second), 20)
	m.repeat(ctx, "writing the node's status", &m.statusDue, func(ctx context.Context) (time.Duration, error) {
		if err := m.readLevel(ctx); err != nil {
			return 0, err
		}
		m.mu.Lock()
		stored, known, wanted := m.stored, m.facts, m.Node()
		m.mu.Unlock()
		switch {
		case !known.runtime.decided:
			// A restart of the agent must not show as a moment of not being ready.
			return notify.Forever, nil
		case !known.resolved(wanted):
			// Nor must a node be ready at the address of its last boot.
			return notify.Forever, nil
		case stored == nil && (known.addressing == nil || !m.options.Register):
			// The address plugin may ask for a taint, which only registration can set.
			return notify.Forever, nil
		case stored == nil:
			written = time.Now()
			return m.options.ReportPeriod, m.register(ctx, wanted)
		case !differs(stored, m.withoutDropped(wanted)) && time.Since(written) < m.options.ReportPeriod:
			return m.options.ReportPeriod - time.Since(written), nil
		}
		if err := pace.Wait(ctx); err != nil {
			return 0, err
		}
		done, err := m.patchStatus(ctx, stored, wanted)
		if done {
			written = time.Now()
		}
		return m.options.ReportPeriod, err
	})
}

func (m *Manager) register(ctx context.Context, wanted *v1.Node) error {
	wanted = wanted.DeepCopy()
	wanted.Spec.PodCIDR, wanted.Spec.PodCIDRs = "", nil // the cluster hands those out
	node, err := m.options.Client.Nodes().Create(ctx, wanted)
	if apierrors.IsAlreadyExists(err) {
		return m.reread(ctx)
	}
	if err != nil {
		return err
	}
	m.options.Log.Info("registered the node", "name", node.Name)
	m.written(&v1.Node{}, node)
	return nil
}

// patchStatus writes against the stored version, so that it never undoes another writer's change.
func (m *Manager) patchStatus(ctx context.Context, stored, wanted *v1.Node) (done bool, err error) {
	wanted = wanted.DeepCopy()
	for i, c := range wanted.Status.Conditions {
		if slices.Contains(ownConditions, c.Type) {
			wanted.Status.Conditions[i].LastHeartbeatTime = metav1.Now()
		}
	}
	node, err := m.options.Client.Nodes().PatchStatus(ctx, stored, wanted)
	if apierrors.IsConflict(err) {
		return false, m.reread(ctx)
	}
	if err != nil {
		return false, err
	}
	m.written(stored, node)
	return true, nil
}

func (m *Manager) reread(ctx context.Context) error {
	node, err := m.options.Client.Nodes().Get(ctx, m.options.Name)
	if err == nil {
		m.store(node, true)
	}
	return err
}

// dropped names the fields that the API server left out of its answer to the last write, as older ones do.
type dropped struct{ declaredFeatures, userNamespace bool }

// withoutDropped is what the API server would store of a node. Each write offers it those fields again.
func (m *Manager) withoutDropped(node *v1.Node) *v1.Node {
	kept := *node
	if m.dropped.declaredFeatures {
		kept.Status.DeclaredFeatures = nil
	}
	if m.dropped.userNamespace {
		kept.Status.NodeInfo.RunningInUserNamespace = nil
	}
	return &kept
}

func (m *Manager) written(before, after *v1.Node) {
	m.dropped = dropped{len(after.Status.DeclaredFeatures) == 0, after.Status.NodeInfo.RunningInUserNamespace == nil}
	m.store(after, false)
	for _, reason := range transitions(&before.Status, &after.Status) {
		m.announce(reason)
	}
	if was, is := before.Status.NodeInfo.BootID, after.Status.NodeInfo.BootID; was != "" && was != is {
		m.record(v1.EventTypeWarning, "Rebooted", "Node "+m.options.Name+" has been rebooted, boot id: "+is)
	}
}
