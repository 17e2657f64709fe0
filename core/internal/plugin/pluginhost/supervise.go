package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
	pluginv1 "github.com/kernlet/kernlet/proto/kernlet/plugin/v1"
)

const (
	startTimeout = 30 * time.Second
	drainTimeout = 5 * time.Second

	// healthInterval only finds a plugin that froze while nobody needed it: a slow call has it checked at once.
	healthInterval = 30 * time.Second
	healthTimeout  = 2500 * time.Millisecond

	minBackoff = 100 * time.Millisecond
	maxBackoff = 10 * time.Second
	// backoffReset is how long a process must last for its end to count as a first failure.
	backoffReset = 10 * time.Second
)

// run carries out a plan until halt. The channel reports whether its first process started.
func (i *Instance) run(p *plan) <-chan error {
	first := p.process
	p.process = nil
	i.mu.Lock()
	i.plan, i.version, i.lastErr = p, p.version, nil
	clear(i.warnings)
	i.mu.Unlock()

	outcome := make(chan error, 1)
	var once sync.Once
	report := func(err error) { once.Do(func() { outcome <- err }) }
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	i.stopSupervisor = func() {
		cancel()
		tasks.Wait()
	}

	if p.question != "" {
		tasks.Go(func() { i.host.launcher.saveAnswer(p) })
	}
	// The choice is made here so that Dormant is true as soon as the host has started.
	if standby := i.tryStandby(p.dormancy); standby != nil {
		i.enter(Dormant, nil)
		report(nil)
		if first != nil {
			tasks.Go(first.stop)
		}
		tasks.Go(func() {
			standby.wait(ctx, i.wake.C())
			i.enter(Starting, nil)
			tasks.Go(func() { standby.forward(ctx, i) })
			i.supervise(ctx, p.spec, nil, report)
		})
	} else {
		tasks.Go(func() { i.supervise(ctx, p.spec, first, report) })
	}
	return outcome
}

// halt ends the plugin's process. Calls wait for the next run.
func (i *Instance) halt() {
	i.stopSupervisor()
	i.enter(Starting, nil)
}

// remove ends the plugin for good.
func (i *Instance) remove() {
	i.stopSupervisor()
	i.enter(Stopped, nil)
	i.host.metrics.forget(i)
}

// supervise keeps a process running, beginning with p if there is one.
func (i *Instance) supervise(ctx context.Context, spec Spec, p *process, report func(error)) {
	initial := notify.Backoff(minBackoff, maxBackoff)
	// The first restart is at once.
	backoff, pause, logged := initial, time.Duration(0), ""
	for p != nil || ctx.Err() == nil {
		began := time.Now()
		var err error
		if p == nil {
			// The binary may have been replaced since the plan was made, so it is validated like a new one.
			var fresh *plan
			if fresh, err = i.host.launcher.plan(ctx, spec, nil); err == nil {
				p = fresh.process
				i.mu.Lock()
				i.version = fresh.version
				i.mu.Unlock()
			}
		}
		if err == nil {
			err = i.serve(ctx, spec, p, report)
		}
		p = nil
		if ctx.Err() != nil {
			return
		}

		if time.Since(began) > backoffReset {
			backoff, pause, logged = initial, 0, ""
		}
		if err.Error() != logged {
			logged = err.Error()
			i.log.Warn("restarting the plugin; running pods are not affected", "cause", err)
		}
		i.mu.Lock()
		i.lastErr = err
		i.restarts++
		i.mu.Unlock()
		i.enter(Restarting, nil)
		notify.Sleep(ctx, pause)
		pause = backoff.Step()
	}
}

// serve starts a process and offers it to callers until it fails or ctx ends. It leaves the process dead.
func (i *Instance) serve(ctx context.Context, spec Spec, p *process, report func(error)) error {
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	defer watching.Wait()
	defer end(nil)
	watching.Go(func() { end(p.watch(life)) })

	abandonStart := context.AfterFunc(ctx, func() { end(ctx.Err()) })
	err := i.start(life, spec, p)
	if err != nil {
		err = fmt.Errorf("it did not start: %s", Message(err))
		report(spec.errorf("%w", err))
	} else {
		report(nil)
		watching.Go(func() { i.recordEvents(life, p) })
		err = i.replay(life, p)
	}
	abandonStart()
	if err != nil {
		p.kill()
		return err
	}

	i.enter(Running, p)
	i.log.Debug("the plugin is running", "pid", p.pid())
	select {
	case <-life.Done():
		i.enter(Restarting, nil)
		p.kill()
		return context.Cause(life)
	case <-ctx.Done():
		i.enter(Starting, nil)
		// Calls in flight that take too long are repeated on the next process.
		closedWithin(inBackground(p.calls.Wait), drainTimeout)
		end(nil)
		p.stop()
		return ctx.Err()
	}
}

func (i *Instance) start(ctx context.Context, spec Spec, p *process) error {
	config, _ := spec.config() // it has been validated
	request := &pluginv1.StartRequest{
		Config: config, Node: i.host.launcher.node, Instance: i.name, StateDir: i.stateDir(),
	}
	if err := os.MkdirAll(request.GetStateDir(), 0o700); err != nil {
		return err
	}
	limit := startTimeout
	if spec.Attach != "" {
		limit = 24 * time.Hour // it may stand at a breakpoint
	}
	starting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, err := pluginv1.NewPluginServiceClient(processConn{i, p}).Start(starting, request)
	return err
}

func (i *Instance) replay(ctx context.Context, p *process) error {
	started := i.host.hooks[i.kind].Started
	if started == nil {
		return nil
	}
	if err := started(ctx, i, processConn{i, p}); err != nil {
		return fmt.Errorf("it did not take the node's current state: %s", Message(err))
	}
	return nil
}

// watch returns when the process has exited or is unhealthy, or when ctx ends.
func (p *process) watch(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.child.exited:
			return p.exitCause()
		case <-p.checkDue.C():
		case <-time.After(healthInterval):
		}
		if p.child.attached != nil {
			continue // it may stand at a breakpoint
		}
		err := p.checkHealth(ctx)
		if status.Code(err) == codes.DeadlineExceeded {
			// It may be the agent or the whole machine that stood still.
			err = p.checkHealth(ctx)
		}
		switch {
		case err == nil || ctx.Err() != nil:
		case closedWithin(p.child.exited, exitNotice):
			return p.exitCause()
		default:
			return fmt.Errorf("it failed its health check: %s", Message(err))
		}
	}
}

func (p *process) checkHealth(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	_, err := pluginv1.NewPluginServiceClient(p.conn).Health(ctx, &pluginv1.HealthRequest{})
	return err
}

func (p *process) exitCause() error {
	if p.child.exitErr == nil {
		return errors.New("its process exited")
	}
	return fmt.Errorf("its process ended: %w", p.child.exitErr)
}
