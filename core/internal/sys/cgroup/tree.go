package cgroup

import (
	"errors"
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/podspec"
)

// Tree is the node's cgroups. Calls for one pod must not overlap.
type Tree struct {
	Options
	changed   chan struct{}
	durations *prometheus.HistogramVec

	mu   sync.Mutex
	pods map[types.UID]member
}

type member struct {
	class         v1.PodQOSClass
	limits        limits
	memoryRequest int64
}

func newMember(pod *v1.Pod, l limits) *member {
	requests := podspec.Requests(pod)
	return &member{podspec.QOS(pod), l, requests.Memory().Value()}
}

// NewTree creates the cgroups that all pods share.
func NewTree(options Options) (*Tree, error) {
	t := &Tree{
		Options: options, changed: make(chan struct{}, 1), durations: newDurations(options.Metrics),
		pods: map[types.UID]member{},
	}
	if err := t.enforceReservations(); err != nil {
		return nil, err
	}
	if !t.Enabled {
		return t, nil
	}
	pids := t.AllPods["pid"]
	all := limits{shares: Shares(t.AllPods.Cpu().MilliValue()), memory: t.AllPods.Memory().Value(), pids: pids.Value()}
	err := t.apply(t.allPods(), all)
	if err == nil {
		// The weight of the burstable class is left for Run, which knows its pods.
		err = errors.Join(t.apply(t.class(v1.PodQOSBurstable), limits{}),
			t.apply(t.class(v1.PodQOSBestEffort), limits{shares: leastShares}), t.liftOldReserve())
	}
	if err != nil {
		return nil, fmt.Errorf("creating the cgroup %s: %w", t.AllPodsPath(), err)
	}
	if t.Kernel.Unified && !t.ProtectMemory {
		_ = t.protect(0, 0) // an earlier run may have had the setting, and a node without it starts in any case
	}
	return t, nil
}

// edit changes the table, and returns what it held for the pod.
func (t *Tree) edit(uid types.UID, now *member) (member, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	was, known := t.pods[uid]
	if delete(t.pods, uid); now != nil {
		t.pods[uid] = *now
	}
	select {
	case t.changed <- struct{}{}:
	default:
	}
	return was, known
}

// Adopt notes a pod whose cgroup may exist already.
func (t *Tree) Adopt(pod *v1.Pod) {
	if t.Enabled {
		t.edit(pod.UID, newMember(pod, t.podLimits(pod)))
	}
}

// Fit creates a pod's cgroup, or changes it, to have the limits of its spec.
func (t *Tree) Fit(pod *v1.Pod) error { return t.set(pod, t.podLimits(pod)) }

// Widen makes room for a pod's new size beside its old, for the time in which its containers change.
func (t *Tree) Widen(pod *v1.Pod) error {
	t.mu.Lock()
	old := t.pods[pod.UID].limits
	t.mu.Unlock()
	return t.set(pod, t.podLimits(pod).wider(old))
}

func (t *Tree) set(pod *v1.Pod, l limits) error {
	if !t.Enabled {
		return nil
	}
	defer t.timer(t.setting(pod.UID)).ObserveDuration()
	if err := t.apply(t.pod(podspec.QOS(pod), pod.UID), l); err != nil {
		return fmt.Errorf("setting the pod's cgroup %s: %w", t.PodPath(pod), err)
	}
	t.edit(pod.UID, newMember(pod, l))
	return nil
}

// setting says what it amounts to if the pod's limits are set now.
func (t *Tree) setting(uid types.UID) operation {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.pods[uid]; known {
		return updating
	}
	return creating
}

// PastOOMKills counts the pod's processes that the OOM killer has ended, in containers that no longer run.
// It is zero on cgroup v1, which keeps no such sum.
func (t *Tree) PastOOMKills(pod *v1.Pod) int64 {
	if !t.Enabled || !t.Kernel.Unified {
		return 0
	}
	return t.pastOOMKills(t.pod(podspec.QOS(pod), pod.UID))
}

// Remove kills whatever is left in a pod's cgroup and deletes it.
func (t *Tree) Remove(uid types.UID) error {
	if !t.Enabled {
		return nil
	}
	defer t.timer(destroying).ObserveDuration()
	classes := []v1.PodQOSClass{v1.PodQOSGuaranteed, v1.PodQOSBurstable, v1.PodQOSBestEffort}
	if was, known := t.edit(uid, nil); known {
		classes = []v1.PodQOSClass{was.class}
	}
	for _, class := range classes {
		if err := t.destroy(t.pod(class, uid)); err != nil {
			return fmt.Errorf("removing the pod's cgroup: %w", err)
		}
	}
	return nil
}
