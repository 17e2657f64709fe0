package criconfig

import (
	"cmp"
	"maps"
	"strconv"

	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/sys/cgroup"
	"github.com/kernlet/kernlet/core/podspec"
)

// Update returns the request that gives a running container the resources in its spec.
func (b Builder) Update(pod *v1.Pod, c podspec.Container, id string) *runtimeapi.UpdateContainerResourcesRequest {
	resources := b.resources(pod, c)
	if b.cgroupV2 {
		// A threshold from the old size, or from an earlier config, must not outlast the resize.
		resources.Unified = maps.Clone(resources.GetUnified())
		resources.Unified[cgroup.MemoryHigh] = b.memoryHigh(pod, c)
	}
	return &runtimeapi.UpdateContainerResourcesRequest{ContainerId: id, Linux: resources}
}

func (b Builder) resources(pod *v1.Pod, c podspec.Container) *runtimeapi.LinuxContainerResources {
	resources := b.amounts(c.Resources.Requests, v1.ResourceList{
		v1.ResourceCPU:    *podspec.ContainerLimit(pod, c.Container, v1.ResourceCPU),
		v1.ResourceMemory: *podspec.ContainerLimit(pod, c.Container, v1.ResourceMemory),
	})
	resources.OomScoreAdj, resources.Unified = b.oomScore(pod, c), b.unified(pod, c)
	if b.CFSPeriod > 0 && b.Exclusive != nil && b.Exclusive(pod.UID, c.Name) {
		resources.CpuQuota = -1 // the CPUs are the limit, and a quota would only throttle
	}
	pages := cgroup.HugePages(c.Resources.Limits)
	if len(pages) == 0 && pod.Spec.Resources != nil {
		pages = cgroup.HugePages(pod.Spec.Resources.Limits)
	}
	// A size that it did not ask for is limited to nothing.
	for _, size := range b.HugePageSizes {
		resources.HugepageLimits = append(resources.HugepageLimits,
			&runtimeapi.HugepageLimit{PageSize: size, Limit: pages[size]})
	}
	return resources
}

func (b Builder) unified(pod *v1.Pod, c podspec.Container) map[string]string {
	if !b.ProtectMemory && b.SwapBytes == 0 && b.Throttling == 0 {
		return b.Unified
	}
	files, class, request := maps.Clone(b.Unified), podspec.QOS(pod), c.Resources.Requests.Memory().Value()
	if b.ProtectMemory {
		maps.Copy(files, cgroup.Protection(class, request))
	}
	if high := b.memoryHigh(pod, c); high != cgroup.Unthrottled {
		files[cgroup.MemoryHigh] = high
	}
	// A container whose request is its limit has said that it wants all of its memory in RAM.
	if b.SwapBytes > 0 && class == v1.PodQOSBurstable && !podspec.IsCritical(pod) &&
		request != c.Resources.Limits.Memory().Value() && request <= b.MemoryBytes {
		share := float64(request) / float64(b.MemoryBytes)
		files["memory.swap.max"] = strconv.FormatInt(int64(share*float64(b.SwapBytes)), 10)
	}
	return files
}

func (b Builder) memoryHigh(pod *v1.Pod, c podspec.Container) string {
	limit := c.Resources.Limits.Memory().Value()
	if limit == 0 && pod.Spec.Resources != nil && !pod.Spec.Resources.Limits.Memory().IsZero() {
		return cgroup.Unthrottled // the pod's cgroup throttles it
	}
	return b.Throttling.Threshold(c.Resources.Requests.Memory().Value(), cmp.Or(limit, b.AllocatableBytes))
}

func (b Builder) amounts(requests, limits v1.ResourceList) *runtimeapi.LinuxContainerResources {
	weight, requested := requests[v1.ResourceCPU]
	if !requested {
		weight = limits[v1.ResourceCPU]
	}
	resources := &runtimeapi.LinuxContainerResources{
		CpuShares: cgroup.Shares(weight.MilliValue()), MemoryLimitInBytes: limits.Memory().Value(),
	}
	if b.CFSPeriod > 0 {
		resources.CpuPeriod = b.CFSPeriod.Microseconds()
		resources.CpuQuota = cgroup.Quota(limits.Cpu().MilliValue(), b.CFSPeriod)
	}
	return resources
}

// SandboxResources tells a runtime that runs pods in virtual machines how large to make one.
func (b Builder) SandboxResources(pod *v1.Pod) (containers, overhead *runtimeapi.LinuxContainerResources) {
	options := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
	containers = b.amounts(resourcehelper.PodRequests(pod, options), resourcehelper.PodLimits(pod, options))
	overhead = &runtimeapi.LinuxContainerResources{}
	if len(pod.Spec.Overhead) > 0 {
		overhead = b.amounts(pod.Spec.Overhead, pod.Spec.Overhead)
	}
	return containers, overhead
}

// oomScore has the kernel kill first the containers that were promised least.
func (b Builder) oomScore(pod *v1.Pod, c podspec.Container) int64 {
	const guaranteed, bestEffort = -997, 1000
	switch class := podspec.QOS(pod); {
	case class == v1.PodQOSGuaranteed, pod.Spec.PriorityClassName == "system-node-critical" && podspec.IsCritical(pod):
		return guaranteed
	case class == v1.PodQOSBestEffort:
		return bestEffort
	}
	promised := c.Resources.Requests.Memory().Value()
	if c.Role == podspec.Sidecar && len(pod.Spec.Containers) > 0 {
		// A sidecar must not go before the apps that it serves.
		least := pod.Spec.Containers[0].Resources.Requests.Memory().Value()
		for i := range pod.Spec.Containers {
			least = min(least, pod.Spec.Containers[i].Resources.Requests.Memory().Value())
		}
		promised = max(promised, least)
	}
	if resourcehelper.IsPodLevelRequestsSet(pod) {
		ofContainers := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
		spare := pod.Spec.Resources.Requests.Memory().Value() - ofContainers.Memory().Value()
		promised += max(spare, 0) / int64(len(pod.Spec.InitContainers)+len(pod.Spec.Containers))
	}
	thousandths := int64(1000 * min(float64(promised)/float64(max(b.MemoryBytes, 1)), 1))
	return min(max(1000-thousandths, 1000+guaranteed), bestEffort-1)
}
