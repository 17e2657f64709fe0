// Package volumes routes pods' volumes to the populators (volume plugins) that serve them, and turns what
// those report into a container's mounts. It mounts nothing itself.
//
// A podVolumes works out what one pod needs, and a claimResolver finds what is behind its claims. A populator
// holds what its plugin has been asked for, and replays that to each new process. The broker is the plugins' way
// to the API server, and the publisher writes their volumes and CSI drivers to the Node. Each guards its own
// state. A pod's lock is taken before a populator's.
package volumes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kernlet/kernlet/core/internal/cluster/events"
	"github.com/kernlet/kernlet/core/internal/cluster/kube"
	"github.com/kernlet/kernlet/core/internal/cluster/objects"
	"github.com/kernlet/kernlet/core/internal/plugin/pluginhost"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
)

// Options configures a Manager.
type Options struct {
	RootDir string
	// SELinuxMount is the setting pods.selinux_mount.
	SELinuxMount string
	// Client is nil on a standalone node.
	Client  *kube.Client
	Objects *objects.Cache
	// Node returns the node as it stands, without blocking. WatchNode reports it at each change until ctx ends.
	Node      func() *v1.Node
	WatchNode func(ctx context.Context, changed func(*v1.Node))
	// Reject begins to end a pod as Failed.
	Reject func(uid types.UID, reason, message string)
	Events events.Recorder
	Log    hclog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
	// Jitter spreads the readings of claims. It is wait.Jitter by default.
	Jitter func(pause time.Duration, factor float64) time.Duration
}

// Manager is the core's side of all volume plugins.
type Manager struct {
	options    *Options
	populators *registry
	publisher  *publisher

	mu sync.Mutex
	// pods has each pod with volumes from SetUp until TearDown.
	pods map[types.UID]*podVolumes
}

// New registers with the plugin host, which must not have started yet.
func New(host *pluginhost.Host, options Options) *Manager {
	m := NewFor(&options, func() (plugins []Plugin) {
		for _, instance := range host.Instances(pluginhost.Volume) {
			plugins = append(plugins, instance)
		}
		return plugins
	})
	host.Handle(pluginhost.Volume, pluginhost.Hooks{
		Started: func(ctx context.Context, instance *pluginhost.Instance, conn grpc.ClientConnInterface) error {
			return m.Connect(ctx, instance, conn)
		},
		Removing: func(instance *pluginhost.Instance) error { return m.populators.of(instance).inUse() },
		Changed:  m.pluginsChanged,
	})
	if options.Metrics != nil {
		options.Metrics.MustRegister(collector{m})
	}
	return m
}

// NewFor returns a Manager of plugins that no host runs. The caller tells Connect of their processes.
func NewFor(options *Options, plugins func() []Plugin) *Manager {
	if options.Jitter == nil {
		options.Jitter = wait.Jitter
	}
	populators := &registry{
		options: options, plugins: plugins, operations: newOperations(options.Metrics), byPlugin: map[Plugin]*populator{},
	}
	return &Manager{
		options: options, populators: populators, pods: map[types.UID]*podVolumes{},
		publisher: &publisher{options: options, populators: populators},
	}
}

// Run publishes what the populators ask for until ctx ends. No volume is touched when it does.
func (m *Manager) Run(ctx context.Context) {
	if m.options.Client != nil {
		go m.watchNode(ctx)
		m.publisher.run(ctx)
	}
}

// watchNode has everything published again for a node that has been registered anew. The node's version decides
// which volumes get an SELinux context, and changes after a start as well as with the control plane.
func (m *Manager) watchNode(ctx context.Context) {
	var uid types.UID
	var version string
	m.options.WatchNode(ctx, func(node *v1.Node) {
		if node.UID != uid {
			uid = node.UID
			m.publisher.due.Notify()
		}
		if node.Status.NodeInfo.KubeletVersion != version {
			version = node.Status.NodeInfo.KubeletVersion
			m.reconcile()
		}
	})
}

func (m *Manager) allPods() []*podVolumes {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.pods))
}

func (m *Manager) reconcile() {
	for _, pod := range m.allPods() {
		pod.update(nil)
	}
}

// Connect replays the node's state to a new process, and keeps a session with it until ctx ends.
func (m *Manager) Connect(ctx context.Context, plugin Plugin, conn grpc.ClientConnInterface) error {
	p, calls := m.populators.of(plugin), broker{m.options.Objects, m.publisher}
	open := func() (*session, error) {
		s, hello, err := openSession(ctx, conn)
		if err == nil {
			p.attach(s, hello)
			m.populators.connected.Notify()
			m.publisher.due.Notify()
		}
		return s, err
	}
	s, err := open()
	if err != nil {
		return err
	}
	go func() {
		for {
			if err == nil {
				err = p.receive(s, calls)
			}
			// As a rule the process has ended, and ctx is about to.
			if !notify.Sleep(ctx, time.Second) {
				return
			}
			m.options.Log.Warn("reopening the session with a volume plugin", "plugin", p.Name(), "cause", err)
			s, err = open()
		}
	}()
	return nil
}

func (m *Manager) pluginsChanged() {
	m.populators.prune()
	m.reconcile()
	// A request made during a reload found the populator starting, and it may have gone dormant since.
	for _, p := range m.populators.all() {
		if p.inUse() != nil {
			p.Wake()
		}
	}
	m.publisher.due.Notify()
}

// Supports returns an error that names a volume which no populator serves. The type behind a claim is not
// known yet; SetUp reports that one.
func (m *Manager) Supports(pod *v1.Pod) error {
	return CheckTypes(pod, func(volumeType string) bool { return m.populators.serving(volumeType) != nil })
}

// CheckTypes is Supports for plugins that are not running.
func CheckTypes(pod *v1.Pod, served func(volumeType string) bool) error {
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if volume.Image != nil || claimName(pod, volume) != "" {
			continue
		}
		for _, volumeType := range typesNeeded(volume) {
			if !served(volumeType) && !served(migratedPrefix+volumeType) {
				return fmt.Errorf("spec.volumes[%d].%s (%q): no volume plugin serves this type", i, volumeType, volume.Name)
			}
		}
	}
	return nil
}

// SetUp returns once all of a pod's volumes are ready, and keeps them current until TearDown. Meanwhile it
// tells waiting of each new reason. Calling it again with a changed pod updates the downward API.
func (m *Manager) SetUp(ctx context.Context, pod *v1.Pod, waiting func(why string)) error {
	if len(pod.Spec.Volumes) == 0 {
		return nil
	}
	m.mu.Lock()
	volumes := m.pods[pod.UID]
	if volumes == nil {
		volumes = newPodVolumes(pod, m.options, m.populators)
		m.pods[pod.UID] = volumes
	}
	m.mu.Unlock()
	volumes.update(pod)
	return volumes.await(ctx, waiting)
}

// TearDown undoes the volumes of a pod whose containers have stopped, whether or not this process set them
// up. After an error the populator keeps trying, and calling again tries at once.
func (m *Manager) TearDown(ctx context.Context, pod *v1.Pod) error {
	m.mu.Lock()
	volumes := m.pods[pod.UID]
	delete(m.pods, pod.UID)
	m.mu.Unlock()
	if volumes != nil {
		volumes.close()
	}
	var about *v1.ObjectReference
	if pod.Name != "" {
		about = new(events.Pod(pod, ""))
	}
	return m.populators.tearDown(ctx, pod.UID, about)
}

// pod returns a pod's volumes, which are none outside SetUp and TearDown.
func (m *Manager) pod(uid types.UID) *podVolumes {
	m.mu.Lock()
	defer m.mu.Unlock()
	return cmp.Or(m.pods[uid], &podVolumes{})
}

// Pods returns the pods for which any populator holds something.
func (m *Manager) Pods() (pods []types.UID) {
	for _, p := range m.populators.all() {
		pods = append(pods, p.heldPods()...)
	}
	slices.Sort(pods)
	return slices.Compact(pods)
}
