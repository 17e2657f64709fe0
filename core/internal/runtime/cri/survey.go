package cri

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

// LivePod is a pod with a ready sandbox, or a static pod with any, as its labels and annotations describe it.
type LivePod struct {
	worker.FoundPod
	// FromKubelet says who made the sandbox.
	FromKubelet bool
	// FixedUID says that kernlet took the UID from a static pod's manifest.
	FixedUID bool
	// Running has each running container's ID, name and hash and, unless it is FromKubelet, its resources.
	Running []worker.Container
	// Stopped has the ID and name of each of its other containers, in any of its sandboxes.
	Stopped []worker.Container
}

// IsRunning says whether the pod's container of that name runs.
func (p LivePod) IsRunning(name string) bool {
	return slices.ContainsFunc(p.Running, func(c worker.Container) bool { return c.Name == name })
}

// Survey lists the live pods, the newest first, for an agent that takes them over or hands them back.
func (c *Client) Survey(ctx context.Context) ([]LivePod, error) {
	sandboxes, err := c.Runtime.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	if err != nil {
		return nil, fmt.Errorf("listing sandboxes: %s", Message(err))
	}
	containers, err := c.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	if err != nil {
		return nil, fmt.Errorf("listing containers: %s", Message(err))
	}
	running, stopped := map[string][]worker.Container{}, map[types.UID][]worker.Container{}
	for _, listed := range containers.GetContainers() {
		if listed.GetState() != runtimeapi.ContainerState_CONTAINER_RUNNING {
			uid := types.UID(listed.GetLabels()[LabelPodUID])
			stopped[uid] = append(stopped[uid], worker.Container{ID: listed.GetId(), Name: listed.GetMetadata().GetName()})
			continue
		}
		recorded := listed.GetAnnotations()
		var resources v1.ResourceRequirements
		_ = json.Unmarshal([]byte(recorded[AnnotationResources]), &resources) // as in Observe
		running[listed.GetPodSandboxId()] = append(running[listed.GetPodSandboxId()], worker.Container{
			ID: listed.GetId(), Name: listed.GetMetadata().GetName(), Hash: recorded[AnnotationHash],
			Resources: resources, FromKubelet: recorded[AnnotationFormat] == "",
		})
	}
	var pods []LivePod
	named := map[types.NamespacedName]bool{}
	for _, listed := range slices.SortedFunc(slices.Values(sandboxes.GetItems()), newestFirst) {
		recorded := listed.GetAnnotations()
		pod := foundPod(listed.GetLabels(), recorded)
		name := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
		// A static pod that has finished would run again under another UID.
		counts := listed.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY || pod.Source != podspec.API && !named[name]
		if named[name] = true; counts && podspec.IsSafeUID(pod.UID) {
			pods = append(pods, LivePod{
				FoundPod: pod, Running: running[listed.GetId()], Stopped: stopped[pod.UID],
				FromKubelet: recorded[AnnotationFormat] == "", FixedUID: recorded[podspec.DigestAnnotation] != "",
			})
		}
	}
	return pods, nil
}

func newestFirst(a, b *runtimeapi.PodSandbox) int {
	return cmp.Compare(b.GetCreatedAt(), a.GetCreatedAt())
}
