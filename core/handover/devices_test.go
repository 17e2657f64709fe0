package handover

import (
	"context"
	"fmt"
	"testing"

	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/util/sets"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/worker"
)

type removals struct {
	runtimeapi.RuntimeServiceClient
	ids []string
}

func (r *removals) RemoveContainer(
	_ context.Context, request *runtimeapi.RemoveContainerRequest, _ ...grpc.CallOption,
) (*runtimeapi.RemoveContainerResponse, error) {
	r.ids = append(r.ids, request.GetContainerId())
	return &runtimeapi.RemoveContainerResponse{}, nil
}

func TestOnlyEarlierRunsOfRunningDeviceHoldersAreRemoved(t *testing.T) {
	pod := cri.LivePod{
		FoundPod: worker.FoundPod{UID: "a"},
		Running:  []worker.Container{{ID: "gpu-2", Name: "gpu"}, {ID: "plain-1", Name: "plain"}},
		Stopped: []worker.Container{
			{ID: "gpu-0", Name: "gpu"}, {ID: "gpu-1", Name: "gpu"}, {ID: "plain-0", Name: "plain"}, {ID: "init-0", Name: "init"},
		},
	}
	other, runtime, holders := pod, &removals{}, deviceHolders{"a": sets.New("gpu", "init")}
	other.UID = "b"
	must(t, removeEarlierRuns(t.Context(), runtime, []cri.LivePod{pod, other}, holders))
	got := fmt.Sprint(runtime.ids, idleHolders(pod, holders), idleHolders(other, holders))
	if got != "[gpu-0 gpu-1] [init] []" {
		t.Errorf("got %s", got)
	}
}
