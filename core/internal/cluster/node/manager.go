// Package node keeps the Node object: it registers it, renews its lease and writes its status.
//
// Facts come in from the machine, the runtime, the address plugin and other packages. compose lays
// them over the API server's copy without any I/O, and the writer sends the result when it differs.
package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/cluster/events"
	"github.com/kernlet/kernlet/core/internal/cluster/kube"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
)

// Options configures a Manager.
type Options struct {
	Identity
	Resources
	// RootDir's file system is the node's ephemeral storage.
	RootDir string
	// Client is nil on a standalone node.
	Client *kube.Client
	// Register creates the Node object if there is none.
	Register      bool
	LeaseDuration time.Duration
	// ReportPeriod is how often an unchanged status is written.
	ReportPeriod time.Duration
	// MaxImages bounds the status's list of images; -1 means all.
	MaxImages int

	Runtime   runtimeapi.RuntimeServiceClient
	Images    runtimeapi.ImageServiceClient
	Addresses AddressSource
	// AddressesDue, if set, has Addresses asked again at each notification.
	AddressesDue *notify.Signal
	Events       events.Recorder
	Log          hclog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Identity is what the operator says about the node.
type Identity struct {
	// Release is kernlet's own version.
	Name, Release string
	// Level is the highest that the node reports, or zero.
	Level Level
	// DeclaredFeatures are sorted.
	DeclaredFeatures []string
	// Labels, Taints and ProviderID are set at registration only: afterwards they are the cluster's.
	Labels      map[string]string
	Taints      []v1.Taint
	ProviderID  string
	Annotations map[string]string
	// PodCIDRs apply while the Node object has none.
	PodCIDRs []string
	Port     int32
}

// Manager owns the node's status. Only Run and Sync block.
type Manager struct {
	options Options
	current atomic.Pointer[v1.Node]
	// changed is notified after Node or NetworkError changes, or the addresses are resolved.
	changed notify.Broadcast

	// Each wakes one of the loops of Run and Sync.
	statusDue, leaseDue, runtimeDue, imagesDue notify.Signal
	addressesDue                               *notify.Signal

	// levelKnown is cleared when the connection to the API server is new.
	levelKnown  atomic.Bool
	warnOfLevel sync.Once
	dropped     dropped // only writeStatus uses it

	mu     sync.Mutex
	facts  facts
	stored *v1.Node // the API server's copy, or nil
}

// New measures the machine. The node is not ready until Run has heard from the runtime.
func New(options Options) (*Manager, error) {
	machine, err := measure(options.RootDir)
	if err != nil {
		return nil, fmt.Errorf("measuring the machine: %w", err)
	}
	m := &Manager{
		options: options, addressesDue: cmp.Or(options.AddressesDue, &notify.Signal{}),
		facts: facts{identity: options.Identity, info: machine.info, runtime: unknownRuntime()},
	}
	m.facts.level = chooseLevel(options.Level, 0, options.Client == nil)
	// Dashboards find their nodes by this series.
	promauto.With(options.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "kubelet_node_name", Help: "The node's name, as a label.", ConstLabels: prometheus.Labels{"node": options.Name},
	}).Set(1)
	if m.facts.capacity, m.facts.allocatable, err = options.divide(machine.capacity); err != nil {
		return nil, err
	}
	m.current.Store(m.facts.compose(nil, nil, time.Now()))
	return m, nil
}

// Run keeps the node up to date until ctx ends. A node in a cluster needs Sync beside it.
func (m *Manager) Run(ctx context.Context) {
	m.record(v1.EventTypeNormal, "Starting", "Starting kernlet.")
	loops := []func(context.Context){m.watchRuntime, m.watchAddresses}
	if m.options.Client != nil {
		loops = append(loops, m.renewLease, m.watchImages)
	}
	var group sync.WaitGroup
	for _, loop := range loops {
		group.Go(func() { loop(ctx) })
	}
	group.Wait()
}

// Node returns the node as it should be now, which the caller must not change.
// Its UID is empty until the API server's object is known.
func (m *Manager) Node() *v1.Node { return m.current.Load() }

// Watch calls changed now and after each change to the node, until ctx ends.
func (m *Manager) Watch(ctx context.Context, changed func(*v1.Node)) {
	_ = m.changed.Await(ctx, func() bool { changed(m.Node()); return false })
}

// SetPressure names all the pressure conditions that hold. Until its first call the stored ones stay.
func (m *Manager) SetPressure(active ...v1.NodeConditionType) {
	active = append([]v1.NodeConditionType{}, active...)
	m.update(func(f *facts) bool {
		changed := f.pressure == nil || !slices.Equal(f.pressure, active)
		f.pressure = active
		return changed
	})
}

// SetDevices gives all the resources of device plugins. One that is no longer named drops to zero.
func (m *Manager) SetDevices(capacity, allocatable v1.ResourceList) {
	m.update(func(f *facts) bool {
		devices := map[v1.ResourceName]deviceCount{}
		for name := range f.devices {
			devices[name] = deviceCount{}
		}
		for name, all := range capacity {
			healthy := allocatable[name]
			devices[name] = deviceCount{all.Value(), healthy.Value()}
		}
		changed := !maps.Equal(f.devices, devices)
		f.devices = devices
		return changed
	})
}

// SetShuttingDown makes the node not ready while the machine powers off.
func (m *Manager) SetShuttingDown(down bool) {
	m.update(func(f *facts) bool { f.shuttingDown = down; return true })
}

// update applies a change under the lock and, if it reports one, recomposes the node and tells everyone.
func (m *Manager) update(change func(*facts) bool) {
	m.mu.Lock()
	before := m.Node()
	wasResolved := m.facts.resolved(before)
	if !change(&m.facts) {
		m.mu.Unlock()
		return
	}
	after := m.facts.compose(m.stored, before, time.Now())
	m.current.Store(after)
	justResolved := !wasResolved && m.facts.resolved(after)
	m.mu.Unlock()

	m.statusDue.Notify()
	if !slices.Equal(before.Spec.PodCIDRs, after.Spec.PodCIDRs) {
		m.runtimeDue.Notify()
	}
	if justResolved || before.UID != after.UID || !equality.Semantic.DeepEqual(before.Spec, after.Spec) ||
		differs(before, after) {
		m.changed.Notify()
	}
}

func (m *Manager) record(eventType, reason, message string) {
	m.options.Events.Record(events.Node(m.options.Name), eventType, reason, message)
}
