package runner

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/pod/hooks"
	"github.com/kernlet/kernlet/core/internal/pod/poddir"
	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

func (r *runner) allocate(ctx context.Context, action worker.Action, waiting func(worker.Failure)) error {
	told := ""
	tell := func(why worker.Failure) {
		waiting(why)
		if why.Reason != told {
			r.record(action, v1.EventTypeWarning, "Resize"+why.Reason, why.Message)
		}
		told = why.Reason
	}
	for _, hook := range hooks.Implementing[hooks.ResizeChecker](r.Hooks) {
		if err := hook.CheckResize(action.Pod); err != nil {
			tell(worker.Failure{Reason: v1.PodReasonInfeasible, Message: err.Error()})
			<-ctx.Done()
			return ctx.Err()
		}
	}
	err := r.Admitter.Resize(ctx, action.Pod, tell)
	if err == nil {
		r.recordSizes(action)
		r.record(action, v1.EventTypeNormal, "ResizeStarted", "Pod resize started")
	}
	return err
}

// resize keeps the pod's cgroup at least as large as its containers' at every moment.
func (r *runner) resize(ctx context.Context, action worker.Action, args worker.ResizeArgs) error {
	pod := action.Pod
	if err := r.checkPodShrink(ctx, pod, args); err != nil {
		return err
	}
	if err := r.Cgroups.Widen(pod); err != nil {
		return err
	}
	for _, ctr := range args.Containers {
		c, _ := podspec.Find(pod, ctr.Name)
		if err := r.checkShrink(ctx, pod, c, ctr); err != nil {
			return err
		}
		r.logUnrecorded(action.Pod, r.Dirs.SetMark(pod.UID, c.Name, ctr.ID, poddir.Updated, true))
		if _, err := r.Runtime.Runtime.UpdateContainerResources(ctx, r.Config.Update(pod, c, ctr.ID)); err != nil {
			return fmt.Errorf("container %s: %s", c.Name, cri.Message(err))
		}
	}
	if err := r.Cgroups.Fit(pod); err != nil {
		return err
	}
	if containers, overhead := r.Config.SandboxResources(pod); containers != nil && args.SandboxID != "" {
		request := &runtimeapi.UpdatePodSandboxResourcesRequest{
			PodSandboxId: args.SandboxID, Resources: containers, Overhead: overhead,
		}
		// CRI defines this as a notice, whose failure does not undo the resize.
		_, err := r.Runtime.Runtime.UpdatePodSandboxResources(ctx, request)
		if err != nil && status.Code(err) != codes.Unimplemented {
			r.Log.Debug("the runtime did not take a sandbox's new size", "pod", podspec.FullName(pod), "error", cri.Message(err))
		}
	}
	if !args.Quiet {
		r.record(action, v1.EventTypeNormal, "ResizeCompleted", "Pod resize completed")
	}
	return nil
}

// checkShrink keeps a lower memory limit from killing the container that it is for.
func (r *runner) checkShrink(ctx context.Context, pod *v1.Pod, c podspec.Container, ctr worker.Container) error {
	limits := podspec.Inheriting(c.Resources, podspec.PodLimits(pod)).Limits
	if !podspec.LowersMemory(podspec.Inheriting(ctr.Resources, ctr.PodLimits).Limits, limits) {
		return nil
	}
	stats, err := r.Runtime.Runtime.ContainerStats(ctx, &runtimeapi.ContainerStatsRequest{ContainerId: ctr.ID})
	if err != nil {
		return fmt.Errorf("reading the memory use of container %s: %s", c.Name, cri.Message(err))
	}
	return checkFits("container "+c.Name, limits, stats.GetStats())
}

// checkPodShrink is checkShrink for the limit that the containers share.
func (r *runner) checkPodShrink(ctx context.Context, pod *v1.Pod, args worker.ResizeArgs) error {
	if !args.PodShrinks || args.SandboxID == "" {
		return nil
	}
	stats, err := r.Runtime.Runtime.ListContainerStats(ctx, &runtimeapi.ListContainerStatsRequest{
		Filter: &runtimeapi.ContainerStatsFilter{PodSandboxId: args.SandboxID},
	})
	if err != nil {
		return fmt.Errorf("reading the pod's memory use: %s", cri.Message(err))
	}
	return checkFits("the pod", podspec.PodLimits(pod), stats.GetStats()...)
}

// checkFits leaves the usage out of its message, or each retry would change the pod's status.
func checkFits(what string, limits v1.ResourceList, stats ...*runtimeapi.ContainerStats) error {
	var used uint64
	for _, one := range stats {
		used += one.GetMemory().GetWorkingSetBytes().GetValue()
	}
	if limit := limits.Memory().Value(); used >= uint64(limit) {
		return fmt.Errorf("cannot decrease memory limits: %s would have a memory limit (%d) below current usage", what, limit)
	}
	return nil
}
