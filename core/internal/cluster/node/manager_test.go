package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/cluster/events"
	"github.com/kernlet/kernlet/core/internal/cluster/kube/kubetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fakeRuntime struct {
	runtimeapi.RuntimeServiceClient
	runtimeapi.ImageServiceClient
	frozen  atomic.Bool
	podCIDR atomic.Value
}

func (*fakeRuntime) Version(
	context.Context, *runtimeapi.VersionRequest, ...grpc.CallOption,
) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{RuntimeName: "fake", RuntimeVersion: "v1"}, nil
}

func (f *fakeRuntime) Status(
	ctx context.Context, _ *runtimeapi.StatusRequest, _ ...grpc.CallOption,
) (*runtimeapi.StatusResponse, error) {
	if f.frozen.Load() {
		<-ctx.Done()
	}
	return &runtimeapi.StatusResponse{Status: &runtimeapi.RuntimeStatus{Conditions: []*runtimeapi.RuntimeCondition{
		{Type: runtimeapi.RuntimeReady, Status: true}, {Type: runtimeapi.NetworkReady, Status: true},
	}}}, ctx.Err()
}

func (f *fakeRuntime) UpdateRuntimeConfig(
	_ context.Context, r *runtimeapi.UpdateRuntimeConfigRequest, _ ...grpc.CallOption,
) (*runtimeapi.UpdateRuntimeConfigResponse, error) {
	f.podCIDR.Store(r.GetRuntimeConfig().GetNetworkConfig().GetPodCidr())
	return nil, nil
}

func (*fakeRuntime) ListImages(
	context.Context, *runtimeapi.ListImagesRequest, ...grpc.CallOption,
) (*runtimeapi.ListImagesResponse, error) {
	return nil, nil
}

// fakeAPI holds one Node. Its watch is silent, so another writer's change shows as a conflict.
type fakeAPI struct {
	mu               sync.Mutex
	away             bool
	node             *v1.Node
	writes, renewals int
	// version is the body of /version, which is forbidden if it is empty. An old server drops the newer fields.
	version string
	asked   int
	old     bool
}

func (f *fakeAPI) with(use func()) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	use()
}

func (f *fakeAPI) serve(r kubetest.Request) (runtime.Object, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	sent := &v1.Node{}
	switch {
	case f.away:
		return nil, errors.New("away")
	case r.Path == "/version" && f.version == "":
		return nil, apierrors.NewForbidden(v1.Resource(""), "", errors.New("no"))
	case r.Path == "/version":
		f.asked++
		return &runtime.Unknown{Raw: []byte(f.version)}, nil
	case strings.Contains(r.Path, "leases"):
		f.renewals++
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "n", ResourceVersion: "1"}}, nil
	case r.Method == http.MethodGet && r.Path == "/api/v1/nodes":
		return &v1.NodeList{
			TypeMeta: metav1.TypeMeta{Kind: "NodeList", APIVersion: "v1"}, ListMeta: metav1.ListMeta{ResourceVersion: "1"},
		}, nil
	case r.Method == http.MethodGet:
		return f.node.DeepCopy(), nil
	case r.Method == http.MethodPost && r.Decode(sent) != nil,
		r.Method == http.MethodPatch && r.Patch(f.node, sent) != nil:
		return nil, apierrors.NewBadRequest("no node")
	case r.Method == http.MethodPost && f.node != nil:
		return nil, apierrors.NewAlreadyExists(v1.Resource("nodes"), "n")
	case r.Method == http.MethodPatch && sent.ResourceVersion != f.node.ResourceVersion:
		return nil, apierrors.NewConflict(v1.Resource("nodes"), "n", nil)
	}
	if f.old {
		sent.Status.DeclaredFeatures, sent.Status.NodeInfo.RunningInUserNamespace = nil, nil
	}
	version, _ := strconv.Atoi(sent.ResourceVersion)
	sent.UID, sent.ResourceVersion, f.node = "uid", strconv.Itoa(version+1), sent
	f.writes++
	return sent.DeepCopy(), nil
}

var own = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.1"}}

// start runs a manager whose address source, like the external plugin, keeps the addresses that it finds.
func start(t *testing.T, api *fakeAPI, cri *fakeRuntime) (m *Manager, stop func()) {
	t.Helper()
	log := hclog.NewNullLogger()
	m, err := New(Options{
		Identity:  Identity{Name: "n", Release: "1", DeclaredFeatures: []string{"A"}},
		Resources: Resources{MaxPods: 10}, RootDir: t.TempDir(),
		Client:   kubetest.Server(api.serve).Client(t),
		Register: true, LeaseDuration: 40 * time.Second, ReportPeriod: 5 * time.Minute,
		Runtime: cri, Images: cri, Events: events.NewSink(events.Options{Log: log}), Log: log,
		Addresses: func(_ context.Context, current []v1.NodeAddress) (Addressing, error) {
			time.Sleep(time.Second)
			if len(current) == 0 {
				current = own
			}
			return Addressing{Addresses: current, Taints: []v1.Taint{{Key: "new"}}}, nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	var before int
	api.with(func() { before = api.writes + api.renewals })
	running.Go(func() { m.Sync(ctx) })
	time.Sleep(time.Second)
	api.with(func() { expect(t, "writes and renewals before Run", "0", api.writes+api.renewals-before) })
	running.Go(func() { m.Run(ctx) })
	time.Sleep(5 * time.Second)
	return m, func() { cancel(); running.Wait() }
}

func expect(t *testing.T, what, want string, got ...any) {
	t.Helper()
	if text := strings.TrimSpace(fmt.Sprintln(got...)); text != want {
		t.Errorf("%s: got %q, want %q", what, text, want)
	}
}

func TestIdleNodeWritesRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &fakeAPI{}
		m, stop := start(t, api, &fakeRuntime{})
		defer stop()
		api.with(func() {
			expect(t, "registered", "1 new True", api.writes, api.node.Spec.Taints[0].Key,
				condition(&api.node.Status, v1.NodeReady).Status)
			api.writes, api.renewals = 0, 0
		})
		time.Sleep(time.Hour)
		api.with(func() { expect(t, "writes and renewals in an hour", "12 360", api.writes, api.renewals) })
		m.SetPressure(v1.NodeDiskPressure)
		api.with(func() {
			expect(t, "pressure, at once", "True", condition(&api.node.Status, v1.NodeDiskPressure).Status)
		})
	})
}

func TestFrozenRuntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, cri := &fakeAPI{}, &fakeRuntime{}
		_, stop := start(t, api, cri)
		defer stop()
		freeze := func(frozen bool, duration time.Duration, want string) {
			cri.frozen.Store(frozen)
			time.Sleep(duration)
			api.with(func() {
				expect(t, "writes and Ready", want, api.writes, condition(&api.node.Status, v1.NodeReady).Message)
			})
		}
		freeze(true, 10*time.Second, "1 kernlet is ready")
		freeze(false, 20*time.Second, "1 kernlet is ready")
		freeze(true, time.Minute, "2 container runtime is down: it does not answer within 5s")
		freeze(false, 7*time.Second, "3 kernlet is ready")
	})
}

func TestRestartKeepsWhatOthersWrote(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, cri := &fakeAPI{}, &fakeRuntime{}
		_, stop := start(t, api, cri)
		stop()
		since := condition(&api.node.Status, v1.NodeReady).LastTransitionTime
		api.away, api.node.Spec.PodCIDRs = true, []string{"10.1.0.0/24"}
		api.node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.9"}}
		api.node.Status.Capacity["example.com/dongle"] = resource.MustParse("4")

		m, stop := start(t, api, cri)
		defer stop()
		expect(t, "without the API server", "[10.0.0.1] 10 <nil>", m.HostIPs(),
			m.Node().Status.Allocatable.Pods(), m.NetworkError())
		api.with(func() { api.away = false })
		time.Sleep(10 * time.Second)
		api.with(func() { api.node.ResourceVersion, api.node.Status.VolumesInUse = "99", []v1.UniqueVolumeName{"disk"} })
		m.SetDevices(v1.ResourceList{"example.com/gpu": resource.MustParse("2")}, nil)
		api.with(func() {
			status := api.node.Status
			expect(t, "kept", "[10.0.0.9] 4 [disk] true", hostIPs(status.Addresses),
				status.Allocatable.Name("example.com/dongle", ""),
				status.VolumesInUse, since.Equal(new(condition(&status, v1.NodeReady).LastTransitionTime)))
			expect(t, "added", "2 0 10.1.0.0/24", status.Capacity.Name("example.com/gpu", ""),
				status.Allocatable.Name("example.com/gpu", ""), cri.podCIDR.Load())
		})
	})
}

func TestAllocatable(t *testing.T) {
	amount := resource.MustParse
	measured := v1.ResourceList{
		"cpu": amount("4"), "memory": amount("8Gi"), "hugepages-2Mi": amount("1Gi"), "ephemeral-storage": amount("10Gi"),
	}
	r := Resources{
		MaxPods: 110, PodsPerCore: 10,
		Reserved:       []v1.ResourceList{{"cpu": amount("500m")}, {"cpu": amount("1"), "memory": amount("1Gi")}},
		EvictionMargin: map[v1.ResourceName]func(int64) int64{"memory": func(all int64) int64 { return all / 4 }},
	}
	_, left, err := r.divide(measured)
	expect(t, "allocatable", "2500m 4Gi 40 0 <nil>", left.Cpu(), left.Memory(), left.Pods(), left.StorageEphemeral(), err)
	r.Reserved[0]["cpu"] = amount("4")
	_, _, err = r.divide(measured)
	expect(t, "too much", "the reservations and the hard eviction threshold for cpu exceed the machine's 4; lower them",
		err)
}

func TestHostIPs(t *testing.T) {
	address := func(kind v1.NodeAddressType, ip string) v1.NodeAddress {
		return v1.NodeAddress{Type: kind, Address: ip}
	}
	expect(t, "internal first, one per family", "[fd00::1 203.0.113.1]", hostIPs([]v1.NodeAddress{
		address(v1.NodeHostName, "10.9.9.9"), address(v1.NodeExternalIP, "203.0.113.1"),
		address(v1.NodeInternalIP, "fd00::1"), address(v1.NodeInternalIP, "fd00::2"),
	}))
}
