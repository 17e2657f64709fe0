package cri

import (
	"context"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/util/wait"
)

func TestALongCallGetsNewHolders(t *testing.T) {
	t.Setenv("INVOCATION_ID", "")
	address := &net.UnixAddr{Net: "unix", Name: filepath.Join(t.TempDir(), "s")}
	listener, err := net.ListenUnix("unix", address)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.DialUnix("unix", nil, address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	k := &keepalive{log: hclog.NewNullLogger(), renewal: 10 * time.Millisecond}
	k.attach(conn)
	defer k.release()
	defer k.coverCall()()

	// Connecting and the call's beginning each give one at most.
	renewed := func(context.Context) (bool, error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		return len(k.holders) > 3, nil
	}
	if wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, renewed) != nil {
		t.Error("no holder is started during a call")
	}
}
