package cri

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/worker"
)

type hints struct{ given []string }

func (h *hints) Found(r worker.FoundPod) { h.given = append(h.given, "found "+string(r.UID)) }
func (h *hints) Wake(uid types.UID)      { h.given = append(h.given, "wake "+string(uid)) }

func (h *hints) SandboxStarted(r worker.FoundPod, id string) {
	h.given = append(h.given, "found "+string(r.UID)+" with "+id)
}

func (h *hints) Progressed(uid types.UID, id string) {
	h.given = append(h.given, "progressed "+string(uid)+" with "+id)
}

func (h *hints) take() string {
	defer func() { h.given = nil }()
	return strings.Join(h.given, ", ")
}

type listing struct {
	runtimeapi.RuntimeServiceClient
	sandboxes  []*runtimeapi.PodSandbox
	containers []*runtimeapi.Container
}

func (l *listing) ListPodSandbox(
	context.Context, *runtimeapi.ListPodSandboxRequest, ...grpc.CallOption,
) (*runtimeapi.ListPodSandboxResponse, error) {
	return &runtimeapi.ListPodSandboxResponse{Items: l.sandboxes}, nil
}

func (l *listing) ListContainers(
	context.Context, *runtimeapi.ListContainersRequest, ...grpc.CallOption,
) (*runtimeapi.ListContainersResponse, error) {
	return &runtimeapi.ListContainersResponse{Containers: l.containers}, nil
}

func of(uid string) map[string]string { return map[string]string{LabelPodUID: uid} }

func TestAListHintsOnlyAtWhatHasChanged(t *testing.T) {
	pods, runtime := &hints{}, &listing{
		sandboxes:  []*runtimeapi.PodSandbox{{Id: "1", Labels: of("a")}, {Id: "2", Labels: of("b")}, {Id: "someone else's"}},
		containers: []*runtimeapi.Container{{Id: "3", Labels: of("b")}},
	}
	w := NewWatcher(&Client{Runtime: runtime}, pods, hclog.NewNullLogger())
	expect := func(want string) {
		t.Helper()
		err := w.List(t.Context())
		if got := pods.take(); err != nil || got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
	expect("found a, found b")
	expect("")
	runtime.containers[0].State = runtimeapi.ContainerState_CONTAINER_EXITED
	expect("found b")
	runtime.sandboxes = runtime.sandboxes[1:]
	expect("wake a")
}

func TestEventsBecomeHints(t *testing.T) {
	const started = runtimeapi.ContainerEventType_CONTAINER_STARTED_EVENT
	const stopped = runtimeapi.ContainerEventType_CONTAINER_STOPPED_EVENT
	own := &runtimeapi.PodSandboxStatus{Id: "box", Labels: of("a")}
	for _, tc := range []struct {
		id      string
		kind    runtimeapi.ContainerEventType
		sandbox *runtimeapi.PodSandboxStatus
		want    string
		relists int
	}{
		{"box", started, own, "found a with box", 0},
		{"box", runtimeapi.ContainerEventType_CONTAINER_CREATED_EVENT, own, "found a with box", 0},
		{"c", started, own, "progressed a with c", 0},
		{"c", stopped, own, "wake a", 0},
		{"c", stopped, &runtimeapi.PodSandboxStatus{Id: "someone else's"}, "", 0},
		{"c", stopped, nil, "", 1},
	} {
		pods := &hints{}
		w := NewWatcher(nil, pods, hclog.NewNullLogger())
		w.hint(&runtimeapi.ContainerEventResponse{
			ContainerId: tc.id, ContainerEventType: tc.kind, PodSandboxStatus: tc.sandbox,
		})
		if got := pods.take(); got != tc.want || len(w.relist.C()) != tc.relists {
			t.Errorf("%s of %s in %v: got %q and %d lists", tc.kind, tc.id, tc.sandbox, got, len(w.relist.C()))
		}
	}
}

// streamless takes a while over each list, and refuses the event stream.
type streamless struct {
	listing
	delay                time.Duration
	lists, subscriptions int
}

func (s *streamless) ListContainers(
	context.Context, *runtimeapi.ListContainersRequest, ...grpc.CallOption,
) (*runtimeapi.ListContainersResponse, error) {
	s.lists++
	time.Sleep(s.delay)
	return &runtimeapi.ListContainersResponse{}, nil
}

func (s *streamless) GetContainerEvents(
	context.Context, *runtimeapi.GetEventsRequest, ...grpc.CallOption,
) (grpc.ServerStreamingClient[runtimeapi.ContainerEventResponse], error) {
	s.subscriptions++
	return nil, status.Error(codes.Unimplemented, "")
}

func TestPolling(t *testing.T) {
	for _, tc := range []struct {
		name, version string
		delay         time.Duration
		lists         int
		subscribes    bool
	}{
		{"containerd", "v1.7.27", 0, 60, false},
		{"containerd", "1.6.20~ds1", 9 * time.Second, 6, false},
		{"containerd", "v2.0.0", 0, 60, true},
		{"cri-o", "1.34.0", 9 * time.Second, 6, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			runtime, pods := &streamless{delay: tc.delay}, &hints{}
			runtime.sandboxes = []*runtimeapi.PodSandbox{{Id: "1", Labels: of("a")}}
			client := &Client{Runtime: runtime}
			client.facts.Store(&Facts{Name: tc.name, Version: tc.version})
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute-time.Millisecond)
			defer cancel()
			NewWatcher(client, pods, hclog.NewNullLogger()).Run(ctx)
			if got := pods.take(); runtime.lists != tc.lists || (runtime.subscriptions > 0) != tc.subscribes ||
				got != "found a" {
				t.Errorf("%v: %d lists, %d subscriptions, and the hints %q", tc, runtime.lists, runtime.subscriptions, got)
			}
		})
	}
}
