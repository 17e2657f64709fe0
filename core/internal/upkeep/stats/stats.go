// Package stats measures the node, its pods and their containers. It does so only when asked: it has no
// timer and no goroutine.
package stats

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/kernlet/kernlet/core/internal/plugin/volumes"
)

// Options configures a Meter.
type Options struct {
	RootDir string
	// Node returns the node as it stands.
	Node func() *v1.Node
	// Pods returns a new slice of the pods that have not ended, with their current status.
	Pods func() []*v1.Pod
	// PodCgroup and AllPodsCgroup are paths below the cgroup mount. They are empty where pods have no cgroups.
	PodCgroup     func(*v1.Pod) string
	AllPodsCgroup string
	// AgentCgroup and RuntimeCgroup are empty unless the operator has named them.
	AgentCgroup, RuntimeCgroup string
	// CFSPeriod is zero where CPU limits are not enforced.
	CFSPeriod   time.Duration
	LogDir      func(*v1.Pod) string
	VolumeUsage func(ctx context.Context, uid types.UID, names ...string) ([]volumes.Usage, error)
	Runtime     runtimeapi.RuntimeServiceClient
	Images      runtimeapi.ImageServiceClient
	Log         hclog.Logger
}

// Meter takes measurements.
type Meter struct {
	options Options

	mu sync.Mutex
	// stores is asked of the runtime once.
	stores *stores
	// rates holds the last summary's CPU readings, by container ID or cgroup.
	rates map[string]rate
	// shared is the last sample of the scrapes.
	shared *sample
}

// New returns a Meter.
func New(options Options) *Meter {
	if options.RuntimeCgroup != "" {
		if _, err := readCgroup(options.RuntimeCgroup, false); err != nil {
			options.Log.Warn("the runtime's cgroup is left out of the stats while it cannot be read", "error", err)
		}
	}
	return &Meter{options: options}
}

// Usage is what a cgroup or container uses. Sizes are in bytes.
type Usage struct {
	Time time.Time
	CPU  time.Duration
	// WorkingSet is the memory that cannot be reclaimed, and what eviction goes by.
	WorkingSet, Memory, RSS, Cache, Swap uint64
	// MemoryLimit is zero if there is none.
	MemoryLimit             uint64
	PageFaults, MajorFaults uint64
	// SwapLimit is nil if there is none. Zero allows no swap.
	SwapLimit *uint64
	// Tasks counts threads, each of which takes a process ID.
	Tasks uint64

	UserCPU, SystemCPU, Throttled time.Duration
	Periods, ThrottledPeriods     uint64
	Disks                         map[string]DiskIO
	Pressure                      Pressure
}

// Pressure is the kernel's pressure stall information, which only cgroup v2 has. Totals are in microseconds.
type Pressure struct{ CPU, Memory, IO *statsapi.PSIStats }

// DiskIO is the traffic to one block device.
type DiskIO struct{ Reads, Writes, ReadBytes, WriteBytes uint64 }

// Interface is the traffic of a network interface.
type Interface struct {
	Name                  string
	Received, Transmitted Traffic
}

// Traffic counts one direction.
type Traffic struct{ Bytes, Packets, Errors, Dropped uint64 }

// Filesystem is the size and fill of one.
type Filesystem struct {
	// ID is equal for two paths on one filesystem.
	ID                        string
	Capacity, Available, Used uint64
	Inodes, FreeInodes        uint64
}

// Space is what some files take up.
type Space struct{ Bytes, Inodes uint64 }

// Plus adds two.
func (s Space) Plus(other Space) Space { return Space{s.Bytes + other.Bytes, s.Inodes + other.Inodes} }

// NodeMemory measures the whole machine's memory, with its capacity less the huge pages as the limit.
func (m *Meter) NodeMemory() (Usage, error) { return m.withNodeLimits(readNode(false)) }

func (m *Meter) withNodeLimits(usage Usage, err error) (Usage, error) {
	capacity := m.options.Node().Status.Capacity
	usage.MemoryLimit = uint64(capacity.Memory().Value())
	usage.SwapLimit = new(uint64(0))
	if swap := m.options.Node().Status.NodeInfo.Swap; swap != nil && swap.Capacity != nil {
		usage.SwapLimit = new(uint64(*swap.Capacity))
	}
	// Huge pages are in no working set, used or not, and cannot serve as ordinary memory.
	for name, size := range capacity {
		if strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix) {
			usage.MemoryLimit = minus(usage.MemoryLimit, uint64(size.Value()))
		}
	}
	return usage, err
}

// AllPodsMemory measures the memory of the cgroup that holds all pods. Without one it returns zeros.
func (m *Meter) AllPodsMemory() (Usage, error) {
	if m.options.AllPodsCgroup == "" {
		return Usage{}, nil
	}
	return readCgroup(m.options.AllPodsCgroup, false)
}

// NodeFS measures the filesystem of the agent's root folder.
func (m *Meter) NodeFS() (Filesystem, error) { return readFilesystem(m.options.RootDir) }

// ImageFS measures the filesystem where the runtime keeps images.
func (m *Meter) ImageFS(ctx context.Context) (Filesystem, error) {
	images, _, err := m.RuntimeFS(ctx)
	if images.ID != "" {
		return images, nil
	}
	return images, err
}

// RuntimeFS measures the filesystems of the images and of the containers' writable layers, which may be one.
// Beside an error it returns what could be measured.
func (m *Meter) RuntimeFS(ctx context.Context) (images, containers Filesystem, err error) {
	m.mu.Lock()
	known := m.stores
	m.mu.Unlock()
	if known == nil {
		if known, err = m.askStores(ctx); err != nil {
			return Filesystem{}, Filesystem{}, err
		}
	}
	if images, containers, err = known.measure(); err != nil {
		known = nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stores = known
	return images, containers, err
}

// stores is the runtime's account of its images and writable layers.
type stores struct{ images, containers *runtimeapi.FilesystemUsage }

func (m *Meter) askStores(ctx context.Context) (*stores, error) {
	reply, err := m.options.Images.ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{})
	if err != nil || len(reply.GetImageFilesystems()) == 0 {
		return nil, fmt.Errorf("the runtime names no image filesystem: %w", cmp.Or(err, fs.ErrNotExist))
	}
	// A runtime need not name a container filesystem if it has only one.
	images := reply.GetImageFilesystems()[0]
	return &stores{images, append(reply.GetContainerFilesystems(), images)[0]}, nil
}

func (s *stores) measure() (images, containers Filesystem, err error) {
	images, imagesErr := readFilesystem(s.images.GetFsId().GetMountpoint())
	containers, err = readFilesystem(s.containers.GetFsId().GetMountpoint())
	return images, containers, cmp.Or(imagesErr, err)
}

// PIDs returns how many process IDs are taken and how many there are. Both are zero on Windows.
func (*Meter) PIDs() (used, capacity uint64, err error) { return readPIDs() }

// minus stops at zero.
func minus(a, b uint64) uint64 { return a - min(a, b) }
