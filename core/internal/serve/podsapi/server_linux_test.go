package podsapi

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	grpcstatus "google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/kubelet/pkg/apis/pods/v1alpha1"

	"github.com/kernlet/kernlet/core/internal/cluster/status"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, ready func() bool) (*status.Manager, api.PodsClient) {
	t.Helper()
	pods := status.New(t.Context(), status.Options{HostIPs: func() []string { return nil }, Log: hclog.NewNullLogger()})
	endpoint := "unix://" + filepath.Join(t.TempDir(), "s")
	server, err := Listen(t.Context(),
		Options{Endpoint: endpoint, Pods: pods, Ready: ready, Metrics: prometheus.NewRegistry()})
	must(t, err)
	served := make(chan error)
	go func() { served <- server.Serve(t.Context()) }()
	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(<-served, conn.Close())) })
	return pods, api.NewPodsClient(conn)
}

func podNamed(name string) *v1.Pod {
	return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name)}}
}

func describe(t *testing.T, wire []byte) string {
	t.Helper()
	var pod v1.Pod
	must(t, pod.Unmarshal(wire))
	return fmt.Sprintf("%s/%s:%s", pod.Namespace, pod.Name, pod.Status.Phase)
}

func TestListAndGet(t *testing.T) {
	var ready atomic.Bool
	pods, client := serve(t, ready.Load)
	pods.Begin(podNamed("b"))
	pods.Begin(podNamed("a"))
	pods.Report(podNamed("b"), v1.PodStatus{Phase: v1.PodRunning}, false)
	if _, err := client.ListPods(t.Context(), nil); grpcstatus.Code(err) != codes.FailedPrecondition {
		t.Errorf("before the sources have reported: %v", err)
	}
	ready.Store(true)
	list, err := client.ListPods(t.Context(), nil)
	must(t, err)
	one, err := client.GetPod(t.Context(), &api.GetPodRequest{PodUID: "b"})
	must(t, err)
	var got []string
	for _, wire := range append(list.GetPods(), one.GetPod()) {
		got = append(got, describe(t, wire))
	}
	if fmt.Sprint(got) != "[shop/a:Pending shop/b:Running shop/b:Running]" {
		t.Errorf("got %v", got)
	}
	if _, err = client.GetPod(t.Context(), &api.GetPodRequest{PodUID: "c"}); grpcstatus.Code(err) != codes.NotFound {
		t.Errorf("an unknown pod: %v", err)
	}
}

func TestWatchSendsEachChangeOnce(t *testing.T) {
	pods, client := serve(t, func() bool { return true })
	a, b := podNamed("a"), podNamed("b")
	pods.Begin(a)
	stream, err := client.WatchPods(t.Context(), nil)
	must(t, err)
	expect := func(want string) {
		t.Helper()
		event, err := stream.Recv()
		must(t, err)
		if got := event.GetType().String() + " " + describe(t, event.GetPod()); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	expect("ADDED shop/a:Pending")
	expect("INITIAL_SYNC_COMPLETE /:")
	pods.Report(a, v1.PodStatus{Phase: v1.PodRunning}, false)
	expect("MODIFIED shop/a:Running")
	pods.Report(a, v1.PodStatus{Phase: v1.PodRunning}, false)
	pods.Forget(podNamed("absent"))
	pods.Begin(b)
	expect("ADDED shop/b:Pending")
	pods.Forget(a)
	expect("DELETED shop/a:")
}

func TestAWatchThatNobodyReadsIsEnded(t *testing.T) {
	pods, _ := serve(t, nil)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	watch := pods.Watch(ctx)
	for i := range 10_002 {
		pods.Forget(podNamed(fmt.Sprint(i)))
	}
	if _, err := watch.Next(ctx); !errors.Is(err, status.ErrFellBehind) {
		t.Errorf("got %v", err)
	}
}
