// Package cgroup keeps the cgroups above the containers: one for all pods, one for each lower class
// of service, and one for each pod. The runtime makes the containers' own.
package cgroup

import (
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/podspec"
)

// Options describes the node.
type Options struct {
	// Enabled is false where the runtime alone places containers.
	Enabled bool
	Root    string
	Systemd bool
	// CFSPeriod is zero where CPU limits are not enforced.
	CFSPeriod time.Duration
	// PodPIDs limits each pod's processes, if positive.
	PodPIDs int64
	// AllPods limits all pods together: CPU by weight, and memory and pid outright.
	AllPods v1.ResourceList
	// Reservations are enforced whether or not pods have cgroups.
	Reservations []Reservation
	QoSReserve   QoSReserve
	// ProtectMemory keeps the memory that pods have requested from being reclaimed. It needs cgroup v2.
	ProtectMemory bool
	Throttling    Throttling
	// Exclusive, if set, says whether a pod has CPUs of its own. A quota would only throttle it.
	Exclusive func(types.UID) bool
	Kernel    Kernel
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Kernel is what the kernel's cgroups can do.
type Kernel struct {
	// Unified is cgroup v2.
	Unified    bool
	LimitsSwap bool
	// HugePageSizes is empty without the hugetlb controller.
	HugePageSizes []string
	// Hierarchies has the mount point of each controller of cgroup v1.
	Hierarchies map[string]string
}

// The kernel's bounds.
const (
	leastShares = 2
	mostShares  = 262144
	leastQuota  = 1000
	mostQuota   = 1<<44 - 1
)

// Shares is the CPU weight of a request, at 1024 to a core.
func Shares(milliCPU int64) int64 {
	return max(min(min(milliCPU, mostShares)*1024/1000, mostShares), leastShares)
}

// Quota is the microseconds of each period that a CPU limit allows, or zero for no limit.
func Quota(milliCPU int64, period time.Duration) int64 {
	if milliCPU <= 0 || period <= 0 {
		return 0
	}
	return max(int64(min(float64(milliCPU)*float64(period.Microseconds())/1000, mostQuota)), leastQuota)
}

// HugePages returns a list's huge pages in bytes, by page sizes as cgroups name them.
func HugePages(list v1.ResourceList) map[string]uint64 {
	pages := map[string]uint64{}
	for name, amount := range list {
		text, isPages := strings.CutPrefix(string(name), v1.ResourceHugePagesPrefix)
		if size, err := resource.ParseQuantity(text); isPages && err == nil {
			count, unit := size.Value()>>10, 0
			for ; count >= 1024 && unit < 2; unit++ {
				count >>= 10
			}
			pages[fmt.Sprintf("%d%cB", count, "KMG"[unit])] = uint64(amount.Value())
		}
	}
	return pages
}

// limits are a cgroup's settings. Zero leaves one as it is, which in a new cgroup means no limit.
type limits struct {
	shares, quota, memory, pids int64
	hugePages                   map[string]uint64
	// unified are cgroup v2's files.
	unified map[string]string
}

// Protection returns the cgroup v2 files that keep the memory of a pod or container from being reclaimed: always if
// it is Guaranteed, and otherwise while there is other memory to reclaim.
func Protection(class v1.PodQOSClass, request int64) map[string]string {
	if class == v1.PodQOSGuaranteed {
		return protection(request, 0)
	}
	return protection(0, request)
}

func protection(hard, soft int64) map[string]string {
	return map[string]string{"memory.min": strconv.FormatInt(hard, 10), "memory.low": strconv.FormatInt(soft, 10)}
}

// Throttling says how far from its request to its limit a cgroup's memory is throttled: a factor up to 1, or zero for
// never. It needs cgroup v2.
type Throttling float64

// The file that throttles memory, and its value for no throttling.
const (
	MemoryHigh  = "memory.high"
	Unthrottled = "max"
)

// Threshold returns the value of MemoryHigh, which is a whole number of pages above the request.
func (t Throttling) Threshold(request, limit int64) string {
	page := int64(os.Getpagesize())
	if high := (request + int64(float64(limit-request)*float64(t))) / page * page; high > request {
		return strconv.FormatInt(high, 10)
	}
	return Unthrottled
}

func (o Options) podLimits(pod *v1.Pod) limits {
	requests := podspec.Requests(pod)
	l := limits{shares: leastShares, pids: max(o.PodPIDs, 0), hugePages: HugePages(requests)}
	if podspec.QOS(pod) == v1.PodQOSBestEffort {
		return l
	}
	l.shares = Shares(requests.Cpu().MilliValue())
	if o.ProtectMemory {
		l.unified = Protection(podspec.QOS(pod), requests.Memory().Value())
	}
	if cpu, limited := podspec.Limit(pod, v1.ResourceCPU); limited && (o.Exclusive == nil || !o.Exclusive(pod.UID)) {
		l.quota = Quota(cpu.MilliValue(), o.CFSPeriod)
	}
	if memory, limited := podspec.Limit(pod, v1.ResourceMemory); limited {
		l.memory = memory.Value()
	}
	// Pod-level resources are shared by containers that need have no limits of their own.
	if o.Kernel.Unified && pod.Spec.Resources != nil {
		files := map[string]string{MemoryHigh: o.Throttling.Threshold(requests.Memory().Value(), l.memory)}
		maps.Copy(files, l.unified)
		l.unified = files
	}
	return l
}

// wider has room for whatever fits in either.
func (l limits) wider(other limits) limits {
	larger := func(a, b int64) int64 {
		if a == 0 || b == 0 {
			return 0
		}
		return max(a, b)
	}
	files := maps.Clone(l.unified)
	if files[MemoryHigh] != "" {
		// What is no number is no limit.
		own, _ := strconv.ParseInt(files[MemoryHigh], 10, 64)
		others, _ := strconv.ParseInt(other.unified[MemoryHigh], 10, 64)
		if files[MemoryHigh] = Unthrottled; larger(own, others) > 0 {
			files[MemoryHigh] = strconv.FormatInt(larger(own, others), 10)
		}
	}
	return limits{
		shares: max(l.shares, other.shares), quota: larger(l.quota, other.quota), memory: larger(l.memory, other.memory),
		pids: l.pids, hugePages: maps.Clone(l.hugePages), unified: files,
	}
}
