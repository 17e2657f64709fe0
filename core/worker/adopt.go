package worker

import (
	"cmp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

// adopt takes over the work of the agent before this one, and returns the containers that it knew.
func (r *Run) adopt(observed Observed) []Container {
	r.adopted = len(observed.Sandboxes) > 0 || observed.Termination != nil
	_, hasSandbox := observed.sandbox()
	r.cold = r.recalled() && !hasSandbox
	r.termination = cmp.Or(observed.Termination, r.termination)
	if observed.Granted != nil {
		r.granted = r.granted.Overlaid(observed.Granted)
		r.pod = podspec.WithSizes(r.desired, r.granted)
	}
	for _, sandbox := range observed.Sandboxes {
		if r.desired.Status.StartTime == nil && sandbox.CreatedAt.Before(r.startTime) {
			r.startTime = sandbox.CreatedAt.Truncate(time.Second)
		}
	}
	for _, ctr := range observed.Containers {
		if ctr.State.unstarted() || ctr.State == Running {
			if size, known := observed.Actuated[ctr.Name]; known && ctr.FromKubelet {
				r.note(ctr.ID).resources = &size
			}
			r.adoptProgress(ctr)
		}
		if ctr.Marks.Outdated {
			r.note(ctr.ID).cause = SpecChanged
		} else if ctr.Marks.Failed {
			r.note(ctr.ID).cause = FailedEarlier
		}
	}
	reported := reportedContainers(r.desired)
	r.assignRounds(reported, observed)
	for i := range reported {
		if sandbox, ok := observed.sandbox(); ok && !reported[i].StartedAt.Before(sandbox.CreatedAt.Truncate(time.Second)) {
			reported[i].SandboxID = sandbox.ID
		}
	}
	return reported
}

// adoptProgress believes the marks or the status, whichever has got further: either may have failed to be
// written, and a Ready pod must stay Ready until its probes say otherwise.
func (r *Run) adoptProgress(ctr Container) {
	n, marks := r.note(ctr.ID), ctr.Marks
	n.sizeUnsure, n.settled = marks.Updated, ctr.State == Running
	for _, status := range podspec.Statuses(&r.desired.Status) {
		if _, id, _ := strings.Cut(status.ContainerID, "://"); id == ctr.ID && status.State.Running != nil {
			n.resources = cmp.Or(status.Resources, n.resources)
			marks = Marks{Started: marks.Started || status.Started != nil && *status.Started, Ready: marks.Ready || status.Ready}
		}
	}
	spec, known := podspec.Find(r.desired, ctr.Name)
	if marks.PostStartPending && known && spec.Lifecycle != nil && spec.Lifecycle.PostStart != nil {
		if n.postStart = postStartPending; marks.Failed {
			n.postStart = postStartFailed
		}
	}
	if marks.Started {
		n.probes[ProbeStartup] = probed{result: ProbeSuccess}
	}
	if marks.Ready {
		n.probes[ProbeReadiness] = probed{result: ProbeSuccess}
	}
}

// A new agent leaves adoptionDelay to the pods that have waited for it. It then takes up its running pods' ordinary
// volumes again, over adoptionSpread.
const adoptionDelay, adoptionSpread = time.Second, time.Second

// putsOff spares the API server a token request from every pod at once, which a new pod would have to wait behind.
// The volumes stay mounted meanwhile, and a pod that has a container to start does not wait. Nor does one with volumes
// on the node's disk, since an eviction would take them for empty.
func (p *planner) putsOff(hook Hook) bool {
	onDisk := func(volume v1.Volume) bool { return podspec.IsEphemeralStorage(&volume) }
	if !p.adopted || hook.BeforeSandbox || p.tasks[Key{Verb: hook.Verb}] != nil ||
		slices.ContainsFunc(p.pod.Spec.Volumes, onDisk) {
		return false
	}
	due := p.history.arrived.Add(adoptionDelay + podspec.Spread(p.pod, adoptionSpread))
	mayStart := func(c podspec.Container) bool {
		ctr, _ := p.observed.newest(c.Name)
		return c.Role != podspec.Init && (ctr.ID == "" || ctr.State != Running || p.needsPostStart(ctr))
	}
	if !p.now.Before(due) || slices.ContainsFunc(p.containers, mayStart) {
		return false
	}
	p.wakeAt(due)
	return true
}

// reportedContainers rebuilds the containers that a pod's status tells of, so that a container
// which was removed from the runtime while the agent was down does not run a second time.
func reportedContainers(pod *v1.Pod) []Container {
	var ctrs []Container
	for _, status := range podspec.Statuses(&pod.Status) {
		spec, known := podspec.Find(pod, status.Name)
		_, id, ran := strings.Cut(status.ContainerID, "://")
		ended := status.State.Terminated
		if status.State.Waiting != nil {
			ended = status.LastTerminationState.Terminated
		}
		ctr := Container{
			ID: id, URL: status.ContainerID, Name: status.Name, Attempt: uint32(status.RestartCount),
			Image: status.Image, ImageRef: status.ImageID, User: status.User,
		}
		switch {
		case !known || !ran:
			continue
		case status.State.Running != nil:
			ctr.State, ctr.StartedAt = Running, status.State.Running.StartedAt.Time
		case ended != nil && ended.ContainerID == status.ContainerID:
			ctr.State, ctr.FinishedAt = Exited, ended.FinishedAt.Time
			if ended.StartedAt.Unix() > 0 {
				ctr.StartedAt = ended.StartedAt.Time
			}
			ctr.ExitCode, ctr.Reason, ctr.Message = ended.ExitCode, ended.Reason, ended.Message
		default:
			continue
		}
		ctr.Hash, ctr.Resources = spec.Hash(), spec.Resources
		ctrs = append(ctrs, ctr)
	}
	return ctrs
}
