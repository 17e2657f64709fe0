package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"

	"github.com/kernlet/kernlet/core/config"
)

// execute runs the command, as a service if the service manager started the process.
func execute(ctx context.Context, root *cobra.Command) error {
	err := svc.Run("kernlet", newService(func(s *service) error {
		if err := logToFile(); err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(context.WithValue(ctx, serviceKey{}, s))
		defer cancel()
		go func() {
			<-s.stop
			cancel()
		}()
		return root.ExecuteContext(ctx)
	}))
	// This is how Windows tells a program that it was started some other way.
	if errors.Is(err, windows.ERROR_FAILED_SERVICE_CONTROLLER_CONNECT) {
		return root.ExecuteContext(ctx)
	}
	return err
}

type serviceKey struct{}

// reloadRequests carries the service manager's paramchange, which is Windows' SIGHUP. Outside a service it is silent.
func reloadRequests(ctx context.Context) <-chan os.Signal {
	if s, isService := ctx.Value(serviceKey{}).(*service); isService {
		return s.reloads
	}
	return nil
}

// shutdownDelay is nil outside a service, since Windows waits for nothing else.
func shutdownDelay(ctx context.Context) func(time.Duration, func()) error {
	if s, isService := ctx.Value(serviceKey{}).(*service); isService {
		return s.delayShutdown
	}
	return nil
}

// logToFile stands in for the standard error that a service lacks. The last start's log is kept beside it.
func logToFile() error {
	path := filepath.Join(config.SystemLogDir, "kernlet", "kernlet.log")
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	_ = os.Rename(path, path+".1") // there is none at the first start
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		os.Stderr = file //nolint:reassign // see above
	}
	return err
}

// stopPatience is how long the agent may take to end.
const stopPatience = 30 * time.Second

type service struct {
	run func(*service) error
	// name is the one that the service was installed under.
	name    string
	reloads chan os.Signal
	stop    chan struct{}
	delays  chan delay
}

// delay is what to do before Windows shuts down, and how long that may take.
type delay struct {
	limit    time.Duration
	stopPods func()
}

func newService(run func(*service) error) *service {
	return &service{run: run, reloads: make(chan os.Signal, 1), stop: make(chan struct{}), delays: make(chan delay, 1)}
}

func milliseconds(length time.Duration) uint32 {
	return uint32(min(length.Milliseconds(), math.MaxUint32)) //nolint:gosec // bounded here
}

// delayShutdown sets the service's preshutdown timeout. Windows stops the runtime's service only after that phase.
func (s *service) delayShutdown(limit time.Duration, stopPods func()) error {
	manager, err := mgr.Connect()
	if err != nil {
		return fmt.Errorf("reaching the service manager: %w", err)
	}
	defer func() { _ = manager.Disconnect() }()
	installed, err := manager.OpenService(s.name)
	if err != nil {
		return fmt.Errorf("opening the service %q: %w", s.name, err)
	}
	defer func() { _ = installed.Close() }()
	timeout := binary.NativeEndian.AppendUint32(nil, milliseconds(limit+stopPatience))
	if err := windows.ChangeServiceConfig2(
		installed.Handle, windows.SERVICE_CONFIG_PRESHUTDOWN_INFO, &timeout[0]); err != nil {
		return fmt.Errorf("setting the service's preshutdown timeout: %w", err)
	}
	s.delays <- delay{limit, stopPods}
	return nil
}

// Execute implements svc.Handler. A failure's exit code has the service manager apply its recovery actions.
func (s *service) Execute(
	args []string, requests <-chan svc.ChangeRequest, states chan<- svc.Status,
) (specific bool, code uint32) {
	s.name = args[0]
	ended := make(chan error, 1)
	go func() { ended <- s.run(s) }()
	running := svc.Status{State: svc.Running, Accepts: svc.AcceptStop | svc.AcceptShutdown | svc.AcceptParamChange}
	states <- running
	var before delay
	for delays := s.delays; ; {
		select {
		case err := <-ended:
			if err != nil {
				fmt.Fprintln(os.Stderr, printableLines(err.Error()))
				return true, 1
			}
			return false, 0
		case before = <-delays:
			running.Accepts |= svc.AcceptPreShutdown
			states <- running
		case request := <-requests:
			switch request.Cmd {
			case svc.PreShutdown:
				states <- svc.Status{State: svc.StopPending, WaitHint: milliseconds(before.limit + stopPatience)}
				before.stopPods()
				fallthrough
			case svc.Stop, svc.Shutdown:
				states <- svc.Status{State: svc.StopPending, CheckPoint: 1, WaitHint: milliseconds(stopPatience)}
				close(s.stop)
				requests, delays = nil, nil
			case svc.ParamChange:
				select {
				case s.reloads <- syscall.SIGHUP:
				default:
				}
			default:
				states <- request.CurrentStatus
			}
		}
	}
}
