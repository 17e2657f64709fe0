package e2e

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

const serverSteps harness.Steps = "testdata/server.sh"

// channel opens a WebSocket to the node, sends a message and returns what comes on one channel until want is in it.
func channel(t *testing.T, path, send string, number byte, want string) {
	t.Helper()
	admin, err := tls.LoadX509KeyPair("/etc/kubernetes/pki/admin.crt", "/etc/kubernetes/pki/admin.key")
	if err != nil {
		t.Fatal(err)
	}
	config, err := websocket.NewConfig("wss://node1:10250"+path, "https://node1")
	if err != nil {
		t.Fatal(err)
	}
	config.Protocol = []string{"v4.channel.k8s.io"}
	config.TlsConfig = &tls.Config{Certificates: []tls.Certificate{admin}, InsecureSkipVerify: true}
	socket, err := config.DialContext(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(harness.Scale(time.Minute)))
	err = websocket.Message.Send(socket, []byte("\x00"+send))
	for got := ""; !strings.Contains(got, want); {
		var message []byte
		if err != nil {
			t.Fatalf("%s: got %q, then %v; want %q", path, got, err, want)
		}
		if err = websocket.Message.Receive(socket, &message); len(message) > 0 && message[0] == number {
			got += string(message[1:])
		}
	}
}

// The runtime itself speaks version 4. The api-streams case covers SPDY.
func TestStreamsOverWebSocket(t *testing.T) {
	n := harness.Shared(t)
	n.Sh(serverSteps.Call("start_echo_pod"))
	channel(t, "/exec/"+n.NS+"/p/p?command=head&command=-n1&input=1&output=1", "echoed\n", 1, "echoed")
	channel(t, "/exec/"+n.NS+"/p/p?command=sh&command=-c&command=read+x%3Bexit+7&input=1&output=1",
		"\n", 3, `"message":"7"`)
	channel(t, "/attach/"+n.NS+"/p/p?input=1&output=1", strings.Repeat("this\n", 2000), 1, "heard-this")
	channel(t, "/portForward/"+n.NS+"/p?port=80", "GET /group HTTP/1.0\r\n\r\n", 0, "nobody:x:65534")
}
