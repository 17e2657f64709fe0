package pluginhost

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"google.golang.org/grpc"

	dnsv1 "github.com/kernlet/kernlet/proto/kernlet/dns/v1"
	pluginv1 "github.com/kernlet/kernlet/proto/kernlet/plugin/v1"
	"github.com/kernlet/kernlet/sdk"
	"github.com/kernlet/kernlet/sdk/dns"
)

// TestMain makes the test binary the bundle. It serves the dns protocol under any kind.
func TestMain(m *testing.M) {
	if os.Getenv(pluginv1.CookieKey)+os.Getenv("KERNLET_PLUGIN_DEBUG") == "" {
		goleak.VerifyTestMain(m)
	}
	plugin := dns.Plugin("puppet", func(p puppet) (dns.Source, error) {
		if p.WakeDir != "" || p.Listen != "" || os.Args[len(os.Args)-1] == "sleepy" {
			return sleepyPuppet{p}, nil
		}
		return p, nil
	})
	plugin.Kind = strings.Replace(os.Args[1], NodeIP, DNS, 1) // for a plugin of the wrong kind
	plugin.Version = "1.2.3"
	sdk.Serve(plugin)
	syscall.Exit(0) // unlike a return, this skips the race detector's pause of a second
}

// puppet is a plugin that does what its config says.
type puppet struct {
	Say       string   `hcl:"say,optional"`
	Names     []string `hcl:"provides,optional"`
	Delay     int      `hcl:"delay_ms,optional"`
	FailStart bool     `hcl:"fail_start,optional"`
	Sick      bool     `hcl:"sick,optional"`
	WakeDir   string   `hcl:"wake_dir,optional"`
	Listen    string   `hcl:"listen,optional"`
	// Report is the type of the metric "work" that the puppet reports, beside its events.
	Report string `hcl:"report,optional"`
}

func (p puppet) Provides() []string       { return p.Names }
func (puppet) Gauges() map[string]float64 { return map[string]float64{"pods": 3, "bad name": 1} }

func (p puppet) Health(context.Context) error {
	if p.Sick {
		return errors.New("too hot")
	}
	return nil
}

func (p puppet) Start(_ context.Context, env sdk.Env) error {
	if p.Report != "" {
		p.report(env)
	}
	if p.FailStart {
		return errors.New("no hardware")
	}
	if p.Listen == "" {
		return nil
	}
	_ = os.Remove(p.Listen)
	listener, err := net.Listen("unix", p.Listen)
	if err == nil {
		go func() {
			conn, _ := listener.Accept()
			_, _ = conn.Write([]byte(p.Say))
			_ = conn.Close()
		}()
	}
	return err
}

func (p puppet) report(env sdk.Env) {
	if p.Report == "counter" {
		env.Metrics.Counter("work", "Work done by "+env.Instance+".", "gpu").Add(2, "0")
	} else {
		env.Metrics.Histogram("work", "Work of another type.", nil).Observe(1)
		env.Metrics.Histogram("wait_seconds", "Waits.", []float64{1}).Observe(0.5)
	}
	env.Events.Normal(sdk.AboutPod("elsewhere"), "Lost", "")
	env.Events.Normal(sdk.AboutClaim("a/b", "c", "d"), "Lost", "")
	env.Events.Normal(sdk.AboutPod("uid-a"), "Cool", "a\x1b[2Jb")
	env.Events.Normal(sdk.AboutPodsOf("uid-claim"), "Ready", "")
	env.Events.Normal(sdk.AboutClaim("ns", "claim", "uid-claim"), "Ready", "")
	env.Events.Warning(sdk.AboutNode(), "Hot", "90 degrees")
}

func (p puppet) HostSettings(context.Context, []netip.Addr) (dns.Settings, error) {
	time.Sleep(time.Duration(p.Delay) * time.Millisecond)
	return dns.Settings{
		Servers: []string{p.Say}, Searches: os.Environ(), Options: []string{strconv.Itoa(os.Getpid())},
	}, nil
}

type sleepyPuppet struct{ puppet }

func (p sleepyPuppet) Dormancy(sdk.Node) sdk.Dormancy {
	return sdk.Dormancy{
		SocketDirs: strings.Fields(p.WakeDir), RegistrationType: "Wanted", ListenSockets: strings.Fields(p.Listen),
	}
}

func block(kind, name string, line int, config string) Spec {
	return Spec{
		Kind: kind, Name: name, Enabled: true, Config: config,
		DefRange:    hcl.Range{Filename: "kernlet.hcl", Start: hcl.Pos{Line: line}},
		ConfigStart: hcl.Pos{Line: line + 1, Column: 1},
	}
}

func testOptions(t *testing.T) Options {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	return Options{
		NodeName: "node1", RootDir: t.TempDir(), Bundle: self, NoDefaults: true, Metrics: prometheus.NewRegistry(),
	}
}

func startHost(t *testing.T, hooks Hooks, blocks ...Spec) *Host {
	t.Helper()
	h := New(testOptions(t))
	h.Handle(Volume, hooks)
	t.Cleanup(h.Stop)
	must(t, h.Start(t.Context(), blocks))
	return h
}

func call(ctx context.Context, conn grpc.ClientConnInterface) (*dnsv1.HostSettingsResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return dnsv1.NewDNSServiceClient(conn).HostSettings(ctx, &dnsv1.HostSettingsRequest{})
}

// ask returns what a puppet says, and its process.
func ask(t *testing.T, conn grpc.ClientConnInterface) (string, int) {
	t.Helper()
	reply, err := call(t.Context(), conn)
	must(t, err)
	pid, _ := strconv.Atoi(reply.GetOptions()[0])
	return reply.GetServers()[0], pid
}

// eventually waits for a condition that another goroutine brings about.
func eventually(t *testing.T, h *Host, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true; the statuses are %+v", h.Statuses())
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
