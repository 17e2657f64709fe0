package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

// nodeClient calls the node as an API server does that passes kubectl's WebSockets through.
func nodeClient() *rest.Config {
	return &rest.Config{TLSClientConfig: rest.TLSClientConfig{
		CertFile: "/etc/kubernetes/pki/admin.crt", KeyFile: "/etc/kubernetes/pki/admin.key", Insecure: true,
	}}
}

type oneSize struct{ size *remotecommand.TerminalSize }

func (o *oneSize) Next() (size *remotecommand.TerminalSize) {
	size, o.size = o.size, nil
	return size
}

func TestExecIsTranslatedFromWebSocket(t *testing.T) {
	n := harness.Shared(t)
	n.Sh(serverSteps.Call("start_echo_pod"))
	large := strings.Repeat("x", 1<<20)
	for _, tc := range []struct {
		script, stdin string
		tty           bool
		want          string
	}{
		{script: "cat; echo closed >&2", stdin: "in", want: `"in" "closed\n" <nil>`},
		{script: "wc -c", stdin: large, want: `"1048576\n" "" <nil>`},
		{script: "exit 7", want: `"" "" command terminated with exit code 7`},
		{
			script: `until [ "$(stty size 2>&1)" = "24 99" ]; do sleep 0.1; done; echo resized`, tty: true,
			want: `"resized\r\n" "" <nil>`,
		},
	} {
		var stdout, stderr strings.Builder
		query := url.Values{"command": {"sh", "-c", tc.script}, "output": {"1"}, "error": {"1"}, "input": {"1"}}
		options := remotecommand.StreamOptions{Stdin: strings.NewReader(tc.stdin), Stdout: &stdout, Stderr: &stderr}
		if options.Tty = tc.tty; tc.tty {
			query.Set("tty", "1")
			stdin, keyboard := io.Pipe()
			defer keyboard.Close()
			options.Stdin, options.TerminalSizeQueue = stdin, &oneSize{&remotecommand.TerminalSize{Width: 99, Height: 24}}
		}
		executor, err := remotecommand.NewWebSocketExecutor(nodeClient(), http.MethodGet,
			"https://node1:10250/exec/"+n.NS+"/p/p?"+query.Encode())
		if err == nil {
			err = executor.StreamWithContext(t.Context(), options)
		}
		if got := fmt.Sprintf("%q %q %v", stdout.String(), stderr.String(), err); got != tc.want {
			t.Errorf("%s: got %s", tc.script, got)
		}
	}
}

func TestAQuietTranslatedExecIsNotIdle(t *testing.T) {
	n := harness.Alone(t)
	n.Configure(`server {
  client_ca_file      = "/etc/kubernetes/pki/ca.crt"
  stream_idle_timeout = "8s"
}`)
	n.Sh(serverSteps.Call("start_echo_pod"))
	var stdout strings.Builder
	query := url.Values{"command": {"sh", "-c", "sleep 10; echo ended"}, "output": {"1"}}
	executor, err := remotecommand.NewWebSocketExecutor(nodeClient(), http.MethodGet,
		"https://node1:10250/exec/"+n.NS+"/p/p?"+query.Encode())
	if err == nil {
		err = executor.StreamWithContext(t.Context(), remotecommand.StreamOptions{Stdout: &stdout})
	}
	if err != nil || stdout.String() != "ended\n" {
		t.Errorf("got %q, %v", stdout.String(), err)
	}
}

func TestPortForwardIsTunnelledOverWebSocket(t *testing.T) {
	n := harness.Shared(t)
	n.Sh(serverSteps.Call("start_echo_pod"))
	dialer, err := portforward.NewSPDYOverWebsocketDialer(
		&url.URL{Scheme: "https", Host: "node1:10250", Path: "/portForward/" + n.NS + "/p"}, nodeClient())
	if err != nil {
		t.Fatal(err)
	}
	ready, ended := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.New(dialer, []string{":80"}, t.Context().Done(), ready, io.Discard, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case err := <-ended:
		t.Fatal(err)
	case <-ready:
	}
	ports, _ := forwarder.GetPorts() // it fails only before the forwarder is ready
	n.Expect(fmt.Sprintf(`for try in 1 2; do curl -sf localhost:%d/group | grep nobody; done`, ports[0].Local),
		"nobody:x:65534:\nnobody:x:65534:")
}
