// Package shutdown holds the machine's power-off back until its pods have stopped, the important ones last.
package shutdown

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
)

// What pods are told, in the words that controllers and people know.
const (
	StopMessage  = "Pod was terminated in response to imminent node shutdown."
	RefuseReason = "NodeShutdown"
)

// ErrShuttingDown is why a new pod is refused.
//
//nolint:revive,staticcheck // shown as a pod's message
var ErrShuttingDown = errors.New("Pod was rejected as the node is shutting down.")

const (
	reconnectDelay = 10 * time.Second
	// Statuses are written in the background, and the API server may be away.
	statusPoll, statusAllowance = time.Second, 10 * time.Second
)

// Options configures a Manager.
type Options struct {
	Periods Periods
	// Pods returns the active pods.
	Pods func() []*v1.Pod
	// Stop ends a pod within at most that grace period, and returns once its containers have stopped.
	Stop func(ctx context.Context, pod *v1.Pod, grace time.Duration) error
	// Reported says whether the API server has every pod's newest status.
	Reported func() bool
	// Announce hears that a shutdown has begun or was called off.
	Announce func(shuttingDown bool)
	// Delay is that of a Windows service, and nil elsewhere. It has a shutdown wait up to limit for stopPods.
	Delay func(limit time.Duration, stopPods func()) error
	Log   hclog.Logger
}

// Manager stops the pods when the machine is about to power off.
type Manager struct {
	options Options
	down    atomic.Bool
}

// New fails where a shutdown cannot be delayed but the periods ask for it.
func New(options Options) (*Manager, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	return &Manager{options: options}, nil
}

// Admit refuses new pods during a shutdown.
func (m *Manager) Admit() error {
	if m.down.Load() {
		return ErrShuttingDown
	}
	return nil
}

// Run waits for shutdowns until ctx ends. It returns at once if the periods are all zero.
func (m *Manager) Run(ctx context.Context) {
	for logged := ""; m.options.Periods.total() > 0 && ctx.Err() == nil; {
		if err := m.watch(ctx); ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			m.options.Log.Warn("pods will get no time to stop at shutdown; retrying", "error", err)
		}
		notify.Sleep(ctx, reconnectDelay)
	}
}

func (m *Manager) set(down bool) {
	if m.down.Swap(down) != down {
		m.options.Log.Info("the machine's shutdown state changed", "shutting_down", down)
		m.options.Announce(down)
	}
}

// stopPods gives up on a stage when its period is over, so that a stuck pod takes no time from the next.
func (m *Manager) stopPods(ctx context.Context, periods Periods) {
	for _, stage := range periods.stages(m.options.Pods()) {
		limited, cancel := context.WithTimeout(ctx, stage.period)
		var stops sync.WaitGroup
		for _, pod := range stage.pods {
			stops.Go(func() {
				if err := m.options.Stop(limited, pod, stage.period); err != nil {
					m.options.Log.Warn("a pod did not stop in its time", "pod", pod.Namespace+"/"+pod.Name, "error", err)
				}
			})
		}
		stops.Wait()
		cancel()
	}
	reported := func(context.Context) (bool, error) { return len(m.options.Pods()) == 0 && m.options.Reported(), nil }
	if wait.PollUntilContextTimeout(ctx, statusPoll, statusAllowance, false, reported) != nil {
		m.options.Log.Warn("the machine goes down before every pod's status says why it stopped")
	}
}
