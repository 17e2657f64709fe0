package podspec

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Requests is what the whole pod needs at its peak, overhead included.
func Requests(pod *v1.Pod) v1.ResourceList {
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}

// Limit is the whole pod's limit for CPU or memory, overhead included. It has none if any container has none.
func Limit(pod *v1.Pod, name v1.ResourceName) (resource.Quantity, bool) {
	if pod.Spec.Resources == nil || !positive(pod.Spec.Resources.Limits, name) {
		for _, c := range Containers(pod) {
			if c.Role != Ephemeral && !positive(c.Resources.Limits, name) {
				return resource.Quantity{}, false
			}
		}
	}
	return resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})[name], true
}

// ContainerLimit is a container's limit or, failing that, the one that its pod sets for all.
func ContainerLimit(pod *v1.Pod, c *v1.Container, name v1.ResourceName) *resource.Quantity {
	limit := c.Resources.Limits[name]
	if limit.IsZero() && pod.Spec.Resources != nil {
		limit = pod.Spec.Resources.Limits[name]
	}
	return &limit
}

func positive(list v1.ResourceList, name v1.ResourceName) bool {
	quantity := list[name]
	return quantity.Sign() > 0
}

// QOS is the pod's quality of service class. The API server's word stands, since a resize cannot change it.
func QOS(pod *v1.Pod) v1.PodQOSClass {
	if pod.Status.QOSClass != "" {
		return pod.Status.QOSClass
	}
	var parts []v1.ResourceRequirements
	if resourcehelper.IsPodLevelResourcesSet(pod) {
		parts = append(parts, *pod.Spec.Resources)
	} else {
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			parts = append(parts, c.Resources)
		}
	}
	asksForSome, fixesAll := false, true
	for _, part := range parts {
		for _, name := range []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory} {
			asksForSome = asksForSome || positive(part.Requests, name) || positive(part.Limits, name)
			fixesAll = fixesAll && positive(part.Limits, name) && part.Limits[name].Equal(part.Requests[name])
		}
	}
	switch {
	case !asksForSome:
		return v1.PodQOSBestEffort
	case fixesAll:
		return v1.PodQOSGuaranteed
	}
	return v1.PodQOSBurstable
}

// IsEphemeralStorage tells whether a volume's files are on the node's disk and go with the pod.
func IsEphemeralStorage(volume *v1.Volume) bool {
	return volume.ConfigMap != nil || (volume.EmptyDir != nil && volume.EmptyDir.Medium == v1.StorageMediumDefault)
}
