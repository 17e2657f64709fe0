package simulation

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// world is everything outside the agent. It outlives each agent.
type world struct {
	luck
	dir   string
	trace func(format string, args ...any)

	mu     sync.Mutex
	faulty bool
	// instant is for benchmarks: nothing takes time.
	instant bool
	// Until these times the runtime and the API server are away.
	runtimeBack, apiBack time.Time
	broken               []string
	agent                *agent

	sandboxes  map[string]*sandbox
	containers map[string]*container
	// byPod holds them again, so that no call costs more on a full node.
	byPod  map[types.UID]*holdings
	serial int
	stream chan event

	stored  map[string]*v1.Pod // the API server's pods, by name
	version int
	watch   chan change
	static  map[string]*v1.Pod // the manifest folder

	volumes, claims map[types.UID]bool
	// runs counts each container's starts. ended holds the pods that have had cause to stop, and done those written as terminal.
	runs        map[string]int
	ended, done map[types.UID]bool
	edited      map[types.UID]bool
}

type holdings struct {
	sandboxes  map[string]*sandbox
	containers map[string]*container
}

// of returns what a pod has in the runtime, or with no UID all that is there.
func (w *world) of(uid types.UID) *holdings {
	if uid == "" {
		return &holdings{w.sandboxes, w.containers}
	}
	if w.byPod[uid] == nil {
		w.byPod[uid] = &holdings{map[string]*sandbox{}, map[string]*container{}}
	}
	return w.byPod[uid]
}

func newWorld(seed uint64, dir string, trace func(string, ...any)) *world {
	return &world{
		luck: newLuck(seed), dir: dir, trace: trace, faulty: true, byPod: map[types.UID]*holdings{},
		sandboxes: map[string]*sandbox{}, containers: map[string]*container{}, stored: map[string]*v1.Pod{}, static: map[string]*v1.Pod{},
		volumes: map[types.UID]bool{}, claims: map[types.UID]bool{}, runs: map[string]int{},
		ended: map[types.UID]bool{}, done: map[types.UID]bool{}, edited: map[types.UID]bool{},
	}
}

// require notes a broken promise. The lock is held.
func (w *world) require(holds bool, format string, args ...any) {
	if !holds {
		w.broken = append(w.broken, fmt.Sprintf(format, args...))
		w.trace("BROKEN: "+format, args...)
	}
}

var errAway = status.Error(codes.Unavailable, "simulated failure")

// call is how every request of an agent reaches the world. It takes time, and may fail before or after
// its effect, or be the moment at which the agent is killed. effect runs under the lock.
func (a *agent) call(ctx context.Context, back *time.Time, name string, effect func() error) error {
	w := a.world
	w.mu.Lock()
	if w.instant {
		defer w.mu.Unlock()
		return effect()
	}
	dice, faulty, dead := a.dice(name), w.faulty, a.dead
	w.mu.Unlock()
	if dead {
		return errAway
	}
	delay, fate := upTo(dice, 20*time.Millisecond), dice.IntN(200)
	if !faulty {
		fate = 100
	} else if fate >= 197 {
		delay *= 200
	}
	// A request that is on its way takes effect even if its sender is killed, but not if it is called off.
	select {
	case <-time.After(delay):
	case <-ctx.Done():
		return ctx.Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if fate == 0 {
		a.kill()
	}
	if fate < 6 || back != nil && time.Now().Before(*back) {
		w.trace("%s: fails", name)
		return errAway
	}
	err := effect()
	w.trace("%s: %v", name, err)
	if fate == 6 {
		a.kill()
	}
	if fate < 10 || a.dead {
		return errAway
	}
	return err
}

func (w *world) err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var errs []error
	for _, promise := range w.broken {
		errs = append(errs, errors.New(promise))
	}
	return errors.Join(errs...)
}
