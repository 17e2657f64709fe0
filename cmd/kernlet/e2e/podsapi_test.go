package e2e

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	api "k8s.io/kubelet/pkg/apis/pods/v1alpha1"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

func TestPodsAPIFollowsAPod(t *testing.T) {
	n := harness.Shared(t)
	conn, err := grpc.NewClient("unix:///var/lib/kubelet/pods-api/pods-api.sock",
		grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Scale(2*time.Minute))
	defer cancel()
	n.Sh(`k run p --image="$IMAGE" --restart=Never -- sh -c 'until test -e /tmp/end; do sleep 1; done'; ready p`)
	client := api.NewPodsClient(conn)
	stream, err := client.WatchPods(ctx, &api.WatchPodsRequest{})
	if err != nil {
		t.Fatal(err)
	}
	await := func(kind api.EventType, phase v1.PodPhase) string {
		t.Helper()
		for {
			event, err := stream.Recv()
			var pod v1.Pod
			if err != nil || pod.Unmarshal(event.GetPod()) != nil {
				t.Fatalf("no %v event with the phase %q: %v", kind, phase, err)
			}
			if pod.Namespace == n.NS && event.GetType() == kind && pod.Status.Phase == phase {
				return string(pod.UID)
			}
		}
	}
	request := &api.GetPodRequest{PodUID: await(api.EventType_ADDED, v1.PodRunning)}
	if _, err := client.GetPod(ctx, request); err != nil {
		t.Error(err)
	}
	n.Sh(`k exec p -- touch /tmp/end || true # it may end with its container`)
	await(api.EventType_MODIFIED, v1.PodSucceeded)
	n.Sh(`k delete pod p`)
	await(api.EventType_DELETED, "")
	if _, err := client.GetPod(ctx, request); status.Code(err) != codes.NotFound {
		t.Errorf("a deleted pod: %v", err)
	}
}
