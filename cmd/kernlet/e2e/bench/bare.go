package main

import (
	"context"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// bareFloor is the confined floor with the calls to the API server that every agent needs. It shows how close to the
// confined floor an agent can come.
const bareFloor = "bare"

// runBarePod waits for the pod to arrive, asks for its token while it starts, and writes one status. It returns the
// sandbox.
func (t turn) runBarePod(name string) string {
	const ready = `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
	ctx, pod := context.Background(), newPod(name, idleShell)
	pod.Spec.NodeName = "no-agent"
	pod = t.api.run(pod, func(pod *v1.Pod) bool { return pod != nil })

	var token sync.WaitGroup
	token.Go(func() {
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: name, UID: pod.UID},
		}}
		accounts := t.api.ServiceAccounts(pod.Namespace)
		must(accounts.CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{}))
	})
	sandbox := t.runtimes.runFloorPod(name, confinedFloor)
	token.Wait()

	pods := t.api.Pods(pod.Namespace)
	must(pods.Patch(ctx, name, types.StrategicMergePatchType, []byte(ready), metav1.PatchOptions{}, "status"))
	t.api.pods.await(name, isReady)
	return sandbox
}

func (t turn) removeBarePod(name, sandbox string) {
	check(t.api.Pods(metav1.NamespaceDefault).Delete(context.Background(), name, *metav1.NewDeleteOptions(0)))
	t.api.pods.await(name, func(pod *v1.Pod) bool { return pod == nil })
	t.runtimes.removeFloorPod(sandbox)
}
