package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/cluster/events"
	"github.com/kernlet/kernlet/core/internal/pod/admit"
	"github.com/kernlet/kernlet/core/internal/pod/hooks"
	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

// runner serves one run of one pod.
type runner struct {
	*Factory
	life  context.Context //nolint:containedctx // the run's, for watches that outlast the action that began them
	retry func()          // has the worker try failed starts again at once
	// first is the pod as it arrived, for what cannot change.
	first   *v1.Pod
	arrived time.Time
	ticket  *admit.Ticket // taken by Open, and ended by admission or the pod's end

	// sandboxConfig is kept from RunSandbox for the containers' sake, and is nil after an agent restart.
	sandboxConfig atomic.Pointer[runtimeapi.PodSandboxConfig]
	handler       atomic.Pointer[string] // once the RuntimeClass has been read
	startTimed    bool                   // only Complete, on the worker's goroutine, uses it
	oom           oomLedger              // only Observe, on the same goroutine, uses it
	awaited       sync.Map               // each env.MissingError that retryWhenThere is watching for
	logged        atomic.Value           // the verb of the last clean-up that failed
	readingAhead  sync.Once              // admission is repeated until it succeeds
	memory        memory
	work          workClock
	probeEnv      sync.Map // a startedWith for each container whose probes refer to variables, by name
	lastAttempt   sync.Map // the attempt that was last started or tried, by container name
	signalled     sync.Map // the IDs of containers that got their stop signal from a runtime that has since died

	userNamespaceUnfailed atomic.Bool // the newest sandbox has a user namespace, and no error was counted for it
}

// Open returns the runner for a new run of a pod.
func (f *Factory) Open(ctx context.Context, pod *v1.Pod, retry func()) worker.Runner {
	// Others take their room when they are admitted, at the sizes on record.
	if pod.Status.StartTime != nil && !podspec.IsTerminal(pod.Status.Phase) && podspec.ReportedSizesAreSure(pod) {
		f.Admitter.Restore(pod)
	}
	// An orphan that is known from its record holds its room and host ports until it has stopped.
	if podspec.IsStatic(pod) && pod.DeletionTimestamp != nil {
		f.Admitter.Restore(pod)
		f.Admitter.Leaving(pod.UID)
	}
	f.Objects.AddPod(ctx, pod.UID)
	r := &runner{Factory: f, life: ctx, retry: retry, first: pod, arrived: time.Now(), ticket: f.Admitter.Arrive(pod)}
	r.work = workClock{observe: f.metrics.worked, arrived: r.arrived}
	return traced(ctx, f.Tracer, pod, r)
}

func (r *runner) Observe(
	ctx context.Context, last worker.Observed, only worker.Launched,
) (observed worker.Observed, err error) {
	enough := false
	if only.SandboxID != "" {
		observed, enough, err = r.Runtime.ObserveLaunched(ctx, last, only)
	}
	if err == nil && !enough {
		observed, err = r.Runtime.Observe(ctx, r.first.UID, last, r.terminationMessage)
	}
	if err == nil && podspec.IsSafeUID(r.first.UID) {
		r.addCheckpointed(&observed, !enough && len(last.Sandboxes) == 0)
		r.addMissedOOMKills(&observed)
	}
	return observed, err
}

func (r *runner) Do(ctx context.Context, action worker.Action, waiting func(worker.Failure)) worker.Result {
	began := time.Now()
	result := r.do(ctx, action, waiting)
	if result.Failure == nil || ctx.Err() == nil {
		r.work.ended(action, result, began, time.Now())
	}
	return result
}

func (r *runner) do(ctx context.Context, action worker.Action, waiting func(worker.Failure)) worker.Result {
	var err error
	switch args := action.Args.(type) {
	case worker.AdmitArgs:
		return r.admit(ctx, action, args, waiting)
	case worker.PullArgs:
		return r.pull(ctx, action, args.Reuse, withMessage(waiting))
	case worker.StartArgs:
		return r.start(ctx, startAction{action, args}, withMessage(waiting))
	case worker.ProbeArgs:
		return r.probe(ctx, action, args, withMessage(waiting))
	case worker.Hook:
		hook := r.Hooks.ByVerb(action.Pod, action.Verb)
		err = hook.Acquire(ctx, action.Pod, withMessage(waiting))
		if plan := hook.Plan(action.Pod); plan.EventReason != "" {
			err = r.warn(ctx, action, plan.EventReason, plan.EventPrefix, err)
		}
	case worker.SandboxArgs:
		id, err := r.runSandbox(ctx, action, args.Attempt, withMessage(waiting))
		err = r.warn(ctx, action, "FailedCreatePodSandBox", "Failed to create pod sandbox", err)
		return worker.Result{Launched: worker.Launched{SandboxID: id}, Failure: failure("", err)}
	case worker.SettleArgs:
		return r.settle(ctx, action.Target, args)
	case worker.AwaitAPIArgs:
		withMessage(waiting)(args.Why)
		<-ctx.Done()
		err = ctx.Err()
	case worker.BackOffArgs:
		r.announceBackOff(action, args)
	case worker.ResizeArgs:
		err = r.warn(ctx, action, "ResizeError", "Pod resize error", r.resize(ctx, action, args))
	case worker.EndArgs:
		r.announceEnd(action, args.Termination)
	case worker.StopArgs:
		err = r.stop(ctx, action, args)
	case worker.RemoveArgs:
		err = r.logOnce(ctx, action, r.removeContainer(ctx, action, args.Attempt))
	default:
		err = r.doPlain(ctx, action, waiting)
	}
	return worker.Result{Failure: failure("", err)}
}

// doPlain is Do for the actions that have no Args.
func (r *runner) doPlain(ctx context.Context, action worker.Action, waiting func(worker.Failure)) error {
	pod, runtime := action.Pod, r.Runtime.Runtime
	switch action.Verb {
	case worker.AwaitImage:
		return r.awaitImage(ctx, action)
	case worker.AwaitStart:
		// If the container comes up, the runtime's event ends the action.
		const slowStart = 15 * time.Second
		notify.Sleep(ctx, slowStart)
		return ctx.Err()
	case worker.Remember:
		return r.logOnce(ctx, action, r.remember(ctx, pod))
	case worker.Allocate:
		return r.allocate(ctx, action, waiting)
	case worker.StopSandbox:
		_, err := runtime.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: action.Target})
		return r.warn(ctx, action, "FailedKillPod", "Failed to stop pod sandbox", ignoreNotFound(err))
	case worker.RemoveSandbox:
		_, err := runtime.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: action.Target})
		return r.logOnce(ctx, action, ignoreNotFound(err))
	case worker.Release:
		return r.logOnce(ctx, action, r.release(ctx, pod))
	case worker.TearDown:
		return r.logOnce(ctx, action, r.Hooks.Release(ctx, hooks.AtTearDown, pod))
	case worker.RemoveLogs:
		return r.logOnce(ctx, action, r.Dirs.RemoveLogs(pod))
	case worker.Purge:
		return r.logOnce(ctx, action, r.purge(ctx, pod))
	default:
		return fmt.Errorf("no runner for %q", action.Verb)
	}
}

func withMessage(waiting func(worker.Failure)) func(string) {
	return func(why string) { waiting(worker.Failure{Message: why}) }
}

func failure(reason string, err error) *worker.Failure {
	if err == nil {
		return nil
	}
	return &worker.Failure{Reason: reason, Message: cri.Message(err)}
}

func ignoreNotFound(err error) error {
	if cri.IsNotFound(err) {
		return nil
	}
	return err
}

func (r *runner) record(action worker.Action, eventType, reason, message string) {
	path := ""
	if action.Container.Container != nil {
		path = action.Container.FieldPath()
	}
	// An orphan that has no containers in its spec has no object for an event to be about.
	if len(action.Pod.Spec.Containers) > 0 {
		r.Events.Record(events.Pod(action.Pod, path), eventType, reason, message)
	}
}

// warn records an error as an event, unless the action was called off, and returns it.
func (r *runner) warn(ctx context.Context, action worker.Action, reason, what string, err error) error {
	if err != nil && ctx.Err() == nil {
		r.record(action, v1.EventTypeWarning, reason, what+": "+cri.Message(err))
	}
	return err
}

// logOnce is warn for clean-up, which may outlast the pod that an event would be about.
func (r *runner) logOnce(ctx context.Context, action worker.Action, err error) error {
	if err != nil && ctx.Err() == nil && r.logged.Swap(action.Verb) != action.Verb {
		r.Log.Warn("could not "+string(action.Verb)+"; will retry", "pod", podspec.FullName(action.Pod),
			"uid", action.Pod.UID, "error", cri.Message(err))
	}
	return err
}

func (r *runner) admit(
	ctx context.Context, action worker.Action, args worker.AdmitArgs, waiting func(worker.Failure),
) worker.Result {
	pod, adopted := action.Pod, args.Adopted
	if adopted {
		r.restore(pod, args.Cold)
		r.Admitter.Restore(pod)
		r.Cgroups.Adopt(pod)
		r.readingAhead.Do(func() { go r.readAhead(pod) })
		r.ticket.End()
	} else if refusal, err := r.Admitter.Admit(ctx, pod, r.ticket, waiting); refusal != nil || err != nil {
		return worker.Result{Refusal: refusal, Failure: failure("", err)}
	}
	if err := r.Dirs.Create(pod); err != nil {
		err = r.warn(ctx, action, "FailedMount", "Failed to make the pod's folder", err)
		return worker.Result{Failure: failure("", err)}
	}
	r.recordSizes(action)
	if podspec.IsStatic(pod) {
		// The next agent can then stop it in good order, when its manifest no longer says how.
		r.logUnrecorded(action.Pod, r.Dirs.SaveStatic(pod))
	}
	err := r.Hooks.Admit(ctx, pod, args.Started, withMessage(waiting))
	// A pod that is running is never ended for the sake of a plugin that is not back yet.
	reason, wait := "UnexpectedAdmissionError", adopted
	if refusal, is := errors.AsType[hooks.Refusal](err); is {
		if reason, wait = refusal.Admission(); wait {
			return worker.Result{Failure: failure(reason, r.warn(ctx, action, reason, "Waiting for admission", err))}
		}
	}
	if err != nil && !wait && ctx.Err() == nil {
		return worker.Result{Refusal: admit.Refuse(reason, err.Error())}
	}
	return worker.Result{Failure: failure("", err)}
}

func (r *runner) announceBackOff(action worker.Action, args worker.BackOffArgs) {
	if args.Crashed {
		r.record(action, v1.EventTypeWarning, "BackOff", args.Message)
		return
	}
	r.record(action, v1.EventTypeNormal, "BackOff", args.Message)
	r.record(action, v1.EventTypeWarning, "Failed", "Error: "+worker.ReasonPullBackOff)
}

func (r *runner) announceEnd(action worker.Action, termination *worker.Termination) {
	// A static pod starts again after the shutdown that ends it.
	if termination != nil && !podspec.IsStatic(action.Pod) {
		r.logUnrecorded(action.Pod, r.Dirs.SaveTermination(action.Pod.UID, *termination))
	}
	r.Admitter.Leaving(action.Pod.UID)
	r.ticket.End()
	r.retire(action)
	switch {
	case termination == nil:
	case termination.Reason == worker.ReasonDeadlineExceeded:
		r.record(action, v1.EventTypeNormal, termination.Reason, termination.Message)
	default:
		r.record(action, v1.EventTypeWarning, termination.Reason,
			strings.TrimPrefix(termination.Message, admit.RefusalPrefix))
	}
}

func (r *runner) release(ctx context.Context, pod *v1.Pod) error {
	if err := r.Hooks.Release(ctx, hooks.AfterStop, pod); err != nil {
		return err
	}
	r.Admitter.Release(pod.UID)
	return nil
}

func (r *runner) purge(ctx context.Context, pod *v1.Pod) error {
	if err := r.Dirs.Remove(pod); err != nil {
		return err
	}
	r.Prober.Metrics.Forget(pod)
	return r.Hooks.Release(ctx, hooks.AfterRemoval, pod)
}
