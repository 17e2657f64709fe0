package worker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kernlet/kernlet/core/podspec"
)

func (r *Run) containerStatus(c podspec.Container, now time.Time) v1.ContainerStatus {
	status := v1.ContainerStatus{Name: c.Name, Image: c.Image}
	if c.Role != podspec.Ephemeral {
		status.Started = new(false)
		status.VolumeMounts = mountStatuses(c)
	}
	attempts := r.reportable(c)
	if len(attempts) == 0 {
		status.State = r.stateBeforeFirstRun(c, now)
		return status
	}
	ctr := attempts[0]
	status.ContainerID, status.ImageID, status.User = ctr.URL, ctr.ImageRef, ctr.User
	status.RestartCount = int32(ctr.Attempt)
	status.Image = cmp.Or(ctr.Image, c.Image)
	if len(attempts) > 1 && attempts[1].State == Exited {
		status.LastTerminationState = terminated(attempts[1])
	}
	if ctr.State == Exited {
		status.State = terminated(ctr)
		if waiting := r.awaitedRestart(c, ctr, now); waiting != nil {
			status.State, status.LastTerminationState = v1.ContainerState{Waiting: waiting}, status.State
		}
		status.Ready = c.Role == podspec.Init && ctr.ExitCode == 0 && status.State.Terminated != nil
	} else {
		status.State.Running = &v1.ContainerStateRunning{StartedAt: second(ctr.StartedAt)}
		status.Ready = (c.Role == podspec.App || c.Role == podspec.Sidecar) && r.phaseOf(c, ctr) == ready
	}
	status.Resources = &v1.ResourceRequirements{Requests: c.Resources.Requests, Limits: c.Resources.Limits}
	if has := r.resourcesOf(ctr); ctr.State == Running && !podspec.SameSize(has, c.Resources) {
		status.Resources = &v1.ResourceRequirements{Requests: has.Requests, Limits: has.Limits}
	}
	if c.Role != podspec.Ephemeral {
		status.Started, status.AllocatedResources = new(r.phaseOf(c, ctr) >= started), c.Resources.Requests
	}
	return status
}

// reportable leaves out the containers that have not got under way.
func (r *Run) reportable(c podspec.Container) []Container {
	attempts := slices.DeleteFunc(r.observed.attempts(c.Name), func(c Container) bool { return c.State.unstarted() })
	if len(attempts) == 0 {
		return nil
	}
	hookFailed := attempts[0].alive() && r.noted(attempts[0].ID).postStart == postStartFailed
	if hookFailed || r.starting(attempts[0]) {
		return attempts[1:]
	}
	return attempts
}

func (r *Run) stateBeforeFirstRun(c podspec.Container, now time.Time) v1.ContainerState {
	if r.state >= Terminated && r.missedItsTurn(c) {
		return v1.ContainerState{Terminated: &v1.ContainerStateTerminated{
			ExitCode: lostExitCode, Reason: lostReason,
			Message: "The container could not be located when the pod was terminated",
		}}
	}
	waiting := r.startFailure(c, 0, now)
	if waiting == nil || r.state >= Terminated {
		waiting = &v1.ContainerStateWaiting{Reason: ReasonCreating}
		if len(r.pod.Spec.InitContainers) > 0 && c.Role != podspec.Ephemeral {
			waiting.Reason = ReasonInitializing
		}
	}
	return v1.ContainerState{Waiting: waiting}
}

// missedItsTurn says whether a container that never ran counts as lost when its pod ends. As with the kubelet,
// that is the first init container, or the apps of a pod that was initialized. Any other stays waiting.
func (r *Run) missedItsTurn(c podspec.Container) bool {
	inits := r.pod.Spec.InitContainers
	switch {
	case c.Role == podspec.Ephemeral:
		return false
	case c.Role != podspec.App:
		return c.Name == inits[0].Name && r.completed == ""
	case len(inits) == 0 || r.appsExist():
		return true
	}
	last, _ := podspec.Find(r.pod, inits[len(inits)-1].Name)
	ctr, exists := r.observed.newest(last.Name)
	if last.Role == podspec.Sidecar {
		return exists && (last.StartupProbe == nil || r.probed(ProbeStartup, ctr).result == ProbeSuccess)
	}
	return exists && ctr.succeeded() && r.noted(ctr.ID).cause == ""
}

// awaitedRestart says what an exited container's successor waits for, or nil if there is nothing to tell.
func (r *Run) awaitedRestart(c podspec.Container, ctr Container, now time.Time) *v1.ContainerStateWaiting {
	// A start that the pod's end has overtaken may yet succeed.
	newest, _ := r.observed.newest(c.Name)
	underWay := r.state == Terminating && (r.busy(Key{Start, c.Name}) || newest.ID != ctr.ID)
	if r.state != Syncing && !underWay || !r.restarts(c, ctr) {
		return nil
	}
	at, _ := r.restartAt(c, ctr, now)
	if waiting := r.startFailure(c, ctr.Attempt+1, now); waiting != nil {
		return waiting
	}
	switch refusal, until := r.startError(c, ctr); {
	case now.Before(until):
		return &v1.ContainerStateWaiting{Reason: refusal.Reason, Message: refusal.Message}
	case !at.IsZero():
		return &v1.ContainerStateWaiting{Reason: ReasonCrashLoop, Message: fmt.Sprintf(
			"back-off %s restarting failed container=%s pod=%s", at.Sub(ctr.FinishedAt), c.Name, podLabel(r.pod))}
	case r.superseded(c, ctr):
		return &v1.ContainerStateWaiting{Reason: reasonRestartingAll}
	case r.noted(ctr.ID).cause != "":
		// Reported as terminated, it could be a state that the API server lets no container leave.
		return &v1.ContainerStateWaiting{Reason: ReasonCreating}
	}
	return nil
}

// startError is why a container did not get under way, if so, and until when a status says that.
func (r *Run) startError(c podspec.Container, ctr Container) (*Failure, time.Time) {
	if t := r.task(Key{Start, c.Name}, startRevision(c, ctr.Attempt)); t.failure != nil {
		return t.failure, t.endedAt.Add(errorShown)
	}
	if r.noted(ctr.ID).postStart == postStartFailed {
		return &Failure{Reason: "PostStartHookError", Message: "PostStartHook failed"}, ctr.FinishedAt.Add(errorShown)
	}
	return nil, time.Time{}
}

func (r *Run) startFailure(c podspec.Container, attempt uint32, now time.Time) *v1.ContainerStateWaiting {
	revision := startRevision(c, attempt)
	t := r.task(Key{Pull, c.Name}, revision)
	if t.failure == nil || t.prefetches() {
		t = r.task(Key{Start, c.Name}, revision)
	}
	switch {
	case t.failure == nil:
		return nil
	case r.preparedAt.IsZero():
		// A pull may fail early, but clients take its error to mean that the pod has its address and its volumes.
		return nil
	case t.failure.Reason == ReasonErrImagePull && !now.Before(r.pullErrorShownUntil(t)):
		return &v1.ContainerStateWaiting{
			Reason:  ReasonPullBackOff,
			Message: fmt.Sprintf("Back-off pulling image %q: %s: %s", c.Image, ReasonErrImagePull, t.failure.Message),
		}
	}
	return &v1.ContainerStateWaiting{Reason: t.failure.Reason, Message: t.failure.Message}
}

func (r *Run) pullErrorShownUntil(pull *task) time.Time {
	if r.preparedAt.After(pull.endedAt) {
		return r.preparedAt.Add(errorShown)
	}
	return pull.endedAt.Add(errorShown)
}

func terminated(ctr Container) v1.ContainerState {
	if ctr.StartedAt.IsZero() && ctr.Reason != lostReason {
		// Clients parse this time even of a start that failed, and have always been given the runtime's zero.
		ctr.StartedAt = time.Unix(0, 0)
	}
	return v1.ContainerState{Terminated: &v1.ContainerStateTerminated{
		ExitCode: ctr.ExitCode, Reason: ctr.Reason, Message: ctr.Message, ContainerID: ctr.URL,
		StartedAt: second(ctr.StartedAt), FinishedAt: second(ctr.FinishedAt),
	}}
}

// second drops what the API server would, so that a status compares equal to its stored copy.
func second(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func mountStatuses(c podspec.Container) []v1.VolumeMountStatus {
	var statuses []v1.VolumeMountStatus
	for _, mount := range c.VolumeMounts {
		status := v1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly}
		if mount.ReadOnly {
			// The runner, which knows the runtime, settles IfPossible.
			status.RecursiveReadOnly = new(ptr.Deref(mount.RecursiveReadOnly, v1.RecursiveReadOnlyDisabled))
		}
		statuses = append(statuses, status)
	}
	return statuses
}
