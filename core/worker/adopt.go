package worker

import (
	"cmp"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

// adopt takes over the work of the agent before this one, and returns the instances that it knew.
func (r *Run) adopt(observed Observed) []Instance {
	r.adopted, r.verdict = len(observed.Sandboxes) > 0 || observed.Verdict != nil, cmp.Or(observed.Verdict, r.verdict)
	if observed.Granted != nil {
		r.granted, r.pod = observed.Granted, podspec.WithSizes(r.desired, observed.Granted)
	}
	for _, sandbox := range observed.Sandboxes {
		if r.desired.Status.StartTime == nil && sandbox.CreatedAt.Before(r.startTime) {
			r.startTime = sandbox.CreatedAt.Truncate(time.Second)
		}
	}
	for _, instance := range observed.Instances {
		if instance.State == Created || instance.State == Running {
			r.adoptProgress(instance)
		}
		if instance.Marks.Outdated {
			r.note(instance.ID).cause = SpecChanged
		} else if instance.Marks.Failed {
			r.note(instance.ID).cause = FailedEarlier
		}
	}
	reported := reportedInstances(r.desired)
	for i := range reported {
		if sandbox, ok := observed.sandbox(); ok && !reported[i].StartedAt.Before(sandbox.CreatedAt.Truncate(time.Second)) {
			reported[i].SandboxID = sandbox.ID
		}
	}
	return reported
}

// adoptProgress believes the marks or the status, whichever has got further: either may have failed to be
// written, and a Ready pod must stay Ready until its probes say otherwise.
func (r *Run) adoptProgress(instance Instance) {
	n, marks := r.note(instance.ID), instance.Marks
	n.sizeUnsure = marks.Updated
	for _, status := range podspec.Statuses(&r.desired.Status) {
		if _, id, _ := strings.Cut(status.ContainerID, "://"); id == instance.ID && status.State.Running != nil {
			n.resources = status.Resources
			marks = Marks{Started: marks.Started || status.Started != nil && *status.Started, Ready: marks.Ready || status.Ready}
		}
	}
	spec, known := podspec.Find(r.desired, instance.Name)
	if marks.HookOwed && known && spec.Lifecycle != nil && spec.Lifecycle.PostStart != nil {
		n.hookOwed, n.hookFailed = !marks.Failed, marks.Failed
	}
	if marks.Started {
		n.answers[ProbeStartup] = answer{Answer: Passing}
	}
	if marks.Ready {
		n.answers[ProbeReadiness] = answer{Answer: Passing}
	}
}

// reportedInstances rebuilds the instances that a pod's status tells of, so that a container
// which was removed from the runtime while the agent was down does not run a second time.
func reportedInstances(pod *v1.Pod) []Instance {
	var instances []Instance
	for _, status := range podspec.Statuses(&pod.Status) {
		spec, known := podspec.Find(pod, status.Name)
		_, id, ran := strings.Cut(status.ContainerID, "://")
		ended := status.State.Terminated
		if status.State.Waiting != nil {
			ended = status.LastTerminationState.Terminated
		}
		instance := Instance{
			ID: id, URL: status.ContainerID, Name: status.Name, Attempt: uint32(status.RestartCount), //nolint:gosec // never negative
			Image: status.Image, ImageRef: status.ImageID, User: status.User,
		}
		switch {
		case !known || !ran:
			continue
		case status.State.Running != nil:
			instance.State, instance.StartedAt = Running, status.State.Running.StartedAt.Time
		case ended != nil && ended.ContainerID == status.ContainerID:
			instance.State, instance.FinishedAt = Exited, ended.FinishedAt.Time
			if ended.StartedAt.Unix() > 0 {
				instance.StartedAt = ended.StartedAt.Time
			}
			instance.ExitCode, instance.Reason, instance.Message = ended.ExitCode, ended.Reason, ended.Message
		default:
			continue
		}
		instance.Hash, instance.Resources = spec.Hash(), spec.Resources
		instances = append(instances, instance)
	}
	return instances
}
