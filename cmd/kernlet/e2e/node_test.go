package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/godbus/dbus/v5/prop"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

const nodeSteps harness.Steps = "testdata/node.sh"

func TestSystemdNotifications(t *testing.T) {
	n := harness.Alone(t)
	path := filepath.Join(n.Dir, "notify")
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(harness.Scale(time.Minute)))
	next := func() string {
		message := make([]byte, 100)
		size, _, err := socket.ReadFrom(message)
		if err != nil {
			t.Fatal(err)
		}
		return string(message[:size])
	}
	n.Sh("lab agent stop; NOTIFY_SOCKET=" + path + " WATCHDOG_USEC=2000000 lab agent start")
	if got := fmt.Sprintln(next(), next(), next()); got != "READY=1 WATCHDOG=1 WATCHDOG=1\n" {
		t.Errorf("got %q", got)
	}
	n.Sh("lab agent stop")
	last := next()
	for last == "WATCHDOG=1" {
		last = next()
	}
	if last != "STOPPING=1" {
		t.Errorf("got %q", last)
	}
}

// logind stands in for systemd-logind on a real D-Bus. A lock is a pipe, released when its far end closes.
type logind struct{ locks chan [2]*os.File }

func (l logind) Inhibit(what, _, _, mode string) (dbus.UnixFD, *dbus.Error) {
	ours, theirs, err := os.Pipe()
	if err != nil || what != "shutdown" || mode != "delay" {
		return 0, dbus.MakeFailedError(errors.New("not a delay lock on shutdown"))
	}
	l.locks <- [2]*os.File{ours, theirs}
	return dbus.UnixFD(theirs.Fd()), nil
}

// serviceManager stands in for systemd, which passes signals on to its units.
type serviceManager struct{ signals chan string }

func (s serviceManager) KillUnit(unit, _ string, signal int32) *dbus.Error {
	s.signals <- fmt.Sprint(unit, " ", signal)
	return nil
}

func TestGracefulShutdown(t *testing.T) {
	const name, path, manager = "org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager"
	n := harness.Alone(t)
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	n.Start(nodeSteps.Call("system_bus"))
	n.Sh("eventually eval 'ss -lx | grep system_bus_socket'")
	bus, err := dbus.Connect("unix:path=/run/dbus/system_bus_socket")
	must(err)
	defer bus.Close()
	fake := logind{make(chan [2]*os.File, 2)}
	properties, err := prop.Export(bus, path,
		prop.Map{manager: {"InhibitDelayMaxUSec": {Value: uint64(5e6)}, "PreparingForShutdown": {Value: false}}})
	_, nameErr := bus.RequestName(name, 0)
	must(err, nameErr, bus.Export(fake, path, manager))
	systemd := serviceManager{make(chan string, 1)}
	_, err = bus.RequestName("org.freedesktop.systemd1", 0)
	must(err, bus.Export(systemd, "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"))
	// The agent will raise logind's limit, which must not reach the machine's own /etc.
	n.Sh("mkdir -p /etc/systemd; mount -t tmpfs tmpfs /etc/systemd")
	defer n.Sh("umount /etc/systemd")
	announce := func(down bool) {
		properties.SetMust(manager, "PreparingForShutdown", down)
		must(bus.Emit(path, manager+".PrepareForShutdown", down))
	}
	awaitLock := func() (lock [2]*os.File) {
		select {
		case lock = <-fake.locks:
		case <-time.After(harness.Scale(time.Minute)):
			t.Fatal("the agent took no lock")
		}
		return lock
	}

	grace := harness.Scale(40 * time.Second)
	n.Configure(fmt.Sprintf("shutdown {\ngrace_period = %q\ncritical_grace_period = %q\n}", grace, grace/2))
	lock := awaitLock()
	withStatuses := grace + 10*time.Second
	n.Expect("tail -n 1 /etc/systemd/logind.conf.d/99-kubelet.conf",
		fmt.Sprint("InhibitDelayMaxSec=", withStatuses.Seconds()))
	properties.SetMust(manager, "InhibitDelayMaxUSec", uint64(withStatuses.Microseconds()))
	if len(systemd.signals) == 0 || <-systemd.signals != "systemd-logind.service 1" {
		t.Error("logind was not told to read its config again")
	}
	n.Sh(nodeSteps.Call("start_pods_to_shut_down"))
	announce(true)
	must(lock[1].Close(), lock[0].SetDeadline(time.Now().Add(harness.Scale(time.Minute))))
	_, err = io.ReadAll(lock[0])
	must(err)
	n.Expect(nodeSteps.Call("show_shutdown"),
		"ordinary\ncritical\nTerminationByKubelet\nNodeShutdown")

	announce(false)
	awaitLock()
	n.Sh(nodeSteps.Call("await_ready_node"))
}
