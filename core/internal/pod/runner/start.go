package runner

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/cluster/objects"
	"github.com/kernlet/kernlet/core/internal/pod/env"
	"github.com/kernlet/kernlet/core/internal/pod/hooks"
	"github.com/kernlet/kernlet/core/internal/pod/poddir"
	"github.com/kernlet/kernlet/core/internal/pod/probe"
	"github.com/kernlet/kernlet/core/internal/pod/support"
	"github.com/kernlet/kernlet/core/internal/runtime/criconfig"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/podspec/envvars"
	"github.com/kernlet/kernlet/core/worker"
)

type startAction struct {
	worker.Action
	worker.StartArgs
}

// start creates a container, starts it and runs its postStart hook, leaving out what is done.
func (r *runner) start(ctx context.Context, action startAction, waiting func(string)) worker.Result {
	pod, c, id := action.Pod, action.Container, action.ID
	if action.Running {
		return r.postStart(ctx, action, id, waiting)
	}
	fail := func(reason string, err error) worker.Result {
		if ctx.Err() == nil {
			r.countUserNamespaceError()
		}
		return worker.Result{Failure: failure(reason, r.warn(ctx, action.Action, "Failed", "Error", err))}
	}
	// Calling off a create or a start would leave a container that looks as if it had crashed.
	detached := context.WithoutCancel(ctx)
	retried := r.noteTry(action)
	if id == "" {
		request, err := r.createRequest(ctx, action, waiting)
		if err = errors.Join(err, ctx.Err()); err != nil {
			result := fail("CreateContainerConfigError", err)
			_, result.Failure.HooksStale = errors.AsType[hooks.StaleError](err)
			return result
		}
		waiting("the runtime's CreateContainer has not returned")
		created, err := r.Runtime.Runtime.CreateContainer(detached, request)
		if err != nil {
			result := fail("CreateContainerError", err)
			result.Failure.ImageGone = !r.hasImages(ctx, action.Images)
			return result
		}
		id = created.GetContainerId()
		r.record(action.Action, v1.EventTypeNormal, "Created", "Created container: "+c.Name)
	}
	waiting("its CPUs are being set")
	afterStart, err := r.Hooks.BeforeStart(ctx, pod, c.Name, id)
	if err != nil {
		return fail("RunContainerError", err)
	}
	waiting("the runtime's StartContainer has not returned")
	r.linkLog(action, id, retried)
	hooked := c.Lifecycle != nil && c.Lifecycle.PostStart != nil
	if hooked {
		r.mark(action.Action, id, poddir.PostStartPending, true)
	}
	_, err = r.Runtime.Runtime.StartContainer(detached, &runtimeapi.StartContainerRequest{ContainerId: id})
	afterStart()
	r.metrics.started(c.Role, err)
	if err != nil {
		result := fail("RunContainerError", err)
		if hooked {
			result.PostStartPending = id
		}
		return result
	}
	r.record(action.Action, v1.EventTypeNormal, "Started", "Started container "+c.Name)
	if !hooked {
		return worker.Result{Launched: worker.Launched{SandboxID: action.Sandbox.ID, ContainerID: id}}
	}
	return r.postStart(ctx, action, id, waiting)
}

// noteTry says whether this agent or an earlier one may have tried the same attempt before.
func (r *runner) noteTry(action startAction) bool {
	if last, known := r.lastAttempt.Swap(action.Container.Name, action.Attempt); known {
		return last == action.Attempt
	}
	return r.Dirs.HasLogDir(action.Pod, action.Container.Name)
}

func (r *runner) linkLog(action startAction, id string, retried bool) {
	pod, name := action.Pod, action.Container.Name
	logName := criconfig.LogName(name, action.Attempt)
	err := r.Dirs.LinkLog(pod, name, id, logName)
	if retried {
		err = errors.Join(err, r.Dirs.RemoveOtherLinks(pod, name, id, logName))
	}
	if err != nil {
		r.Log.Warn("could not link a container's log", "pod", podspec.FullName(pod), "container", name, "error", err)
	}
}

func (r *runner) postStart(ctx context.Context, action startAction, id string, waiting func(string)) worker.Result {
	waiting("its postStart hook has not finished")
	ip := r.podIP(ctx, action.Pod, action.Sandbox.IPs)
	target := probe.Target{Pod: action.Pod, Container: action.Container, ID: id, IP: ip}
	err := r.Prober.Hook(ctx, target, action.Container.Lifecycle.PostStart)
	if err == nil {
		r.mark(action.Action, id, poddir.PostStartPending, false)
	} else if r.warn(ctx, action.Action, "FailedPostStartHook", "PostStartHook failed", err) != nil && ctx.Err() == nil {
		return worker.Result{PostStartFailed: id}
	}
	return worker.Result{}
}

func (r *runner) hasImages(ctx context.Context, needed worker.Images) bool {
	for _, ref := range needed.Volumes {
		if !r.Images.Has(ctx, ref) {
			return false
		}
	}
	return r.Images.Has(ctx, needed.Ref)
}

func (r *runner) createRequest(
	ctx context.Context, action startAction, waiting func(string),
) (*runtimeapi.CreateContainerRequest, error) {
	pod, c := action.Pod, action.Container
	if c.Role == podspec.Ephemeral {
		if err := support.CheckContainer(c.Container, r.Admitter.Rules.OS); err != nil {
			return nil, err
		}
		if c.Target != "" && action.TargetID == "" {
			return nil, fmt.Errorf("its target container %s has not started", c.Target)
		}
	}
	sandbox, err := r.currentSandboxConfig(ctx, action)
	if err != nil {
		return nil, err
	}
	made := criconfig.Container{
		Attempt: action.Attempt, Crashes: action.Crashes, Round: action.Round,
		Images: action.Images, TargetID: action.TargetID,
	}
	waiting("its environment variables are being read")
	if made.Env, err = r.environment(ctx, action); err != nil {
		return nil, err
	}
	r.keepForProbes(action, made.Env)
	waiting("its volumes are being checked")
	if made.Container, err = r.resolveRecursiveReadOnly(ctx, c); err != nil {
		return nil, err
	}
	for _, hook := range hooks.Implementing[hooks.ContainerConfigurer](r.Hooks) {
		if err := hook.ConfigureContainer(ctx, pod, &made, waiting); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(addImageVolumes(pod, &made), r.addNodeFiles(ctx, action, &made)); err != nil {
		return nil, err
	}
	config, err := r.Config.Container(pod, made)
	if err != nil {
		return nil, err
	}
	request := &runtimeapi.CreateContainerRequest{PodSandboxId: action.Sandbox.ID, Config: config, SandboxConfig: sandbox}
	return request, r.Dirs.CreateLogDir(pod, c.Name)
}

func (r *runner) environment(ctx context.Context, action startAction) (envvars.Variables, error) {
	services, err := r.services(ctx, action.Pod)
	if err != nil {
		return nil, err
	}
	variables, err := env.Sources{
		Pod: action.Pod, PodIPs: r.podIPs(ctx, action.Pod, action.Sandbox.IPs),
		HostIPs:     func() []string { return r.Machine.AwaitHostIPs(ctx) },
		Allocatable: r.Machine.Node().Status.Allocatable, Services: services,
		Get: func(ctx context.Context, key objects.Key) (metav1.Object, error) {
			return r.Objects.Get(ctx, r.first.UID, key)
		},
		VolumeDir: func(name string) (string, error) { return r.VolumePath(action.Pod.UID, name) },
	}.Resolve(ctx, action.Container.Container)
	if missing, is := errors.AsType[*env.MissingError](err); is {
		r.retryWhenThere(*missing)
	}
	return variables, err
}

// retryWhenThere watches for a missing ConfigMap, Secret or key, so that the container need not sit out its back-off.
func (r *runner) retryWhenThere(missing env.MissingError) {
	if _, watched := r.awaited.LoadOrStore(missing, true); watched {
		return
	}
	go func() {
		env.Await(r.life, r.Objects, missing)
		r.awaited.Delete(missing)
		r.retry()
	}()
}
