package shutdown

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	logindName    = "org.freedesktop.login1"
	logindManager = logindName + ".Manager"
	// The kubelet's file, so that the two never disagree after a migration.
	delayFile  = "/etc/systemd/logind.conf.d/99-kubelet.conf"
	reloadTime = 30 * time.Second
)

func (Options) check() error { return nil }

// watch holds a delay lock at systemd-logind, and lets it go once the pods have stopped. It ends only with an error.
func (m *Manager) watch(ctx context.Context) error {
	bus, err := dbus.ConnectSystemBus(dbus.WithContext(ctx))
	if err != nil {
		return fmt.Errorf("reaching the system's D-Bus: %w", err)
	}
	defer func() { _ = bus.Close() }()
	signals := make(chan *dbus.Signal, 8)
	bus.Signal(signals)
	if err := bus.AddMatchSignal(dbus.WithMatchSender(logindName), dbus.WithMatchInterface(logindManager),
		dbus.WithMatchMember("PrepareForShutdown")); err != nil {
		return err
	}
	logind := bus.Object(logindName, "/org/freedesktop/login1")
	if err := allowDelay(bus, logind, m.options.Periods.total()+statusAllowance); err != nil {
		m.options.Log.Warn("systemd-logind may power off before the pods have stopped; raise its InhibitDelayMaxSec",
			"error", err)
	}
	// logind reads its files in its own time.
	defer time.AfterFunc(reloadTime, func() { m.allowedPeriods(logind) }).Stop()
	var lock *os.File
	defer func() { _ = lock.Close() }()
	for {
		// Asked, not taken from the signal: any client of the bus can send us one directly.
		var preparing bool
		if err := logind.StoreProperty(logindManager+".PreparingForShutdown", &preparing); err != nil {
			return fmt.Errorf("asking systemd-logind: %w", err)
		}
		if m.set(preparing); preparing {
			m.stopPods(ctx, m.allowedPeriods(logind))
			_, lock = lock.Close(), nil
		} else if lock == nil {
			var descriptor dbus.UnixFD
			call := logind.Call(logindManager+".Inhibit", 0, "shutdown", "kernlet", "Stopping pods", "delay")
			if err := call.Store(&descriptor); err != nil {
				return fmt.Errorf("taking a delay lock at systemd-logind: %w", err)
			}
			syscall.CloseOnExec(int(descriptor)) // or a plugin would hold it too
			lock = os.NewFile(uintptr(descriptor), "delay lock")
		}
		if _, open := <-signals; !open {
			return errors.New("the system's D-Bus closed the connection")
		}
	}
}

func delayLimit(logind dbus.BusObject) (time.Duration, error) {
	var microseconds uint64
	err := logind.StoreProperty(logindManager+".InhibitDelayMaxUSec", &microseconds)
	// The largest number means no limit.
	return time.Duration(min(microseconds, math.MaxInt64/1000)) * time.Microsecond, err
}

// allowedPeriods allows for a file that overrides delayFile, as that of Debian's unattended-upgrades does.
func (m *Manager) allowedPeriods(logind dbus.BusObject) Periods {
	limit, err := delayLimit(logind)
	if err != nil || limit >= m.options.Periods.total() {
		return m.options.Periods
	}
	m.options.Log.Warn("pods get shorter grace periods at shutdown, since systemd-logind does not wait long enough; "+
		"look for a file in logind.conf.d that sets InhibitDelayMaxSec and sorts after "+filepath.Base(delayFile),
		"limit", limit, "wanted", m.options.Periods.total())
	return m.options.Periods.within(limit)
}

// allowDelay raises logind's limit on delay locks, which is five seconds unless set.
func allowDelay(bus *dbus.Conn, logind dbus.BusObject, needed time.Duration) error {
	limit, err := delayLimit(logind)
	if err != nil || limit >= needed {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(delayFile), 0o755); err != nil {
		return err
	}
	text := fmt.Sprintf("# Written by kernlet, from its shutdown settings.\n[Login]\nInhibitDelayMaxSec=%.0f\n",
		math.Ceil(needed.Seconds()))
	if err := os.WriteFile(delayFile, []byte(text), 0o644); err != nil {
		return err
	}
	return bus.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1").
		Call("org.freedesktop.systemd1.Manager.KillUnit", 0, "systemd-logind.service", "all", int32(syscall.SIGHUP)).Err
}
