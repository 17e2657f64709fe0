package cgroup

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestAPodIsThrottledAtTheLargerSizeDuringAResize(t *testing.T) {
	options := Options{Throttling: 0.5, Kernel: Kernel{Unified: true}}
	sized := func(limit string) limits {
		return options.podLimits(&v1.Pod{
			Status: v1.PodStatus{QOSClass: v1.PodQOSBurstable},
			Spec: v1.PodSpec{Containers: []v1.Container{{}}, Resources: &v1.ResourceRequirements{
				Requests: v1.ResourceList{v1.ResourceMemory: resource.MustParse("32Mi")},
				Limits:   v1.ResourceList{v1.ResourceMemory: resource.MustParse(limit)},
			}},
		})
	}
	for _, tc := range []struct{ from, to, during, after string }{
		{"64Mi", "96Mi", "67108864", "67108864"},
		{"96Mi", "64Mi", "67108864", "50331648"},
		{"32Mi", "64Mi", "max", "50331648"},
		{"64Mi", "32Mi", "max", "max"},
	} {
		next := sized(tc.to)
		if during := next.wider(sized(tc.from)); during.unified[MemoryHigh] != tc.during ||
			next.unified[MemoryHigh] != tc.after {
			t.Errorf("%+v: got %v and then %v", tc, during.unified, next.unified)
		}
	}
}
