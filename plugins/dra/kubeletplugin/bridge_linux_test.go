package kubeletplugin

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1"
	kubeletdra "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	drav1 "github.com/kernlet/kernlet/proto/kernlet/dra/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// upstream is a driver that names every device after itself.
type upstream struct {
	kubeletdra.UnimplementedDRAPluginServer
	name string
}

func (u upstream) NodePrepareResources(
	_ context.Context, request *kubeletdra.NodePrepareResourcesRequest,
) (*kubeletdra.NodePrepareResourcesResponse, error) {
	results := map[string]*kubeletdra.NodePrepareResourceResponse{
		"good": {Devices: []*kubeletdra.Device{{DeviceName: u.name}}}, "bad": {Error: "no power"},
	}
	reply := &kubeletdra.NodePrepareResourcesResponse{}
	if uid := request.GetClaims()[0].GetUid(); results[uid] != nil {
		reply.Claims = map[string]*kubeletdra.NodePrepareResourceResponse{uid: results[uid]}
	}
	return reply, nil
}

// accepting signals each connection.
type accepting struct {
	net.Listener
	accepted chan struct{}
}

func (a accepting) Accept() (net.Conn, error) {
	conn, err := a.Listener.Accept()
	select {
	case a.accepted <- struct{}{}:
	default:
	}
	return conn, err
}

// serve starts a driver whose socket has an age, and registers it.
func serve(
	t *testing.T, b *bridge, name string, age time.Duration, options ...grpc.ServerOption,
) (*grpc.Server, <-chan struct{}) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	_ = os.Chtimes(path, time.Time{}, time.Now().Add(-age))
	server, accepted := grpc.NewServer(options...), make(chan struct{}, 2)
	kubeletdra.RegisterDRAPluginServer(server, upstream{name: name})
	go func() { _ = server.Serve(accepting{listener, accepted}) }()
	t.Cleanup(server.Stop)
	if err := b.register(t.Context(),
		&registerapi.PluginInfo{Name: "gpu", Endpoint: path, SupportedVersions: []string{"v1.DRAPlugin"}}); err != nil {
		t.Fatal(err)
	}
	return server, accepted
}

func (b *bridge) awaitConnected(count int) {
	for {
		changed, connected := b.Changed(), 0
		b.mu.Lock()
		for _, e := range b.endpoints {
			if e.connected.Load() {
				connected++
			}
		}
		b.mu.Unlock()
		if connected == count {
			return
		}
		<-changed
	}
}

func (b *bridge) expect(t *testing.T, uid, want string) {
	t.Helper()
	reply, err := b.Prepare(t.Context(), &drav1.PrepareRequest{Claim: &drav1.Claim{Driver: "gpu", Uid: uid}})
	if (err != nil && err.Error() != want) || (err == nil && reply.GetDevices()[0].GetDevice() != want) {
		t.Errorf("claim %s: got {%v}, %v; want %q", uid, reply, err, want)
	}
}

func TestTheNewestConnectedProcessIsCalled(t *testing.T) {
	b := &bridge{log: hclog.NewNullLogger()}
	newer, _ := serve(t, b, "newer", 0)
	older, _ := serve(t, b, "older", time.Hour) // found second, as a restarted bridge may
	b.awaitConnected(2)
	b.expect(t, "good", "newer")
	b.expect(t, "bad", "no power")
	b.expect(t, "forgotten", "the driver's answer leaves the claim out")
	newer.Stop()
	b.awaitConnected(1)
	b.expect(t, "good", "older")
	older.Stop()
	b.awaitConnected(0)
	b.expect(t, "good", "driver gpu is not connected")
}

func TestAConnectionDroppedForIdlenessIsNoAbsence(t *testing.T) {
	b := &bridge{log: hclog.NewNullLogger()}
	_, accepted := serve(t, b, "idle", 0,
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: 200 * time.Millisecond}))
	b.awaitConnected(1)
	<-accepted
	<-accepted
	b.expect(t, "good", "idle")
}

func TestAnUnknownVersionIsRefused(t *testing.T) {
	if _, err := dial(&registerapi.PluginInfo{Name: "gpu", SupportedVersions: []string{"v1alpha4"}}, nil); err == nil {
		t.Error("it was accepted")
	}
}

func healthOf(device, message string, timeoutSeconds int64) *healthapi.DeviceHealth {
	return &healthapi.DeviceHealth{
		Device: &healthapi.DeviceIdentifier{DeviceName: device}, Message: message, HealthCheckTimeoutSeconds: timeoutSeconds,
	}
}

func TestAPartialHealthReportKeepsTheOtherDevices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := healthTable{changed: func() {}}
		defer table.forget()
		table.merge([]*healthapi.DeviceHealth{healthOf("b", "hot", 0), healthOf("a", "hot", 0)})
		table.merge([]*healthapi.DeviceHealth{healthOf("b", "fine", 0)})
		var got []string
		for _, health := range table.current() {
			got = append(got, health.GetDevice()+" is "+health.GetMessage())
		}
		if !slices.Equal(got, []string{"a is hot", "b is fine"}) {
			t.Errorf("got %q", got)
		}
	})
}

func TestHealthGoesStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := healthTable{changed: func() {}}
		table.merge([]*healthapi.DeviceHealth{healthOf("a", "", 60), healthOf("b", "", 0), healthOf("c", "", -1)})
		for _, want := range []int{3, 1, 0} {
			time.Sleep(25 * time.Second)
			if got := len(table.current()); got != want {
				t.Errorf("got %d entries, want %d", got, want)
			}
		}
	})
}
