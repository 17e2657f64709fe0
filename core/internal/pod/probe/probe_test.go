package probe

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"sigs.k8s.io/yaml"

	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// script is a runtime whose commands pass (+), fail (-), cannot be run (?), are missing (m), hang (h), return to an
// agent that was frozen (z), or find it starting (s), or frozen for good (f) or until they are given up (t), in turn.
// Or its disk is full (d).
type script struct {
	runtimeapi.RuntimeServiceClient
	turns  string
	began  time.Time
	times  []time.Duration
	frozen atomic.Bool
}

func (s *script) ExecSync(
	ctx context.Context, _ *runtimeapi.ExecSyncRequest, _ ...grpc.CallOption,
) (*runtimeapi.ExecSyncResponse, error) {
	turn := s.turns[len(s.times)]
	s.times = append(s.times, time.Since(s.began))
	s.frozen.Store(turn == 'f' || turn == 't')
	switch turn {
	case '?':
		return nil, status.Error(codes.Unavailable, "away")
	case 's':
		s.frozen.Store(true)
		time.AfterFunc(time.Second, func() { s.frozen.Store(false) })
		return nil, status.Error(codes.Unknown, "server is not initialized yet")
	case 'z':
		time.Sleep(5 * time.Second)
		return nil, status.Error(codes.DeadlineExceeded, "late")
	case 'm':
		return nil, status.Error(codes.Unknown, `exec: "x": executable file not found in $PATH`)
	case 'd':
		return nil, status.Error(codes.Unknown, "failed to create exec: no space left on device")
	case 'h', 'f', 't':
		<-ctx.Done()
		s.frozen.Store(turn == 'f')
		return nil, status.Error(codes.DeadlineExceeded, "late")
	}
	return &runtimeapi.ExecSyncResponse{ExitCode: int32(turn - '+')}, nil
}

func (s *script) ContainerStatus(
	context.Context, *runtimeapi.ContainerStatusRequest, ...grpc.CallOption,
) (*runtimeapi.ContainerStatusResponse, error) {
	if s.frozen.Load() {
		return nil, context.DeadlineExceeded
	}
	return &runtimeapi.ContainerStatusResponse{}, nil
}

func level() string { return "1.36" }

func (*script) Record(v1.ObjectReference, string, string, string) {}

func (s *script) await(
	t *testing.T, verb worker.Verb, was worker.ProbeResult, spec *v1.Probe, ip func() string,
) (worker.ProbeResult, error) {
	c := &v1.Container{StartupProbe: spec, LivenessProbe: spec, ReadinessProbe: spec}
	return Prober{s, s, NewMetrics(prometheus.NewRegistry()), level, time.Now()}.Await(t.Context(), worker.Action{
		Key: worker.Key{Verb: verb}, Pod: &v1.Pod{}, Container: podspec.Container{Container: c},
		Args: worker.ProbeArgs{Was: was, StartedAt: time.Now()},
	}, Lookups{IP: ip}, func(string) {})
}

func TestAwait(t *testing.T) {
	const startup, liveness, readiness = worker.ProbeStartup, worker.ProbeLiveness, worker.ProbeReadiness
	const unknown, success, failure = worker.ProbeUnknown, worker.ProbeSuccess, worker.ProbeFailure
	for _, tc := range []struct {
		name      string
		verb      worker.Verb
		was, want worker.ProbeResult
		delay     int32
		turns     string
		times     string
	}{
		{"ready at once", readiness, failure, success, 0, "+", "[0s]"},
		{"the delay holds", readiness, failure, success, 7, "-+", "[7s 17s]"},
		{"early tries cost a startup probe none of its own", startup, unknown, failure, 0, "----", "[0s 1s 10s 20s]"},
		{"a pass resets the count", liveness, success, failure, 0, "-+--", "[10s 20s 30s 40s]"},
		{"the runtime's trouble does not count", liveness, success, failure, 0, "??fthh", "[10s 20s 30s 40s 50s 1m0s]"},
		{"nor does the agent's", liveness, success, failure, 0, "zz--", "[10s 20s 30s 40s]"},
		{"nor does a full disk", liveness, success, failure, 0, "d--", "[10s 20s 30s]"},
		{"a missing program does", liveness, success, failure, 0, "mm", "[10s 20s]"},
		{"an adopted container is asked at once, and keeps its threshold", readiness, success, failure, 0, "--", "[0s 10s]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			runtime := &script{turns: tc.turns, began: time.Now()}
			spec := &v1.Probe{
				ProbeHandler: v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{"x"}}}, InitialDelaySeconds: tc.delay,
				PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 2,
			}
			got, _ := runtime.await(t, tc.verb, tc.was, spec, nil)
			if got != tc.want || fmt.Sprint(runtime.times) != tc.times {
				t.Errorf("%s: got %v after tries at %v", tc.name, got, runtime.times)
			}
		})
	}
}

func TestOnlyTheProbesOwnProgramCountsAsMissing(t *testing.T) {
	for message, want := range map[string]bool{
		`unable to start container process: exec: "check": executable file not found in $PATH`: true,
		`msg="exec failed: exec: \"check\": permission denied"`:                                true,
		"executable file `check` not found in $PATH":                                           true,
		"the path `check` exists but it is not executable":                                     true,
		"the path `check` is not a regular file":                                               true,
		"open executable: Permission denied":                                                   true,
		"hcs::System::CreateProcess 54: The system cannot find the file specified.":            true,
		`OCI runtime exec failed: exec: "runc": executable file not found in $PATH`:            false,
		`open \\.\pipe\containerd-shim-54-pipe: The system cannot find the file specified.`:    false,
	} {
		if got := refusal(message, []string{"check"}, []string{"check"}); (got.outcome == failed) != want {
			t.Errorf("%s: got %+v", message, got)
		}
	}
}

func TestAHookOutlastsTheRuntime(t *testing.T) {
	for turns, want := range map[string]string{
		"??+": "<nil>", "s+": "<nil>", "?-": "the command exited with 2",
		"d": "failed to create exec: no space left on device",
	} {
		synctest.Test(t, func(t *testing.T) {
			runtime := &script{turns: turns}
			err := Prober{Runtime: runtime}.Hook(t.Context(), Target{}, &v1.LifecycleHandler{Exec: &v1.ExecAction{}})
			if fmt.Sprint(err) != want || len(runtime.times) != len(turns) {
				t.Errorf("%s: got %v after %d tries, want %s", turns, err, len(runtime.times), want)
			}
		})
	}
}

func portOf(listener net.Listener) int32 { return int32(listener.Addr().(*net.TCPAddr).Port) }

func TestNetworkProbes(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else if r.URL.Path != "/" || r.UserAgent() != "kube-probe/1.36" || r.URL.RawQuery == "named" && r.Host != "named" {
			w.WriteHeader(http.StatusNotFound)
		}
	})
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secure.Close()
	serveGRPC := func(options ...grpc.ServerOption) int32 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server, states := grpc.NewServer(options...), health.NewServer()
		states.SetServingStatus("sick", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
		grpc_health_v1.RegisterHealthServer(server, states)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		return portOf(listener)
	}
	rpc, secureRPC := serveGRPC(), serveGRPC(grpc.Creds(credentials.NewServerTLSFromCert(&secure.TLS.Certificates[0])))
	c := &v1.Container{Ports: []v1.ContainerPort{{Name: "web", ContainerPort: portOf(plain.Listener)}}}
	const notFound = "failed HTTP probe failed with statuscode: 404"
	for _, tc := range [][2]string{
		{`httpGet: {port: web, path: /}`, "successful"},
		{`httpGet: {port: web, path: "/?named", httpHeaders: [{name: host, value: named}]}`, "successful"},
		{`httpGet: {port: web, path: /absent}`, notFound},
		{`httpGet: {port: web, path: "/?to=/absent"}`, notFound},
		{
			`httpGet: {port: web, path: "/?to=http://127.0.0.2:1/"}`,
			`successful Probe terminated redirects, Response body: <a href="http://127.0.0.2:1/">Found</a>.`,
		},
		{`httpGet: {port: web, path: "http://127.0.0.2:1/"}`, "successful"},
		{fmt.Sprintf(`httpGet: {port: %d, scheme: HTTPS}`, portOf(secure.Listener)), "successful"},
		{`tcpSocket: {port: web}`, "successful"},
		{`tcpSocket: {port: other}`, "unknown"},
		{fmt.Sprintf(`grpc: {port: %d}`, rpc), "successful"},
		{fmt.Sprintf(`grpc: {port: %d, service: sick}`, rpc), `failed service unhealthy (responded with "NOT_SERVING")`},
		{fmt.Sprintf(`grpc: {port: %d, mode: %s}`, secureRPC, v1.GRPCProbeModeTLS), "successful"},
	} {
		spec := &v1.Probe{TimeoutSeconds: 60}
		if err := yaml.UnmarshalStrict([]byte(tc[0]), spec); err != nil {
			t.Fatal(err)
		}
		target := Target{IP: "127.0.0.1", Container: podspec.Container{Container: c}}
		got := Prober{Level: level}.try(t.Context(), target, spec)
		if !strings.HasPrefix(string(got.outcome)+" "+got.output, tc[1]) {
			t.Errorf("%s: got %v, want %s", tc[0], got, tc[1])
		}
	}
}

func TestAnAddressThatComesLateIsProbed(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	host, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	spec := &v1.Probe{
		ProbeHandler: v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.Parse(port)}}, TimeoutSeconds: 60,
	}
	known := ""
	got, err := new(script).await(t, worker.ProbeReadiness, worker.ProbeFailure, spec, func() string {
		defer func() { known = host }()
		return known
	})
	if got != worker.ProbeSuccess || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestUserAgentsHaveTheLevel(t *testing.T) {
	agents := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		agents <- r.UserAgent()
	}))
	defer server.Close()
	action := &v1.HTTPGetAction{Port: intstr.FromInt32(portOf(server.Listener))}
	p, target := Prober{Level: level}, Target{IP: "127.0.0.1", Container: podspec.Container{Container: &v1.Container{}}}
	got, err := p.httpProbe(t.Context(), target, action), p.httpHook(t.Context(), target, action)
	if got.outcome != passed || err != nil {
		t.Fatal(got, err)
	}
	if got := <-agents + " " + <-agents; got != "kube-probe/1.36 kube-lifecycle/1.36" {
		t.Error(got)
	}
}
