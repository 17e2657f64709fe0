package handover

// A kubelet that starts admits the running pods again, often before their device plugins are back. It then rejects
// a pod unless it finds each container that has devices running.

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/runtime/cri"
)

type deviceHolders = map[types.UID]sets.Set[string]

// removeEarlierRuns is for the kubelet 1.34, which looks at any one of a container's runs.
func removeEarlierRuns(
	ctx context.Context, runtime runtimeapi.RuntimeServiceClient, pods []cri.LivePod, holders deviceHolders,
) error {
	for _, pod := range pods {
		for _, run := range pod.Stopped {
			if !holders[pod.UID].Has(run.Name) || !pod.IsRunning(run.Name) {
				continue
			}
			_, err := runtime.RemoveContainer(ctx, &runtimeapi.RemoveContainerRequest{ContainerId: run.ID})
			if err != nil && !cri.IsNotFound(err) {
				return fmt.Errorf("removing an earlier run of container %s in %s/%s: %s",
					run.Name, pod.Namespace, pod.Name, cri.Message(err))
			}
		}
	}
	return nil
}

// idleHolders names the containers that have devices and do not run, such as init containers.
func idleHolders(pod cri.LivePod, holders deviceHolders) (names []string) {
	for _, name := range sets.List(holders[pod.UID]) {
		if !pod.IsRunning(name) {
			names = append(names, name)
		}
	}
	return names
}
