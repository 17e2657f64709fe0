package server

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/kernlet/kernlet/core/internal/runtime/cri"
)

type channels struct{ stdin, stdout, stderr, tty bool }

func channelsOf(r *http.Request) channels {
	asks := func(param string) bool { return flag(r.URL.Query(), param) }
	return channels{asks(v1.ExecStdinParam), asks(v1.ExecStdoutParam), asks(v1.ExecStderrParam), asks(v1.ExecTTYParam)}
}

func (c channels) check() error {
	if !c.stdin && !c.stdout && !c.stderr {
		return refuse(http.StatusBadRequest, "ask for at least one of stdin, stdout and stderr")
	}
	return nil
}

// runningContainer finds the container that a request names. It asks the runtime, because a status calls
// a container waiting until its postStart hook is done.
func (s *Server) runningContainer(r *http.Request) (id string, spec *v1.Container, err error) {
	pod, err := s.pod(r)
	if err != nil {
		return "", nil, err
	}
	if spec, _, err = containerOf(pod, r.PathValue("container")); err != nil {
		return "", nil, err
	}
	ctx, cancel := s.bounded(r)
	defer cancel()
	labels := map[string]string{cri.LabelPodUID: string(pod.UID), cri.LabelContainerName: spec.Name}
	running, err := s.runningContainers(ctx, labels)
	if err != nil || len(running) == 0 {
		return "", nil, cmp.Or(err, fmt.Errorf("container not found (%q)", spec.Name))
	}
	return running[0].GetId(), spec, nil
}

func (s *Server) exec(w http.ResponseWriter, r *http.Request) error {
	id, _, err := s.runningContainer(r)
	c := channelsOf(r)
	if err = cmp.Or(err, c.check()); err != nil {
		return err
	}
	ctx, cancel := s.bounded(r)
	defer cancel()
	c.stderr = c.stderr && !c.tty
	answer, err := s.options.Runtime.Exec(ctx, &runtimeapi.ExecRequest{
		ContainerId: id, Cmd: r.URL.Query()[v1.ExecCommandParam], Tty: c.tty, Stdin: c.stdin,
		Stdout: c.stdout, Stderr: c.stderr,
	})
	if err != nil {
		return err
	}
	return s.stream(w, r, answer.GetUrl(), &c)
}

func (s *Server) attach(w http.ResponseWriter, r *http.Request) error {
	id, spec, err := s.runningContainer(r)
	c := channelsOf(r)
	if err = cmp.Or(err, c.check()); err != nil {
		return err
	}
	ctx, cancel := s.bounded(r)
	defer cancel()
	// A container has a terminal or not from its start, whatever the client wishes.
	c.tty, c.stderr = spec.TTY, c.stderr && !c.tty && !spec.TTY
	answer, err := s.options.Runtime.Attach(ctx, &runtimeapi.AttachRequest{
		ContainerId: id, Tty: c.tty, Stdin: c.stdin, Stdout: c.stdout, Stderr: c.stderr,
	})
	if err != nil {
		return err
	}
	return s.stream(w, r, answer.GetUrl(), &c)
}

func (s *Server) portForward(w http.ResponseWriter, r *http.Request) error {
	pod, err := s.pod(r)
	if err != nil {
		return err
	}
	// A WebSocket client names its ports here, and an SPDY client on each stream.
	ports, err := parsePorts(r.URL.Query()[v1.PortHeader])
	if err != nil {
		return err
	}
	ctx, cancel := s.bounded(r)
	defer cancel()
	sandboxes, err := s.readySandboxes(ctx, map[string]string{cri.LabelPodUID: string(pod.UID)})
	if err != nil || len(sandboxes) == 0 {
		return cmp.Or(err, fmt.Errorf("pod %q is not running", pod.Name))
	}
	newest := slices.MaxFunc(sandboxes, func(a, b *runtimeapi.PodSandbox) int {
		return cmp.Compare(a.GetCreatedAt(), b.GetCreatedAt())
	})
	request := &runtimeapi.PortForwardRequest{PodSandboxId: newest.GetId(), Port: ports}
	answer, err := s.options.Runtime.PortForward(ctx, request)
	if err != nil {
		return err
	}
	return s.stream(w, r, answer.GetUrl(), nil)
}

func parsePorts(lists []string) ([]int32, error) {
	var ports []int32
	for _, list := range lists {
		for text := range strings.SplitSeq(list, ",") {
			port, err := strconv.ParseUint(text, 10, 16)
			if err != nil || port == 0 {
				return nil, refuse(http.StatusBadRequest, "%q is not a port", text)
			}
			ports = append(ports, int32(port))
		}
	}
	return ports, nil
}

// stream joins the client to the runtime's streaming server. command is nil for a port-forward.
func (s *Server) stream(w http.ResponseWriter, r *http.Request, location string, command *channels) error {
	target, err := url.Parse(location)
	if err != nil {
		return fmt.Errorf("the runtime's streaming address: %w", err)
	}
	target.Scheme = cmp.Or(target.Scheme, "http")
	switch {
	case command != nil && wsstream.IsWebSocketRequestWithStreamCloseProtocol(r):
		return s.translateCommand(w, r, target, *command)
	case command == nil && wsstream.IsWebSocketRequestWithTunnelingProtocol(r):
		return s.tunnelPortForward(w, r, target)
	}
	// After the upgrade this only copies bytes, so it carries every protocol that the two agree on.
	(&httputil.ReverseProxy{
		Transport: s.streams,
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL, request.Out.Host = target, ""
			request.Out.Header.Del("Authorization")
		},
		ErrorLog: s.options.Log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, "reaching the runtime's streaming server: "+err.Error(), http.StatusBadGateway)
		},
	}).ServeHTTP(w, r)
	return nil
}

// run is exec without a stream. Its command is split at spaces.
func (s *Server) run(w http.ResponseWriter, r *http.Request) error {
	id, _, err := s.runningContainer(r)
	if err != nil {
		return err
	}
	command := strings.Fields(r.FormValue("cmd")) //nolint:gosec // Serve bounds every body
	if len(command) == 0 {
		return refuse(http.StatusBadRequest, "give the command as cmd")
	}
	ctx, cancel := s.bounded(r)
	defer cancel()
	request := &runtimeapi.ExecSyncRequest{
		ContainerId: id, Cmd: command, Timeout: int64(s.options.RuntimeTimeout.Seconds()),
	}
	answer, err := s.options.Runtime.ExecSync(ctx, request)
	if err != nil {
		return err
	}
	if answer.GetExitCode() != 0 {
		return fmt.Errorf("command %q exited with %d: %s", command, answer.GetExitCode(), answer.GetStderr())
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = w.Write(slices.Concat(answer.GetStdout(), answer.GetStderr()))
	return nil
}
