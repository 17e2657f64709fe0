package criconfig

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kernlet/kernlet/core/internal/sys/cgroup"
	"github.com/kernlet/kernlet/core/podspec"
)

func TestSwapAndProtection(t *testing.T) {
	b := Builder{MemoryBytes: 1000, SwapBytes: 500, ProtectMemory: true}.
		OnThisMachine(cgroup.Kernel{Unified: true, LimitsSwap: true}, false)
	for _, tc := range []struct {
		class          v1.PodQOSClass
		priority       int32
		request, limit string
		swapMinLow     string
	}{
		{v1.PodQOSBurstable, 0, "100", "0", "50 0 100"},
		{v1.PodQOSBurstable, 0, "100", "200", "50 0 100"},
		{v1.PodQOSBurstable, 0, "100", "100", "0 0 100"},
		{v1.PodQOSBurstable, 2_000_000_000, "100", "0", "0 0 100"},
		{v1.PodQOSGuaranteed, 0, "100", "100", "0 100 0"},
		{v1.PodQOSBestEffort, 0, "0", "0", "0 0 0"},
	} {
		pod := &v1.Pod{Status: v1.PodStatus{QOSClass: tc.class}, Spec: v1.PodSpec{
			Priority: &tc.priority, Containers: []v1.Container{{Resources: v1.ResourceRequirements{
				Requests: v1.ResourceList{v1.ResourceMemory: resource.MustParse(tc.request)},
				Limits:   v1.ResourceList{v1.ResourceMemory: resource.MustParse(tc.limit)},
			}}},
		}}
		files := b.resources(pod, podspec.Containers(pod)[0]).GetUnified()
		got := fmt.Sprint(files["memory.swap.max"], " ", files["memory.min"], " ", files["memory.low"])
		if got != tc.swapMinLow {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestMemoryThrottling(t *testing.T) {
	memory := func(amount string) v1.ResourceList {
		return v1.ResourceList{v1.ResourceMemory: resource.MustParse(amount)}
	}
	for _, tc := range []struct {
		factor                   cgroup.Throttling
		request, limit, podLimit string
		created, resized         string
	}{
		{0.5, "64Mi", "128Mi", "0", "100663296", "100663296"},
		{0.5, "0", "0", "0", "536870912", "536870912"},
		{0.5, "512Mi", "0", "0", "805306368", "805306368"},
		{1, "0", "128Mi", "256Mi", "134217728", "134217728"},
		{0.5, "64Mi", "64Mi", "0", "", "max"},
		{0.5, "64Mi", "0", "256Mi", "", "max"},
		{0.5, "2Gi", "0", "0", "", "max"},
		{0, "64Mi", "128Mi", "0", "", "max"},
	} {
		b := Builder{Throttling: tc.factor, AllocatableBytes: 1 << 30}.OnThisMachine(cgroup.Kernel{Unified: true}, false)
		pod := &v1.Pod{Spec: v1.PodSpec{
			Resources: &v1.ResourceRequirements{Limits: memory(tc.podLimit)},
			Containers: []v1.Container{
				{Resources: v1.ResourceRequirements{Requests: memory(tc.request), Limits: memory(tc.limit)}},
			},
		}}
		c := podspec.Containers(pod)[0]
		resized := b.Update(pod, c, "id").GetLinux().GetUnified()[cgroup.MemoryHigh]
		if created := b.resources(pod, c).GetUnified()[cgroup.MemoryHigh]; created != tc.created || resized != tc.resized {
			t.Errorf("%+v: got %q and %q", tc, created, resized)
		}
	}
}
