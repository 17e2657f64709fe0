// Package status keeps each pod's newest status and sees that the API server gets it.
//
// There is no queue to overflow: each pod has one slot, and a writer of its own for as long as
// the slot and the API server's copy differ. The manager never calls a worker.
package status

import (
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/internal/cluster/kube"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/podspec"
)

// API is the API server's pods.
type API interface {
	Get(ctx context.Context, namespace, name string) (*v1.Pod, error)
	// UpdateStatus changes stored into pod. It fails unless their UID and resource version are current.
	UpdateStatus(ctx context.Context, stored, pod *v1.Pod) (*v1.Pod, error)
	// Delete removes that very pod at once.
	Delete(ctx context.Context, pod *v1.Pod) error
}

// Options configures a Manager.
type Options struct {
	// API is nil on a standalone node.
	API     API
	HostIPs func() []string
	// HoldEvents, if set, lets a pod's status go before its events. It does not block.
	HoldEvents func(types.UID) (release func())
	Log        hclog.Logger
}

// Manager owns the statuses. None of its methods but Wait blocks.
type Manager struct {
	ctx     context.Context //nolint:containedctx // the life of the writers, which no caller's context bounds
	options Options
	writers sync.WaitGroup

	mu      sync.Mutex
	slots   map[types.UID]*slot
	watches map[*Watch]bool
	// starting has the slots whose writers hold back a first status.
	starting map[*slot]bool
}

// slot is one pod's state, under its own UID. For a static pod, stored is its mirror.
type slot struct {
	// Report sets these from the pod's worker. reported is nil until its first call.
	pod      *v1.Pod
	reported *v1.PodStatus
	finished bool
	// transitions holds each reported condition with the time that it took its value.
	transitions []v1.PodCondition
	// pullError is an older status that must be written before the newest.
	pullError *v1.PodStatus
	began     time.Time
	// attachAt is when a status that invites an attach may be written.
	attachAt time.Time

	// stored is the API server's copy, from Observe or from the writer, which also sets the rest.
	stored *v1.Pod
	// The API server answered sent with echo. They differ where it drops fields whose features are off.
	sent, echo digest
	deleted    bool
	// crowd is the most other pods that the writer has seen starting.
	crowd int

	// wake is nil while there is no writer.
	wake *notify.Signal

	// view spares an idle node, whose upkeep lists the pods every few seconds, from merging each of them again.
	view view
}

// view is a pod with its merged status, and what that was made from.
type view struct {
	pod      *v1.Pod
	stored   *v1.Pod
	reported *v1.PodStatus
	spec     *v1.Pod
	hostIPs  []string
}

// New returns a manager that writes until ctx ends.
func New(ctx context.Context, options Options) *Manager {
	return &Manager{
		ctx: ctx, options: options, slots: map[types.UID]*slot{}, watches: map[*Watch]bool{}, starting: map[*slot]bool{},
	}
}

// Wait returns once the manager's context has ended and its writers have returned.
func (m *Manager) Wait() {
	<-m.ctx.Done()
	m.Refresh()
	m.writers.Wait()
}

// Begin makes a slot for a new run of a pod.
func (m *Manager) Begin(pod *v1.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &slot{pod: pod, began: time.Now()}
	// Nothing is written for a recalled pod until the API server has shown its own copy.
	if !podspec.IsStatic(pod) && !podspec.IsRecalled(pod) {
		s.stored = podspec.WithoutOrigin(pod)
	}
	m.slots[pod.UID] = s
	m.tellWatches(pod.UID)
}

// Forget drops a pod's slot.
func (m *Manager) Forget(pod *v1.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.slots[pod.UID]; s != nil {
		s.stored = nil
		m.wakeWriter(s)
	}
	delete(m.slots, pod.UID)
	m.tellWatches(pod.UID)
}

// Report takes a worker's newest status. Only once finished is set may the pod be deleted from the API server.
func (m *Manager) Report(pod *v1.Pod, status v1.PodStatus, finished bool) {
	m.change(pod.UID, func(s *slot) {
		if s.reported != nil && s.stored != nil && hidesPullError(s.stored.Status, *s.reported, status) {
			s.pullError = s.reported
		}
		if invitesAttach(pod, cmp.Or(s.reported, &v1.PodStatus{}), &status) {
			s.attachAt = time.Now().Add(attachDelay)
		}
		transitions := make([]v1.PodCondition, len(status.Conditions))
		for i, condition := range status.Conditions {
			condition.LastTransitionTime = s.since(condition)
			transitions[i] = condition
		}
		s.pod, s.reported, s.finished, s.transitions = pod, &status, finished, transitions
	})
}

// Observe takes the API server's copy of a pod, or the mirror of a static one.
func (m *Manager) Observe(uid types.UID, stored *v1.Pod) {
	m.change(uid, func(s *slot) { s.observe(stored) })
}

// Refresh goes over all pods again, after the node's addresses have changed.
func (m *Manager) Refresh() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for uid, s := range m.slots {
		m.wakeWriter(s)
		m.tellWatches(uid)
	}
}

func (m *Manager) change(uid types.UID, edit func(*slot)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.slots[uid]; s != nil {
		edit(s)
		m.wakeWriter(s)
		m.tellWatches(uid)
	}
}

// observe ignores a watch event that is older than the answer to a write.
func (s *slot) observe(stored *v1.Pod) {
	if s.stored == nil || s.stored.UID != stored.UID || kube.CompareVersions(stored, s.stored) >= 0 {
		s.stored = stored
	}
}

// since is when a condition took its value: when it was first reported, or now if a readiness gate has changed it.
func (s *slot) since(condition v1.PodCondition) metav1.Time {
	if was := find(s.transitions, condition.Type); was != nil && was.Status == condition.Status &&
		(condition.Type != v1.PodReady || len(s.pod.Spec.ReadinessGates) == 0) {
		return was.LastTransitionTime
	}
	return metav1.NewTime(time.Now().Truncate(time.Second))
}

func (s *slot) merged(reported *v1.PodStatus, hostIPs []string) v1.PodStatus {
	var stored v1.PodStatus
	if s.stored != nil {
		stored = s.stored.Status
	}
	if reported == nil {
		stored.Phase = cmp.Or(stored.Phase, v1.PodPending)
		return stored
	}
	return merge(s.pod, stored, *reported, hostIPs, s.since)
}

type digest [sha256.Size]byte

// digestOf goes by the wire form, which drops what the API server would and is far quicker than reflection.
func digestOf(status *v1.PodStatus) digest {
	// No field of a status can fail to marshal.
	wire, _ := status.Marshal()
	return sha256.Sum256(wire)
}

// unwritten returns the status that the API server should get next, if any.
func (s *slot) unwritten(hostIPs []string) (v1.PodStatus, bool) {
	if s.stored == nil || s.reported == nil {
		return v1.PodStatus{}, false
	}
	for {
		status := s.merged(cmp.Or(s.pullError, s.reported), hostIPs)
		wanted, has := digestOf(&status), digestOf(&s.stored.Status)
		written := wanted == has || wanted == s.sent && has == s.echo || onlyAddsResources(s.stored.Status, status, has)
		if !written || s.pullError == nil {
			return status, !written
		}
		s.pullError = nil
	}
}

// onlyAddsResources spares a write that an API server before 1.36 would make nothing of. A newer one gets the
// pod's resources with the next change.
func onlyAddsResources(stored, next v1.PodStatus, has digest) bool {
	next.Resources, next.AllocatedResources = nil, nil
	return stored.Resources == nil && digestOf(&next) == has
}

func (s *slot) deletable() bool {
	return s.finished && !s.deleted && s.stored != nil && s.stored.DeletionTimestamp != nil &&
		podspec.IsTerminal(s.stored.Status.Phase) && !podspec.IsStatic(s.pod)
}

func (s *slot) current(hostIPs []string) *v1.Pod {
	if v := s.view; v.spec != s.pod || v.stored != s.stored || v.reported != s.reported ||
		!slices.Equal(v.hostIPs, hostIPs) {
		pod := *s.pod
		pod.Status = s.merged(s.reported, hostIPs)
		s.view = view{pod: &pod, spec: s.pod, stored: s.stored, reported: s.reported, hostIPs: hostIPs}
	}
	return s.view.pod
}

// List returns every pod with its newest status. The pods share memory with the manager's, and are read-only.
func (m *Manager) List() []*v1.Pod {
	m.mu.Lock()
	defer m.mu.Unlock()
	pods, hostIPs := make([]*v1.Pod, 0, len(m.slots)), m.options.HostIPs()
	for _, s := range m.slots {
		pods = append(pods, s.current(hostIPs))
	}
	return pods
}

// Active is List for the pods that the node has admitted and that have not ended.
func (m *Manager) Active() []*v1.Pod {
	return slices.DeleteFunc(m.List(), func(pod *v1.Pod) bool {
		return pod.Status.StartTime == nil || podspec.IsTerminal(pod.Status.Phase)
	})
}

// Find returns the pod of that name, the newest if an older one is still stopping.
func (m *Manager) Find(namespace, name string) (*v1.Pod, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var found *slot
	for _, s := range m.slots {
		if s.pod.Name == name && s.pod.Namespace == namespace && (found == nil || s.began.After(found.began)) {
			found = s
		}
	}
	if found == nil {
		return nil, false
	}
	return found.current(m.options.HostIPs()), true
}

// Written says whether the API server has every pod's newest status.
func (m *Manager) Written() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !slices.ContainsFunc(slices.Collect(maps.Values(m.slots)), func(s *slot) bool { return s.wake != nil })
}

// Len counts the slots.
func (m *Manager) Len() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.slots)
}
