package hooks

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/worker"
)

// DeviceManager hands out the devices of device plugins.
type DeviceManager interface {
	Admit(ctx context.Context, pod *v1.Pod) error
	Apply(ctx context.Context, pod *v1.Pod, c *v1.Container, config *runtimeapi.ContainerConfig) error
	Release(uid types.UID) error
	HealthReporter
}

// Devices is what the pod asks of device plugins.
func Devices(manager DeviceManager) Hook { return devicesHook{manager} }

type devicesHook struct{ DeviceManager }

func (devicesHook) Plan(*v1.Pod) Plan { return Plan{Acquire: AtAdmission, Release: AfterStop} }

func (h devicesHook) Acquire(ctx context.Context, pod *v1.Pod, _ func(string)) error {
	return h.Admit(ctx, pod)
}

func (h devicesHook) Release(_ context.Context, pod *v1.Pod) error {
	return h.DeviceManager.Release(pod.UID)
}

func (h devicesHook) ConfigureContainer(ctx context.Context, pod *v1.Pod, c *Container, waiting func(string)) error {
	c.Edits = append(c.Edits, func(config *runtimeapi.ContainerConfig) error {
		waiting("a device plugin has not answered")
		return h.Apply(ctx, pod, c.Container.Container, config)
	})
	return nil
}

// ClaimManager has DRA drivers prepare resource claims.
type ClaimManager interface {
	Prepare(ctx context.Context, pod *v1.Pod) error
	CDIDevices(pod *v1.Pod, c *v1.Container) []string
	Unprepare(ctx context.Context, uid types.UID) error
	HealthReporter
}

// Claims is the pod's resource claims.
func Claims(manager ClaimManager) Hook { return claimsHook{manager} }

type claimsHook struct{ ClaimManager }

func (claimsHook) Plan(pod *v1.Pod) Plan {
	plan := Plan{
		Verb: worker.PrepareClaims, Release: AfterStop,
		EventReason: "FailedPrepareDynamicResources", EventPrefix: "Failed to prepare dynamic resources",
	}
	if len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil {
		plan.Acquire = BeforeSandbox
	}
	return plan
}

func (h claimsHook) Acquire(ctx context.Context, pod *v1.Pod, _ func(string)) error {
	return h.Prepare(ctx, pod)
}

func (h claimsHook) Release(ctx context.Context, pod *v1.Pod) error { return h.Unprepare(ctx, pod.UID) }

func (h claimsHook) ConfigureContainer(_ context.Context, pod *v1.Pod, c *Container, _ func(string)) error {
	c.CDI = append(c.CDI, h.CDIDevices(pod, c.Container.Container)...)
	return nil
}

// VolumeManager has plugins populate volumes, image volumes aside.
type VolumeManager interface {
	SetUp(ctx context.Context, pod *v1.Pod, waiting func(why string)) error
	Mounts(
		ctx context.Context, pod *v1.Pod, c *v1.Container, env map[string]string,
	) ([]*runtimeapi.Mount, []*runtimeapi.Device, error)
	// Groups are those that the pod's persistent volumes ask their users to be in.
	Groups(uid types.UID) []int64
	TearDown(ctx context.Context, pod *v1.Pod) error
}

// Volumes is the pod's volumes.
func Volumes(manager VolumeManager) Hook { return volumesHook{manager} }

type volumesHook struct{ VolumeManager }

func (volumesHook) Plan(pod *v1.Pod) Plan {
	plan := Plan{Verb: worker.SetUpVolumes, Repeat: true, Release: AtTearDown}
	persistent := func(v v1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }
	if slices.ContainsFunc(pod.Spec.Volumes, persistent) {
		// These may take so long that the sandbox should not hold an address meanwhile.
		plan.Acquire = BeforeSandbox
	} else if len(pod.Spec.Volumes) > 0 {
		plan.Acquire = BesideSandbox
	}
	return plan
}

func (h volumesHook) Acquire(ctx context.Context, pod *v1.Pod, waiting func(string)) error {
	return h.SetUp(ctx, pod, waiting)
}

func (h volumesHook) Release(ctx context.Context, pod *v1.Pod) error { return h.TearDown(ctx, pod) }

func (h volumesHook) ConfigureContainer(ctx context.Context, pod *v1.Pod, c *Container, _ func(string)) error {
	mounts, devices, err := h.Mounts(ctx, pod, c.Container.Container, c.Env)
	if err != nil {
		return StaleError{err}
	}
	c.Mounts, c.Devices = append(c.Mounts, mounts...), append(c.Devices, devices...)
	c.Groups = append(c.Groups, h.Groups(pod.UID)...)
	return nil
}
