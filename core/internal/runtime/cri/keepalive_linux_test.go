package cri

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/util/wait"
)

func connection(t *testing.T) net.Conn {
	t.Helper()
	address := &net.UnixAddr{Net: "unix", Name: filepath.Join(t.TempDir(), "s")}
	listener, err := net.ListenUnix("unix", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	conn, err := net.DialUnix("unix", nil, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestALongCallGetsNewHolders(t *testing.T) {
	t.Setenv("INVOCATION_ID", "")
	k := newKeepalive(hclog.NewNullLogger())
	k.renewal = 10 * time.Millisecond
	k.attach(connection(t))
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

func TestABusySystemdDoesNotStopACall(t *testing.T) {
	asked, answer := make(chan int, 1), make(chan struct{})
	k := newKeepalive(hclog.NewNullLogger())
	k.renewal, k.patience = time.Hour, time.Millisecond
	k.moveOut = func(_ context.Context, pid int, _, _ string) error {
		asked <- pid
		<-answer
		return nil
	}
	k.attach(connection(t))
	k.coverCall()()

	holder := <-asked
	if err := syscall.Kill(holder, 0); err != nil {
		t.Errorf("the holder is gone while systemd is asked to move it: %v", err)
	}
	close(answer)
	k.release()
	if err := syscall.Kill(holder, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("a holder that was moved late outlives the agent's stop: %v", err)
	}
}
