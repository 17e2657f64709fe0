// Package hooks holds what a pod acquires before it runs and gives back afterwards.
//
// A new per-pod concern is a type that implements Hook, and a line in the List that the agent builds.
package hooks

import (
	"cmp"
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/internal/runtime/criconfig"
	"github.com/kernlet/kernlet/core/worker"
)

// Hook is something that a pod holds. Acquire and Release are retried until they succeed, and repeated after a
// crash. Release is called for every pod, even one that acquired nothing or of which only the UID is known.
type Hook interface {
	// Plan says when the other two are called. It does no I/O.
	Plan(pod *v1.Pod) Plan
	// Acquire may say, any number of times, what it is waiting for.
	Acquire(ctx context.Context, pod *v1.Pod, waiting func(why string)) error
	Release(ctx context.Context, pod *v1.Pod) error
}

// Container is what a container's config is made from.
type Container = criconfig.Container

// These interfaces are optional.
type (
	// ContainerConfigurer adds to each container's config. The spec that it sees has recursiveReadOnly settled.
	ContainerConfigurer interface {
		ConfigureContainer(ctx context.Context, pod *v1.Pod, c *Container, waiting func(why string)) error
	}
	// SandboxConfigurer adds to each sandbox's config.
	SandboxConfigurer interface {
		ConfigureSandbox(pod *v1.Pod, sandbox *criconfig.Sandbox) error
	}
	// StartPreparer acts between a container's creation and its start. The function is called after the start.
	StartPreparer interface {
		BeforeStart(ctx context.Context, pod *v1.Pod, container, id string) (after func(), err error)
	}
	// Adopter replaces Acquire at the admission of a pod that an earlier agent has started.
	Adopter interface {
		Adopt(ctx context.Context, pod *v1.Pod) error
	}
	// ResizeChecker says why a pod can never have the size in its spec. It does not block.
	ResizeChecker interface {
		CheckResize(pod *v1.Pod) error
	}
	// HealthReporter adds to a container's allocatedResourcesStatus. It does not block.
	HealthReporter interface {
		Health(pod *v1.Pod, c *v1.Container) []v1.ResourceStatus
	}
)

// Plan places a hook in one pod's life.
type Plan struct {
	Acquire AcquireStage
	Release ReleaseStage

	// The rest is for a hook that is an action of its own: BeforeSandbox or BesideSandbox.

	// Verb names the action in kernlet explain. No two hooks share one.
	Verb worker.Verb
	// Repeat acquires again when the pod is edited, and after a StaleError.
	Repeat bool
	// EventReason, if set, makes each failure a warning event whose message begins with EventPrefix.
	EventReason, EventPrefix string
}

// AcquireStage is when Acquire is called.
type AcquireStage int

const (
	// NotNeeded is for a pod that has no use for the hook.
	NotNeeded AcquireStage = iota
	// AtAdmission is the last step of admission. An error rejects a new pod.
	AtAdmission
	// BeforeSandbox runs beside other hooks and image pulls. The sandbox waits for it.
	BeforeSandbox
	// BesideSandbox runs beside the sandbox's creation too. Only containers wait for it.
	BesideSandbox
	// WithSandbox is a step of creating each sandbox, for what is quick and may be lost in a reboot.
	WithSandbox
)

// ReleaseStage is when Release is called.
type ReleaseStage int

const (
	// AfterStop is once nothing runs. The pod's phase is not terminal until it has succeeded.
	AfterStop ReleaseStage = iota
	// AtTearDown follows. The pod is not deleted from the API server until it has succeeded.
	AtTearDown
	// AfterRemoval is once the pod's folder is gone.
	AfterRemoval
)

// Refusal is an error at admission that has a reason of its own, and may keep the pod waiting instead of failing it.
type Refusal interface {
	error
	Admission() (reason string, wait bool)
}

// StaleError is how ConfigureContainer says that what was acquired may no longer be there.
type StaleError struct{ Cause error }

func (e StaleError) Error() string { return e.Cause.Error() }

// List is a node's hooks. Those of one stage that are no actions of their own are acquired in its order.
// All are released in reverse.
type List []Hook

// Actions lists the hooks that a pod's worker runs side by side.
func (l List) Actions(pod *v1.Pod) (actions []worker.Hook) {
	for _, hook := range l {
		if plan := hook.Plan(pod); plan.Acquire == BeforeSandbox || plan.Acquire == BesideSandbox {
			first := plan.Acquire == BeforeSandbox
			actions = append(actions, worker.Hook{Verb: plan.Verb, BeforeSandbox: first, Repeat: plan.Repeat})
		}
	}
	return actions
}

// ByVerb returns the hook behind one of Actions.
func (l List) ByVerb(pod *v1.Pod, verb worker.Verb) Hook {
	return l[slices.IndexFunc(l, func(hook Hook) bool { return hook.Plan(pod).Verb == verb })]
}

// Acquire calls the hooks of a stage, and stops at the first that fails.
func (l List) Acquire(ctx context.Context, stage AcquireStage, pod *v1.Pod, waiting func(string)) error {
	for _, hook := range l {
		if hook.Plan(pod).Acquire == stage {
			if err := hook.Acquire(ctx, pod, waiting); err != nil {
				return err
			}
		}
	}
	return nil
}

// Admit is Acquire for the stage AtAdmission.
func (l List) Admit(ctx context.Context, pod *v1.Pod, started bool, waiting func(string)) (err error) {
	for _, hook := range l {
		if adopter, adopts := hook.(Adopter); adopts && started {
			err = adopter.Adopt(ctx, pod)
		} else {
			err = List{hook}.Acquire(ctx, AtAdmission, pod, waiting)
		}
		if err != nil {
			break
		}
	}
	return err
}

// BeforeStart calls each StartPreparer. It also fails if ctx has ended.
func (l List) BeforeStart(ctx context.Context, pod *v1.Pod, container, id string) (after func(), err error) {
	var pending []func()
	after = func() {
		for _, call := range pending {
			call()
		}
	}
	for _, hook := range Implementing[StartPreparer](l) {
		var call func()
		if call, err = hook.BeforeStart(ctx, pod, container, id); err != nil {
			break
		}
		pending = append(pending, call)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		after()
	}
	return after, err
}

// Release calls the hooks of a stage, and goes on past those that fail.
func (l List) Release(ctx context.Context, stage ReleaseStage, pod *v1.Pod) error {
	var errs []error
	for _, hook := range slices.Backward(l) {
		if hook.Plan(pod).Release == stage {
			errs = append(errs, hook.Release(ctx, pod))
		}
	}
	return errors.Join(errs...)
}

// Implementing returns the hooks that have an optional interface.
func Implementing[T any](l List) (found []T) {
	for _, hook := range l {
		if optional, is := hook.(T); is {
			found = append(found, optional)
		}
	}
	return found
}
