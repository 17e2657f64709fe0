package runner

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/cluster/kube"
	"github.com/kernlet/kernlet/core/internal/pod/hooks"
	"github.com/kernlet/kernlet/core/internal/runtime/criconfig"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

func (r *runner) runSandbox(
	ctx context.Context, action worker.Action, attempt uint32, waiting func(string),
) (id string, _ error) {
	pod := action.Pod
	if !pod.Spec.HostNetwork {
		err := r.Machine.AwaitNetwork(ctx, func(why string) {
			waiting(why)
			r.record(action, v1.EventTypeWarning, "NetworkNotReady", "network is not ready: "+why)
		})
		if err != nil {
			return "", err
		}
	}
	handler, err := r.runtimeHandler(ctx)
	if err != nil {
		return "", err
	}
	if err := r.checkRuntime(pod, handler); err != nil {
		return "", err
	}
	waiting("the dns plugin has not answered")
	config, err := r.newSandboxConfig(ctx, pod, attempt)
	if err != nil {
		return "", err
	}
	// Also again for each later sandbox: a reboot empties the cgroups, and may empty the logs.
	err = errors.Join(r.Dirs.Create(pod), r.Hooks.Acquire(ctx, hooks.WithSandbox, pod, waiting), ctx.Err())
	if err != nil {
		return "", err
	}
	if attempt > 0 {
		r.record(action, v1.EventTypeNormal, "SandboxChanged", "Pod sandbox changed, it will be killed and re-created.")
	}
	waiting("the runtime's RunPodSandbox, which sets up the pod's network, has not returned")
	request := &runtimeapi.RunPodSandboxRequest{Config: config, RuntimeHandler: handler}
	reply, err := r.Runtime.Runtime.RunPodSandbox(context.WithoutCancel(ctx), request)
	r.countSandbox(err)
	return reply.GetPodSandboxId(), err
}

func (r *runner) runtimeHandler(ctx context.Context) (string, error) {
	name := r.first.Spec.RuntimeClassName
	if handler, known := r.knownHandler(); known {
		return handler, nil
	}
	if r.Client == nil {
		return "", errors.New("spec.runtimeClassName needs an API server, and the node has none")
	}
	class, err := kube.For[nodev1.RuntimeClass](r.Client, nodev1.SchemeGroupVersion, "runtimeclasses", "").Get(ctx, *name)
	if err != nil {
		return "", fmt.Errorf("RuntimeClass %q: %w", *name, err)
	}
	r.handler.Store(&class.Handler)
	return class.Handler, nil
}

func (r *runner) knownHandler() (string, bool) {
	if handler := r.handler.Load(); handler != nil {
		return *handler, true
	}
	class := r.first.Spec.RuntimeClassName
	return "", class == nil || *class == ""
}

// checkRuntime refuses what an older runtime would silently leave out.
func (r *runner) checkRuntime(pod *v1.Pod, handler string) error {
	facts := r.Runtime.Facts()
	if podspec.HasUserNamespace(pod) && !facts.Handler(handler).GetUserNamespaces() {
		return fmt.Errorf("spec.hostUsers is false, but the runtime handler %q has no user namespaces", handler)
	}
	if podspec.HasStrictGroups(pod) && !facts.Features.GetSupplementalGroupsPolicy() {
		return fmt.Errorf("spec.securityContext.supplementalGroupsPolicy is Strict, which %s %s cannot do",
			facts.Name, facts.Version)
	}
	return nil
}

func (r *runner) newSandboxConfig(
	ctx context.Context, pod *v1.Pod, attempt uint32,
) (*runtimeapi.PodSandboxConfig, error) {
	dns, err := r.DNS.ForPod(ctx, pod)
	if err != nil {
		return nil, err
	}
	sandbox := criconfig.Sandbox{Attempt: attempt, LogDir: r.Dirs.LogDir(pod), DNS: dns}
	for _, hook := range hooks.Implementing[hooks.SandboxConfigurer](r.Hooks) {
		if err := hook.ConfigureSandbox(pod, &sandbox); err != nil {
			return nil, err
		}
	}
	config, err := r.Config.Sandbox(pod, sandbox)
	r.sandboxConfig.Store(config)
	return config, err
}

// currentSandboxConfig is what CreateContainer must be given again. An ephemeral container is newer than the config
// that was kept, and the runtime refuses a privileged one unless the config allows for it.
func (r *runner) currentSandboxConfig(ctx context.Context, action startAction) (*runtimeapi.PodSandboxConfig, error) {
	config := r.sandboxConfig.Load()
	if config != nil && config.GetMetadata().GetAttempt() == action.Sandbox.Attempt &&
		action.Container.Role != podspec.Ephemeral {
		return config, nil
	}
	return r.newSandboxConfig(ctx, action.Pod, action.Sandbox.Attempt)
}

// podIPs puts a sandbox's addresses in the order of the pod's status.
func (r *runner) podIPs(ctx context.Context, pod *v1.Pod, ofSandbox []string) []string {
	if pod.Spec.HostNetwork {
		return r.Machine.AwaitHostIPs(ctx)
	}
	if len(ofSandbox) < 2 {
		return ofSandbox
	}
	return podspec.OrderIPs(ofSandbox, r.Machine.AwaitHostIPs(ctx))
}

func (r *runner) podIP(ctx context.Context, pod *v1.Pod, ofSandbox []string) string {
	if ips := r.podIPs(ctx, pod, ofSandbox); len(ips) > 0 {
		return ips[0]
	}
	return ""
}
