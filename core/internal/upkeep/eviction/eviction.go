// Package eviction ends pods when the node runs short of memory, disk, inodes or process IDs, or when they
// exceed their own storage limits. It also decides the node's pressure conditions.
package eviction

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kernlet/kernlet/core/internal/cluster/events"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/internal/upkeep/stats"
	"github.com/kernlet/kernlet/core/podspec"
)

// Reason is the status reason of a pod that was evicted, or refused because of pressure.
const Reason = "Evicted"

const (
	// runtimeTimeout keeps a frozen runtime from holding up the watch on memory.
	runtimeTimeout = 5 * time.Second
	// stopTimeout is how long past its grace period a pod is waited for.
	stopTimeout    = 30 * time.Second
	reclaimTimeout = time.Minute
	// sourcesTimeout keeps an API server that is away from turning eviction off.
	sourcesTimeout = 10 * time.Second
)

// Meter measures the node. *stats.Meter is one.
type Meter interface {
	NodeMemory() (stats.Usage, error)
	AllPodsMemory() (stats.Usage, error)
	NodeFS() (stats.Filesystem, error)
	RuntimeFS(context.Context) (images, containers stats.Filesystem, err error)
	PIDs() (used, capacity uint64, err error)
	Active() []*v1.Pod
	Measure(context.Context, []*v1.Pod, stats.Parts) ([]*stats.Pod, error)
}

// Options configures a Manager.
type Options struct {
	Thresholds []Threshold
	// MaxGrace caps a pod's grace period after a soft threshold. After a hard one it has none.
	MaxGrace   time.Duration
	Transition time.Duration
	// StorageLimits enforces ephemeral-storage limits and the sizeLimit of emptyDirs.
	StorageLimits bool

	Meter Meter
	// SourcesReady says whether every source has reported its pods.
	SourcesReady func() bool
	// Evict returns once the pod's containers have stopped. disruption says that the pod is not at fault.
	// A second call can shorten the grace period.
	Evict func(ctx context.Context, uid types.UID, message string, grace time.Duration, disruption bool) error
	// HasVolumes tells whether a pod's volumes have yet to be torn down.
	HasVolumes func(types.UID) bool
	// Reclaim frees space on the image filesystem without harm to a running pod.
	Reclaim     func(context.Context)
	SetPressure func(...v1.NodeConditionType)

	Node    v1.ObjectReference
	Events  events.Recorder
	Log     hclog.Logger
	Metrics prometheus.Registerer
}

// Manager watches the node's resources.
type Manager struct {
	options   Options
	evaluator *evaluator
	evictions *prometheus.CounterVec
	lastError string // of observe, which logs only a change

	mu         sync.Mutex
	conditions []v1.NodeConditionType // set by observe, for Admit
	evicted    map[types.UID]bool     // added by evict, and dropped by evictable once the pod has ended
}

// New returns a Manager that does nothing until Run.
func New(options Options) *Manager {
	options.Thresholds = withContainerFS(options.Thresholds)
	return &Manager{
		options: options, evaluator: newEvaluator(options.Thresholds, options.Transition), evicted: map[types.UID]bool{},
		evictions: promauto.With(options.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "kubelet_evictions", Help: "Pods evicted, by signal.",
		}, []string{"eviction_signal"}),
	}
}

// Admit refuses a new pod that would add to the node's pressure.
func (m *Manager) Admit(pod *v1.Pod) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	onlyMemory := slices.Equal(m.conditions, []v1.NodeConditionType{v1.NodeMemoryPressure})
	if len(m.conditions) == 0 || podspec.IsCritical(pod) || onlyMemory &&
		(podspec.QOS(pod) != v1.PodQOSBestEffort || slices.ContainsFunc(pod.Spec.Tolerations, toleratesMemoryPressure)) {
		return nil
	}
	return fmt.Errorf("the node had condition: %v", m.conditions)
}

func toleratesMemoryPressure(t v1.Toleration) bool {
	return (t.Effect == "" || t.Effect == v1.TaintEffectNoSchedule) && t.Value == "" &&
		(t.Key == v1.TaintNodeMemoryPressure || (t.Key == "" && t.Operator == v1.TolerationOpExists))
}

// Run watches until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	var limits sync.WaitGroup
	defer limits.Wait()
	if m.options.StorageLimits {
		limits.Go(func() { m.enforceLimits(ctx) })
	}
	m.awaitPods(ctx)
	for notify.Sleep(ctx, m.synchronize(ctx)) { //nolint:revive // the condition does the work
	}
}

// awaitPods reports pressure, but does nothing about it: with only some of the pods known, the wrong one would go.
// A pod is listed a moment after its source has reported it, so the last round too ends with a pause.
func (m *Manager) awaitPods(ctx context.Context) {
	for began, ready := time.Now(), false; !ready && ctx.Err() == nil && time.Since(began) < sourcesTimeout; {
		ready = m.options.SourcesReady()
		m.observe(ctx)
		notify.Sleep(ctx, minInterval)
	}
}

// synchronize evicts at most one pod, and returns the time until the next round.
func (m *Manager) synchronize(ctx context.Context) time.Duration {
	met, interval := m.observe(ctx)
	if len(met) == 0 {
		return interval
	}
	message := "Attempting to reclaim " + string(met[0].Signal.resource())
	m.options.Events.Record(m.options.Node, v1.EventTypeWarning, "EvictionThresholdMet", message)
	freesImages := func(s metThreshold) bool { return s.holds.images }
	if met[0].Signal.condition() == v1.NodeDiskPressure && slices.ContainsFunc(met, freesImages) {
		reclaiming, cancel := context.WithTimeout(ctx, reclaimTimeout)
		m.options.Reclaim(reclaiming)
		cancel()
		if met, interval = m.observe(ctx); len(met) == 0 {
			return interval
		}
	}
	urgent, pods := met[0], m.evictable()
	parts, timeout := stats.PodsOnly, runtimeTimeout
	if urgent.Signal.condition() == v1.NodeDiskPressure {
		parts, timeout = stats.Storage, reclaimTimeout
	}
	if len(pods) == 0 {
		return interval
	}
	measuring, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	measured, err := m.options.Meter.Measure(measuring, pods, parts)
	if err != nil {
		// A runtime that does not answer could not stop the pod either, and one pod after another would be chosen.
		m.options.Log.Warn("cannot choose a pod to evict", "cause", err)
		return maxInterval
	}
	victim := rank(measured, urgent.Signal, urgent.holds)[0]
	if urgent.Soft && m.options.MaxGrace > 0 {
		m.evictSoftly(ctx, victim.pod, string(urgent.Signal), urgent.message(victim), interval)
	} else {
		m.evict(ctx, victim.pod, string(urgent.Signal), urgent.message(victim), 0, true)
	}
	// What the pod held must be free before the next is chosen.
	_ = wait.PollUntilContextTimeout(ctx, minInterval/10, stopTimeout, true, func(context.Context) (bool, error) {
		return !m.options.HasVolumes(victim.pod.UID), nil
	})
	if parts == stats.PodsOnly {
		return minInterval
	}
	return interval
}

// evictSoftly goes on watching while the pod has its grace period, which a hard threshold ends.
func (m *Manager) evictSoftly(ctx context.Context, pod *v1.Pod, cause, message string, interval time.Duration) {
	stopping, done := context.WithCancel(ctx)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer done()
	waiting.Go(func() {
		defer done()
		m.evict(stopping, pod, cause, message, m.options.MaxGrace, true)
	})
	for notify.Sleep(stopping, interval) {
		var met []metThreshold
		met, interval = m.observe(ctx)
		if slices.ContainsFunc(met, func(s metThreshold) bool { return !s.Soft }) {
			m.stop(ctx, pod, message, 0, true)
			return
		}
	}
}

func (m *Manager) observe(ctx context.Context) (met []metThreshold, interval time.Duration) {
	seen, err := m.read(ctx)
	if text := fmt.Sprint(err); text != m.lastError && ctx.Err() == nil {
		if m.lastError = text; err != nil {
			m.options.Log.Warn("some eviction thresholds cannot be checked", "cause", err)
		}
	}
	conditions, met := m.evaluator.evaluate(time.Now(), seen)
	m.mu.Lock()
	m.conditions = conditions
	m.mu.Unlock()
	m.options.SetPressure(conditions...)
	return met, m.evaluator.interval(seen)
}

// read measures only what some threshold is about.
func (m *Manager) read(ctx context.Context) (seen observations, failures error) {
	meter, seen := m.options.Meter, observations{}
	watched := func(c v1.NodeConditionType) bool {
		return slices.ContainsFunc(m.options.Thresholds, func(t Threshold) bool { return t.Signal.condition() == c })
	}
	note := func(signal Signal, available int64, capacity uint64, err error) {
		if failures = errors.Join(failures, err); err == nil && capacity > 0 {
			seen[signal] = observation{available: max(available, 0), capacity: int64(capacity)}
		}
	}
	if watched(v1.NodeMemoryPressure) {
		node, err := meter.NodeMemory()
		note(Memory, int64(node.MemoryLimit)-int64(node.WorkingSet), node.MemoryLimit, err)
		pods, err := meter.AllPodsMemory()
		note(PodsMemory, int64(pods.MemoryLimit)-int64(pods.WorkingSet), pods.MemoryLimit, err)
	}
	if watched(v1.NodeDiskPressure) {
		failures = errors.Join(failures, m.readDisks(ctx, seen))
	}
	if watched(v1.NodePIDPressure) {
		used, capacity, err := meter.PIDs()
		note(PIDs, int64(capacity)-int64(used), capacity, err)
	}
	return seen, failures
}

func (m *Manager) readDisks(ctx context.Context, seen observations) error {
	ctx, cancel := context.WithTimeout(ctx, runtimeTimeout)
	defer cancel()
	node, nodeErr := m.options.Meter.NodeFS()
	images, containers, err := m.options.Meter.RuntimeFS(ctx)
	note := func(space, inodes Signal, disk stats.Filesystem) {
		holds := contents{files: disk.ID == node.ID, layers: disk.ID == containers.ID, images: disk.ID == images.ID}
		if disk.Capacity > 0 {
			seen[space] = observation{int64(disk.Available), int64(disk.Capacity), holds}
		}
		if disk.Inodes > 0 {
			seen[inodes] = observation{int64(disk.FreeInodes), int64(disk.Inodes), holds}
		}
	}
	note(NodeFS, NodeInodes, node)
	note(ImageFS, ImageInodes, images)
	if containers.ID != node.ID && containers.ID != images.ID {
		note(ContainerFS, ContainerInodes, containers)
	}
	return errors.Join(nodeErr, err)
}

// evictable leaves out critical pods, and those that are on their way out already.
func (m *Manager) evictable() []*v1.Pod {
	active := m.options.Meter.Active()
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.evicted, func(uid types.UID, _ bool) bool {
		return !slices.ContainsFunc(active, func(pod *v1.Pod) bool { return pod.UID == uid })
	})
	return slices.DeleteFunc(active, func(pod *v1.Pod) bool { return podspec.IsCritical(pod) || m.evicted[pod.UID] })
}

func (m *Manager) evict(ctx context.Context, pod *v1.Pod, cause, message string, grace time.Duration, disruption bool) {
	m.mu.Lock()
	m.evicted[pod.UID] = true
	m.mu.Unlock()
	m.evictions.WithLabelValues(cause).Inc()
	m.stop(ctx, pod, message, grace, disruption)
}

func (m *Manager) stop(ctx context.Context, pod *v1.Pod, message string, grace time.Duration, disruption bool) {
	stopping, cancel := context.WithTimeout(ctx, grace+stopTimeout)
	defer cancel()
	if err := m.options.Evict(stopping, pod.UID, message, grace, disruption); err != nil && ctx.Err() == nil {
		m.options.Log.Warn("an evicted pod has not stopped yet", "pod", podspec.FullName(pod), "cause", err)
	}
}
