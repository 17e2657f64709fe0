package hooks

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/runtime/cpusets"
)

// PlacementManager has a plugin give containers their CPUs and memory nodes.
type PlacementManager interface {
	Admit(ctx context.Context, pod *v1.Pod) error
	Release(uid types.UID) error
	Adopter
	ResizeChecker
}

// Placement is the pod's CPUs and memory nodes. It comes before Devices, since it may choose those too.
func Placement(manager PlacementManager, keeper *cpusets.Keeper) Hook {
	return placementHook{manager, keeper}
}

type placementHook struct {
	PlacementManager
	keeper *cpusets.Keeper
}

func (placementHook) Plan(*v1.Pod) Plan { return Plan{Acquire: AtAdmission, Release: AfterStop} }

func (h placementHook) Acquire(ctx context.Context, pod *v1.Pod, _ func(string)) error {
	return h.Admit(ctx, pod)
}

func (h placementHook) Release(_ context.Context, pod *v1.Pod) error {
	return h.PlacementManager.Release(pod.UID)
}

func (h placementHook) ConfigureContainer(_ context.Context, pod *v1.Pod, c *Container, _ func(string)) error {
	cpus, nodes := h.keeper.Source.CPUSet(pod.UID, c.Name)
	c.Edits = append(c.Edits, func(config *runtimeapi.ContainerConfig) error {
		if resources := config.GetLinux().GetResources(); resources != nil {
			resources.CpusetCpus, resources.CpusetMems = cpus.String(), nodes.String()
		}
		return nil
	})
	return nil
}

func (h placementHook) BeforeStart(ctx context.Context, pod *v1.Pod, name, id string) (func(), error) {
	return h.keeper.Starting(ctx, pod.UID, name, id)
}
