package hooks

import (
	"context"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/pod/userns"
	"github.com/kernlet/kernlet/core/internal/runtime/criconfig"
	"github.com/kernlet/kernlet/core/internal/sys/cgroup"
	"github.com/kernlet/kernlet/core/podspec"
)

// Cgroup is the pod's cgroup.
func Cgroup(tree *cgroup.Tree) Hook { return cgroupHook{tree} }

type cgroupHook struct{ tree *cgroup.Tree }

func (cgroupHook) Plan(*v1.Pod) Plan { return Plan{Acquire: WithSandbox, Release: AtTearDown} }

func (h cgroupHook) Acquire(_ context.Context, pod *v1.Pod, _ func(string)) error {
	return h.tree.Fit(pod)
}

func (h cgroupHook) Release(_ context.Context, pod *v1.Pod) error { return h.tree.Remove(pod.UID) }

func (h cgroupHook) ConfigureSandbox(pod *v1.Pod, sandbox *criconfig.Sandbox) error {
	sandbox.CgroupParent = h.tree.PodPath(pod)
	return nil
}

// UserNamespace is the range of user IDs of a pod with hostUsers set to false.
func UserNamespace(ids *userns.Allocator) Hook { return usernsHook{ids} }

type usernsHook struct{ ids *userns.Allocator }

// Plan keeps the range for as long as the pod has files that it owns.
func (usernsHook) Plan(*v1.Pod) Plan { return Plan{Acquire: WithSandbox, Release: AfterRemoval} }

func (h usernsHook) Acquire(_ context.Context, pod *v1.Pod, _ func(string)) error {
	_, err := h.mapping(pod)
	return err
}

func (h usernsHook) Release(_ context.Context, pod *v1.Pod) error {
	h.ids.Release(pod.UID)
	return nil
}

func (h usernsHook) ConfigureSandbox(pod *v1.Pod, sandbox *criconfig.Sandbox) (err error) {
	sandbox.Users, err = h.mapping(pod)
	return err
}

func (h usernsHook) ConfigureContainer(_ context.Context, pod *v1.Pod, c *Container, _ func(string)) (err error) {
	c.Users, err = h.mapping(pod)
	return err
}

// mapping is nil for a pod without a user namespace.
func (h usernsHook) mapping(pod *v1.Pod) (*runtimeapi.IDMapping, error) {
	if !podspec.HasUserNamespace(pod) {
		return nil, nil
	}
	ids, err := h.ids.For(pod.UID)
	return &runtimeapi.IDMapping{HostId: ids.First, Length: ids.Count}, err
}
