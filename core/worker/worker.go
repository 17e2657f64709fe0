package worker

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Runner does the I/O for one run of one pod.
type Runner interface {
	// Observe reads the runtime. The last result is passed back, to spare calls about what cannot have changed.
	// If only is set, nothing else is known to have changed.
	Observe(ctx context.Context, last Observed, only Launched) (Observed, error)
	// Do carries out an action. It may say, any number of times, what it is waiting for.
	// Calls overlap. A cancelled one returns soon, but first lets a runtime call that creates something finish.
	Do(ctx context.Context, action Action, waiting func(Failure)) Result
	// Complete adds what only the runner knows to a status. It does not block.
	Complete(pod *v1.Pod, status *v1.PodStatus)
}

// slowReading is when a runtime that has not answered counts as frozen. That much of each reading
// is always taken from a grace period, which therefore ends however slow the runtime is.
const slowReading = time.Second

// lastReadRetry bounds the wait for a runtime that is back. A reading that finds it away costs next to nothing.
const lastReadRetry = 500 * time.Millisecond

// worker acts on one Run.
type worker struct {
	runner Runner
	// report is nil for an orphan, which has no status.
	report func(pod *v1.Pod, status v1.PodStatus, finished bool)
	log    hclog.Logger
	wake   chan struct{} // tell signals it, and loop receives
	// stopped is closed once nothing of the pod runs.
	stopped chan struct{}

	// mu guards the rest, and is never held across I/O.
	mu        sync.Mutex
	run       *Run
	unread    unread                 // hints and actions add to it, and observe empties it
	outage    *Wait                  // set from a reading that fails until one succeeds
	announced bool                   // by announceDeletion
	inFlight  map[Key]inFlightAction // follow adds, and perform removes
}

type inFlightAction struct {
	revision string
	cancel   context.CancelFunc
}

// tell changes the run and wakes the worker. Any number of calls coalesce into one wake.
// It does nothing for a pod that has no worker.
func (w *worker) tell(change func(*Run)) {
	if w == nil {
		return
	}
	w.mu.Lock()
	change(w.run)
	w.mu.Unlock()
	w.rouse()
}

func (w *worker) rouse() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// hint asks for a reading, unless a sandbox is being created, whose end brings one.
func (w *worker) hint() {
	if w == nil {
		return
	}
	w.mu.Lock()
	due := !w.run.doing(RunSandbox)
	if due {
		w.unread.hinted = true
	} else {
		w.unread.putOff = append(w.unread.putOff, "")
	}
	w.mu.Unlock()
	if due {
		w.rouse()
	}
}

// hintStarted is hint for a sandbox or container that an action with that verb creates and starts. The event often
// comes just after the action's end, whose reading then answers it too.
func (w *worker) hintStarted(id string, unless Verb) {
	if w == nil {
		return
	}
	w.mu.Lock()
	due := !w.run.doing(unless) && w.run.observed.lacksStartOf(id)
	if due {
		w.unread.started = append(w.unread.started, id)
	} else if w.run.doing(unless) {
		w.unread.putOff = append(w.unread.putOff, id)
	}
	w.mu.Unlock()
	if due {
		w.rouse()
	}
}

// loop says whether the pod was forgotten, and returns only after all its actions have.
func (w *worker) loop(ctx context.Context) bool {
	var actions sync.WaitGroup
	defer actions.Wait()
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for ctx.Err() == nil {
		if !w.observe(ctx) {
			return false
		}
		wakeAt, state := w.step(ctx, &actions)
		if state == Forgotten {
			return true
		}
		if timer.Stop(); !wakeAt.IsZero() {
			timer.Reset(time.Until(wakeAt))
		}
		select {
		case <-w.wake:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return false
}

// observe reads the runtime if that is needed, for as long as it takes. Nothing is planned
// on a guess: while the runtime is away, the pod and its status stay as they are.
func (w *worker) observe(ctx context.Context) bool {
	for backOff := (wait.Backoff{Duration: firstRetry, Factor: 2, Cap: lastReadRetry, Steps: math.MaxInt}); ; {
		// This round answers every wake so far. One left over would cut the back-off short.
		select {
		case <-w.wake:
		default:
		}
		w.mu.Lock()
		last := w.run.observed
		if !w.unread.due(last) {
			w.unread.started = nil
			w.mu.Unlock()
			return true
		}
		only, hooked := w.unread.only(last), w.run.doing(PreStop) && w.outage == nil
		w.unread = unread{}
		w.mu.Unlock()
		due := time.Now().Add(slowReading)
		observed, err := w.runner.Observe(ctx, last, only)
		if now := time.Now(); hooked && now.After(due) {
			// A frozen runtime times a signal's grace from when it thaws, but a hook's is timed here.
			w.tell(func(r *Run) { r.RuntimeBack(due, now) })
		}
		if w.observed(observed, err) {
			return true
		}
		w.announceDeletion(ctx)
		select {
		case <-ctx.Done():
			return false
		case <-w.wake:
		case <-time.After(backOff.Step()):
		}
	}
}

// announceDeletion puts a deletion on record while the runtime is away, since the machine may lose power before it is
// back, and would then start the pod again.
func (w *worker) announceDeletion(ctx context.Context) {
	w.mu.Lock()
	pod, due := w.run.Pod(), w.run.deleted() && w.run.State() == Syncing && !w.announced
	w.announced = w.announced || due
	w.mu.Unlock()
	if due {
		w.runner.Do(ctx, Action{Key: Key{Verb: AnnounceEnd}, Pod: pod, Args: EndArgs{}}, func(Failure) {})
	}
}

func (w *worker) observed(observed Observed, err error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		if w.outage == nil {
			w.outage = &Wait{Verb: ReadRuntime, Since: time.Now()}
		}
		w.outage.Why.Message, w.unread.hinted = err.Error(), true
		return false
	}
	if w.outage != nil {
		w.run.RuntimeBack(w.outage.Since, time.Now())
	}
	w.outage = nil
	// If an action has ended meanwhile, this reading may be from before it.
	if w.unread.stale {
		w.unread.hinted = true // the next one must cover what this one was for
	} else {
		w.run.Observe(observed)
	}
	return true
}

// step advances the run, acts on its plan and reports its status.
func (w *worker) step(ctx context.Context, actions *sync.WaitGroup) (time.Time, State) {
	w.mu.Lock()
	if w.unread.stale {
		defer w.mu.Unlock()
		return time.Now(), w.run.State()
	}
	now, before := time.Now(), w.run.State()
	w.run.Advance(now)
	plan, state, pod := w.run.Plan(now), w.run.State(), w.run.Pod()
	w.follow(ctx, plan, actions, now)
	status, certain := w.run.Status(now)
	w.mu.Unlock()

	if state != before {
		w.log.Debug("pod is " + state.String())
	}
	if certain && w.report != nil && state != Forgotten {
		w.runner.Complete(pod, &status)
		w.report(pod, status, state >= Finished)
	}
	if before < Terminated && state >= Terminated {
		close(w.stopped)
	}
	return plan.Wake, state
}

// follow makes the actions in flight those of the plan.
func (w *worker) follow(ctx context.Context, plan Plan, actions *sync.WaitGroup, now time.Time) {
	wanted := make(map[Key]string, len(plan.Actions))
	for _, action := range plan.Actions {
		wanted[action.Key] = action.Revision
		if _, busy := w.inFlight[action.Key]; busy {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		w.inFlight[action.Key] = inFlightAction{action.Revision, cancel}
		w.run.Began(action, now)
		if action.Verb == PreStop {
			// A hook waits for a runtime that is away, so only a reading can stop the grace period's clock.
			w.unread.hinted = true
			w.rouse()
		}
		actions.Go(func() {
			defer cancel()
			w.perform(ctx, action)
		})
	}
	for key, action := range w.inFlight {
		if revision, listed := wanted[key]; !listed || revision != action.revision {
			action.cancel()
		}
	}
}

// waiting wakes the worker only for a resize, whose reason is in the status. A start gives a dozen other reasons.
func (w *worker) waiting(key Key, why Failure) {
	w.mu.Lock()
	w.run.Waiting(key, why)
	w.mu.Unlock()
	if key.Verb == Allocate {
		w.rouse()
	}
}

func (w *worker) perform(ctx context.Context, action Action) {
	result := w.runner.Do(ctx, action, func(why Failure) { w.waiting(action.Key, why) })
	w.tell(func(r *Run) {
		delete(w.inFlight, action.Key)
		// A probe's result may be about a container that has just exited.
		probed := (action.Verb.isProbe() || action.Verb == Settle && !result.Alive) && ctx.Err() == nil
		// A pull's long back-off is for a registry's failure, and only a reading tells that from the runtime's.
		pullFailed := action.Verb == Pull && result.Failure != nil && ctx.Err() == nil
		if action.Verb.changesRuntime() || action.Verb == StopSandbox || probed || pullFailed {
			result.Launched.NeedsPID = result.Launched.ContainerID != "" && settles(action.Container)
			w.unread.actionEnded(result.Launched)
		}
		if result.Failure != nil && ctx.Err() != nil {
			r.Abandoned(action.Key)
			return
		}
		r.Ended(action.Key, result, time.Now())
	})
}
