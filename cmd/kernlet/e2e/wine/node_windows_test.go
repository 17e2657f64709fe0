// Package wine runs kernlet.exe and its plugins under Wine, against a CRI server of its own. The script run starts it.
package wine

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

const (
	program      = `C:\kernlet\kernlet.exe`
	configFile   = `C:\etc\kernlet.hcl`
	logFile      = `C:\var\log\kernlet\kernlet.log`
	runtimePipe  = `\\.\pipe\containerd-containerd`
	resourcePipe = `\\.\pipe\kubelet-pod-resources`
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}

// notepad saves text as UTF-16 with CRLF.
func notepad(t *testing.T, path, text string) {
	t.Helper()
	var data []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"))) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, data, 0o644))
}

func configure(t *testing.T, plugins string) {
	notepad(t, configFile, "node { name = \"win\" }\nstatic_pods { path = \"C:/etc/manifests\" }\n"+plugins)
}

func putPod(t *testing.T, name, ofPod, ofContainer string) {
	notepad(t, `C:\etc\manifests\`+name+".yaml", fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\n"+
		"spec: {dnsPolicy: Default, %s, containers: [{name: c, image: \"web:1\", %s}]}\n", name, ofPod, ofContainer))
}

// unblock works around Wine, where a pipe's first client reaches an instance that is never accepted.
func unblock(t *testing.T, pipe string) (release func()) {
	t.Helper()
	var conn net.Conn
	eventually(t, pipe+" exists", func() bool {
		conn, _ = winio.DialPipeContext(t.Context(), pipe)
		return conn != nil
	})
	return func() { _ = conn.Close() }
}

func serveRuntime(t *testing.T) *runtime {
	r := &runtime{
		sandboxes: map[string]*runtimeapi.PodSandboxConfig{}, containers: map[string]*runtimeapi.ContainerConfig{},
		started: map[string]int{},
	}
	listener, err := winio.ListenPipe(runtimePipe, nil)
	check(t, err)
	t.Cleanup(unblock(t, runtimePipe))
	server := grpc.NewServer()
	runtimeapi.RegisterRuntimeServiceServer(server, r)
	runtimeapi.RegisterImageServiceServer(server, r)
	go func() { _ = server.Serve(listener) }()
	return r
}

func (r *runtime) await(t *testing.T, name string) (*runtimeapi.PodSandboxConfig, *runtimeapi.ContainerConfig) {
	t.Helper()
	eventually(t, name+" starts", func() bool { _, _, starts := r.requests(name + "-win"); return starts > 0 })
	sandbox, container, _ := r.requests(name + "-win")
	return sandbox, container
}

func resolver(sandbox *runtimeapi.PodSandboxConfig) string {
	return fmt.Sprint(sandbox.GetDnsConfig().GetServers(), sandbox.GetDnsConfig().GetSearches())
}

func cli(t *testing.T, args ...string) string {
	out, _ := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	return string(out)
}

func TestNode(t *testing.T) {
	key, _, err := registry.CreateKey(registry.LOCAL_MACHINE,
		`System\CurrentControlSet\Services\Tcpip\Parameters`, registry.SET_VALUE)
	check(t, err)
	check(t, key.SetStringValue("SearchList", "one.example,, two.example,one.example"))
	t.Cleanup(func() { _ = key.DeleteValue("SearchList") })
	r := serveRuntime(t)
	configure(t, "")
	putPod(t, "web", "volumes: [{name: v}]", `volumeMounts: [{name: v, mountPath: /data}],
  resources: {limits: {cpu: 1m, memory: 64Mi}},
  securityContext: {windowsOptions: {runAsUserName: ContainerUser}}`)
	putPod(t, "host", "hostNetwork: true, securityContext: {windowsOptions: {hostProcess: true}}", "")
	putPod(t, "linux", "hostPID: true", "")

	var said strings.Builder
	agent := exec.CommandContext(t.Context(), program, "run", "--config", configFile)
	agent.Stderr, agent.WaitDelay = &said, time.Second
	check(t, agent.Start())
	t.Cleanup(func() {
		_ = agent.Wait()
		if asService, _ := os.ReadFile(logFile); t.Failed() {
			t.Logf("the agent said:\n%s\nand as a service:\n%s", said.String(), asService)
		}
	})

	sandbox, container := r.await(t, "web")
	expect(t, resolver(sandbox), "[192.0.2.53 192.0.2.54] [one.example two.example adapter.example]")
	settings, mount := container.GetWindows(), container.GetMounts()[0]
	expect(t, fmt.Sprint(settings.GetSecurityContext().GetRunAsUsername(), " ",
		settings.GetResources().GetMemoryLimitInBytes(),
		settings.GetResources().GetCpuMaximum() > 0, container.GetLinux() == nil, " ",
		strings.ToLower(mount.GetContainerPath())), `ContainerUser 67108864 true true c:\data`)
	if info, err := os.Stat(mount.GetHostPath()); err != nil || !info.IsDir() ||
		!strings.HasPrefix(mount.GetHostPath(), `C:\var\lib\kubelet\pods\`) {
		t.Errorf("the volume is at %s: %v", mount.GetHostPath(), err)
	}
	sandbox, container = r.await(t, "host")
	expect(t, fmt.Sprint(sandbox.GetWindows().GetSecurityContext().GetHostProcess(),
		container.GetWindows().GetSecurityContext().GetHostProcess()), "true true")

	release := unblock(t, resourcePipe)
	checkPodResources(t)
	release()
	plugins := checkCommandLine(t)
	check(t, agent.Process.Kill())
	for _, plugin := range plugins {
		if event, _ := windows.WaitForSingleObject(plugin, 60_000); event != windows.WAIT_OBJECT_0 {
			t.Error("a plugin outlived the agent")
		}
	}
	checkService(t, r)
	if _, _, starts := r.requests("web-win"); starts != 1 {
		t.Errorf("web was started %d times", starts)
	}
}

func checkPodResources(t *testing.T) {
	conn, err := grpc.NewClient("passthrough:///pipe", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return winio.DialPipeContext(ctx, resourcePipe)
		}))
	check(t, err)
	defer conn.Close()
	client := podresources.NewPodResourcesListerClient(conn)
	eventually(t, "podresources lists web", func() bool {
		reply, _ := client.List(t.Context(), &podresources.ListPodResourcesRequest{})
		return strings.Contains(reply.String(), "web-win")
	})
	const flood = 500
	answers, counts := make(chan codes.Code), map[codes.Code]int{}
	for range flood {
		go func() {
			_, err := client.List(t.Context(), &podresources.ListPodResourcesRequest{})
			answers <- status.Code(err)
		}()
	}
	for range flood {
		counts[<-answers]++
	}
	if len(counts) != 2 || counts[codes.OK] == 0 || counts[codes.ResourceExhausted] == 0 {
		t.Errorf("a flood was answered with %v", counts)
	}
}

// checkCommandLine returns the plugins' processes.
func checkCommandLine(t *testing.T) (processes []windows.Handle) {
	// The pipe's name is a hash of the root folder.
	defer unblock(t, `\\.\pipe\kernlet-52b6a46fb528`)()
	eventually(t, "the Linux pod is refused by name", func() bool {
		return strings.Contains(cli(t, "explain", "linux"), "spec.hostPID is not supported")
	})
	var plugins []struct {
		Kind, Name string
		PID        uint32
	}
	check(t, json.Unmarshal([]byte(cli(t, "plugins", "-o", "json")), &plugins))
	var running []string
	for _, plugin := range plugins {
		if plugin.PID > 0 {
			process, err := windows.OpenProcess(windows.SYNCHRONIZE, false, plugin.PID)
			check(t, err)
			running, processes = append(running, plugin.Kind+"/"+plugin.Name), append(processes, process)
		}
	}
	expect(t, fmt.Sprint(running), "[dns/windows nodeip/host volume/local volume/projected]")
	return processes
}

// checkService runs the agent under the service manager, and changes its config while it runs.
func checkService(t *testing.T, r *runtime) {
	manager, err := mgr.Connect()
	check(t, err)
	service, err := manager.CreateService(fmt.Sprint("kernlet", time.Now().Unix()), program, mgr.Config{}, "run",
		"--config", configFile)
	check(t, err)
	t.Cleanup(func() { _ = service.Delete() })
	logged := func(text string) func() bool {
		return func() bool { log, _ := os.ReadFile(logFile); return strings.Contains(string(log), text) }
	}
	configure(t, "shutdown { grace_period = \"5m\" }\n")
	check(t, service.Start())
	eventually(t, "the service runs", logged("running:"))
	eventually(t, "Windows would wait for the pods, their statuses and the agent", func() bool {
		var timeout [4]byte
		state, err := service.Query()
		check(t, errors.Join(err, windows.QueryServiceConfig2(service.Handle, windows.SERVICE_CONFIG_PRESHUTDOWN_INFO,
			&timeout[0], 4, new(uint32))))
		return state.Accepts&svc.AcceptPreShutdown != 0 && binary.NativeEndian.Uint32(timeout[:]) == 340_000
	})

	notepad(t, `C:\etc\resolv.conf`, "nameserver 192.0.2.99 # ours\nsearch file.example\n")
	configure(t, "shutdown { grace_period = \"5m\" }\n"+
		"plugin \"dns\" \"windows\" {\n  config { resolv_conf = \"C:/etc/resolv.conf\" }\n}\n")
	_, err = service.Control(svc.ParamChange)
	check(t, err)
	eventually(t, "the plugins are reloaded", logged("plugins reloaded"))
	putPod(t, "second", "hostname: second", "")
	sandbox, _ := r.await(t, "second")
	expect(t, resolver(sandbox), "[192.0.2.99] [file.example]")

	_, err = service.Control(svc.Stop)
	check(t, err)
	eventually(t, "the service stops", func() bool {
		state, err := service.Query()
		return err == nil && state.State == svc.Stopped
	})
}
