package runner

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/pod/poddir"
	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/internal/sys/cgroup"
	"github.com/kernlet/kernlet/core/worker"
)

// onePod is a runtime with at most one sandbox and one container, which notes its calls.
type onePod struct {
	runtimeapi.RuntimeServiceClient
	sandbox   *runtimeapi.PodSandboxStatus
	container *runtimeapi.ContainerStatus
	calls     []string
}

func (p *onePod) ListPodSandbox(
	context.Context, *runtimeapi.ListPodSandboxRequest, ...grpc.CallOption,
) (*runtimeapi.ListPodSandboxResponse, error) {
	p.calls = append(p.calls, "sandboxes")
	reply := &runtimeapi.ListPodSandboxResponse{}
	if s := p.sandbox; s != nil {
		reply.Items = append(reply.Items,
			&runtimeapi.PodSandbox{Id: s.GetId(), Metadata: s.GetMetadata(), State: s.GetState(), CreatedAt: s.GetCreatedAt()})
	}
	return reply, nil
}

func (p *onePod) ListContainers(
	context.Context, *runtimeapi.ListContainersRequest, ...grpc.CallOption,
) (*runtimeapi.ListContainersResponse, error) {
	p.calls = append(p.calls, "containers")
	reply := &runtimeapi.ListContainersResponse{}
	if c := p.container; c != nil {
		reply.Containers = []*runtimeapi.Container{{
			Id: c.GetId(), PodSandboxId: "box", State: c.GetState(), Metadata: c.GetMetadata(), Annotations: c.GetAnnotations(),
		}}
	}
	return reply, nil
}

func (p *onePod) PodSandboxStatus(
	context.Context, *runtimeapi.PodSandboxStatusRequest, ...grpc.CallOption,
) (*runtimeapi.PodSandboxStatusResponse, error) {
	if p.calls = append(p.calls, "sandbox"); p.sandbox == nil {
		return nil, status.Error(codes.NotFound, "")
	}
	return &runtimeapi.PodSandboxStatusResponse{Status: p.sandbox}, nil
}

func (p *onePod) ContainerStatus(
	_ context.Context, q *runtimeapi.ContainerStatusRequest, _ ...grpc.CallOption,
) (*runtimeapi.ContainerStatusResponse, error) {
	if p.calls = append(p.calls, "container"); p.container == nil {
		return nil, status.Error(codes.NotFound, "")
	}
	reply := &runtimeapi.ContainerStatusResponse{Status: p.container}
	if q.GetVerbose() {
		reply.Info = map[string]string{"info": `{"pid": 12}`}
	}
	return reply, nil
}

func TestABriefReadingShowsWhatAWholeOneWould(t *testing.T) {
	const running, exited = runtimeapi.ContainerState_CONTAINER_RUNNING, runtimeapi.ContainerState_CONTAINER_EXITED
	sandbox := func(state runtimeapi.PodSandboxState) *runtimeapi.PodSandboxStatus {
		return &runtimeapi.PodSandboxStatus{
			Id: "box", Metadata: &runtimeapi.PodSandboxMetadata{Attempt: 2}, State: state, CreatedAt: 5,
			Network: &runtimeapi.PodSandboxNetworkStatus{Ip: "192.0.2.2"},
		}
	}
	container := func(state runtimeapi.ContainerState) *runtimeapi.ContainerStatus {
		return &runtimeapi.ContainerStatus{
			Id: "c", Metadata: &runtimeapi.ContainerMetadata{Name: "app", Attempt: 3}, State: state, StartedAt: 7,
			Annotations: map[string]string{cri.AnnotationHash: "hash"},
		}
	}
	ready, dead := sandbox(runtimeapi.PodSandboxState_SANDBOX_READY), sandbox(runtimeapi.PodSandboxState_SANDBOX_NOTREADY)
	ofSandbox := worker.Launched{SandboxID: "box"}
	ofContainer := worker.Launched{SandboxID: "box", ContainerID: "c", NeedsPID: true}
	namelessSandbox, nameless, unannotated := sandbox(ready.GetState()), container(running), container(running)
	namelessSandbox.Metadata, nameless.Metadata, unannotated.Annotations = nil, nil, nil
	const whole = " containers sandboxes"
	for name, tc := range map[string]struct {
		runtime onePod
		only    worker.Launched
		calls   string
	}{
		"a sandbox is up":       {onePod{sandbox: ready}, ofSandbox, "sandbox"},
		"it has died":           {onePod{sandbox: dead}, ofSandbox, "sandbox" + whole},
		"it has no metadata":    {onePod{sandbox: namelessSandbox}, ofSandbox, "sandbox" + whole + " sandbox"},
		"it is gone":            {onePod{}, ofSandbox, "sandbox" + whole},
		"a container is up":     {onePod{sandbox: ready, container: container(running)}, ofContainer, "container"},
		"the container is gone": {onePod{sandbox: ready}, ofContainer, "container" + whole},
		"it has exited": {
			onePod{sandbox: ready, container: container(exited)}, ofContainer, "container" + whole + " container",
		},
		"its status has no metadata": {
			onePod{sandbox: ready, container: nameless}, ofContainer, "container" + whole + " container",
		},
		"its status has no annotations": {
			onePod{sandbox: ready, container: unannotated}, ofContainer, "container" + whole + " container",
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, pod := &cri.Client{Runtime: &tc.runtime}, &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "a"}}
			want, _ := client.Observe(t.Context(), pod.UID, worker.Observed{},
				func(*runtimeapi.ContainerStatus) string { return "" })
			var last worker.Observed
			if tc.only.ContainerID != "" {
				last.Sandboxes = want.Sandboxes
			}
			if tc.calls == "container" {
				want.Containers[0].PID = 12
			}
			tc.runtime.calls = nil
			r := runnerOf(pod, Options{Runtime: client, Dirs: poddir.Layout{Pods: t.TempDir()}, Cgroups: &cgroup.Tree{}})
			got, err := r.Observe(t.Context(), last, tc.only)
			if diff, calls := cmp.Diff(want, got), strings.Join(tc.runtime.calls, " "); err != nil || diff != "" ||
				calls != tc.calls {
				t.Errorf("got the calls %q and %v\n%s", calls, err, diff)
			}
		})
	}
}
