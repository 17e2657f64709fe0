package eviction

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/internal/upkeep/stats"
	"github.com/kernlet/kernlet/core/podspec"
)

const (
	limitsPeriod = 10 * time.Second
	// Adding up a large volume takes long, so the pause grows to keep that to a tenth of the time.
	limitsIdleFactor = 10
	limitsTimeout    = 5 * time.Minute
)

// enforceLimits evicts pods that store more than they said they would. It measures only pods with such limits.
func (m *Manager) enforceLimits(ctx context.Context) {
	for rest := limitsPeriod; notify.Sleep(ctx, rest); {
		began := time.Now()
		pods := slices.DeleteFunc(m.evictable(), func(pod *v1.Pod) bool { return !hasStorageLimits(pod) })
		if len(pods) == 0 {
			rest = limitsPeriod
			continue
		}
		measuring, cancel := context.WithTimeout(ctx, limitsTimeout)
		// What could not be measured counts as nothing.
		measured, _ := m.options.Meter.Measure(measuring, pods, stats.Storage)
		cancel()
		rest = max(limitsPeriod, limitsIdleFactor*time.Since(began))
		var evictions sync.WaitGroup
		for _, pod := range measured {
			if cause, message := overLimit(pod); message != "" {
				evictions.Go(func() { m.evict(ctx, pod.Pod, cause, message, 0, false) })
			}
		}
		evictions.Wait()
	}
}

func sizeLimit(volume *v1.Volume) *resource.Quantity {
	if volume.EmptyDir == nil || volume.EmptyDir.SizeLimit == nil || !podspec.IsEphemeralStorage(volume) {
		return &resource.Quantity{}
	}
	return volume.EmptyDir.SizeLimit
}

func hasStorageLimits(pod *v1.Pod) bool {
	limited := func(c podspec.Container) bool { return c.Resources.Limits.StorageEphemeral().Sign() > 0 }
	return slices.ContainsFunc(podspec.Containers(pod), limited) ||
		slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool { return sizeLimit(&volume).Sign() > 0 })
}

func exceeds(used uint64, limit *resource.Quantity) bool {
	return limit.Sign() > 0 && limit.CmpInt64(int64(used)) < 0
}

// overLimit returns the kubelet's name for the limit that a pod has passed, and a message. Both may be empty.
func overLimit(pod *stats.Pod) (cause, message string) {
	for _, usage := range pod.Volumes {
		for _, volume := range pod.Spec.Volumes {
			if limit := sizeLimit(&volume); volume.Name == usage.Name && exceeds(usage.GetUsedBytes(), limit) {
				return "emptydirfs.limit", fmt.Sprintf("Usage of EmptyDir volume %q exceeds the limit %q.", volume.Name, limit)
			}
		}
	}
	limits := resourcehelper.PodLimits(pod.Pod, resourcehelper.PodResourcesOptions{})
	if limit := limits.StorageEphemeral(); exceeds(pod.LocalFiles().Plus(pod.Layers()).Bytes, limit) {
		message = fmt.Sprintf("Pod ephemeral local storage usage exceeds the total limit of containers %s.", limit)
		return "ephemeralpodfs.limit", message
	}
	for _, c := range pod.Containers {
		spec, found := podspec.Find(pod.Pod, c.Name)
		if found && exceeds(c.Layer.Plus(c.Logs).Bytes, spec.Resources.Limits.StorageEphemeral()) {
			const format = "Container %s exceeded its local ephemeral storage limit %q."
			return "ephemeralcontainerfs.limit", fmt.Sprintf(format, c.Name, spec.Resources.Limits.StorageEphemeral())
		}
	}
	return "", ""
}
