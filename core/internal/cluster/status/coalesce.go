package status

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

const (
	// progressDelay holds back each status that only says that a start goes on, in case Running overtakes it.
	// A pod that starts quickly takes one write.
	progressDelay = 750 * time.Millisecond
	// Pods that start together share the CPU, and load the API server the most. Each of the others adds crowdDelay.
	crowdDelay, longestProgressDelay = 150 * time.Millisecond, 5 * time.Second
	// sandboxDelay is for one that only adds the sandbox to that, whose address no container uses yet.
	sandboxDelay = 10 * time.Second
	// attachDelay is for one that first shows someone's command as running. kubectl run and kubectl debug attach
	// on seeing that, and miss what was printed before. Told that a short command has ended, they fetch its log.
	attachDelay = 750 * time.Millisecond
)

// onlyProgress says whether a status tells no more than that a new pod is on its way.
func onlyProgress(status v1.PodStatus) bool {
	return status.Phase == v1.PodPending &&
		!slices.ContainsFunc(podspec.Statuses(&status), func(c *v1.ContainerStatus) bool {
			waiting, ended := c.State.Waiting, c.State.Terminated
			return waiting != nil && waiting.Reason != worker.ReasonCreating && waiting.Reason != worker.ReasonInitializing ||
				ended != nil && ended.ExitCode != 0
		})
}

// coalesceDelay is how long a status may wait to be overtaken by a later one, while that many others start too.
func coalesceDelay(pod *v1.Pod, stored, next v1.PodStatus, others int) time.Duration {
	switch {
	case !onlyProgress(next):
		return 0
	case anyMayRun(pod, next):
		// A network policy may let no traffic through until the pod's address is known.
		return progressDelay
	case stored.StartTime == nil:
		return min(progressDelay+time.Duration(others)*crowdDelay, longestProgressDelay)
	case onlyProgress(stored):
		return sandboxDelay
	}
	return progressDelay
}

// anyMayRun allows for a container in its postStart hook, which a status does not show yet.
func anyMayRun(pod *v1.Pod, status v1.PodStatus) bool {
	hooked := func(c podspec.Container) bool { return c.Lifecycle != nil && c.Lifecycle.PostStart != nil }
	return slices.ContainsFunc(podspec.Containers(pod), hooked) ||
		slices.ContainsFunc(podspec.Statuses(&status), func(c *v1.ContainerStatus) bool { return c.ContainerID != "" })
}

// invitesAttach says whether next, unlike last, shows a container as running that someone may be waiting to attach to.
func invitesAttach(pod *v1.Pod, last, next *v1.PodStatus) bool {
	// Without -i, its label is all that kubectl run leaves.
	oneOff := pod.Spec.RestartPolicy == v1.RestartPolicyNever && pod.Labels["run"] == pod.Name
	return slices.ContainsFunc(podspec.Containers(pod), func(c podspec.Container) bool {
		runs := func(s *v1.ContainerStatus) bool { return s.Name == c.Name && s.State.Running != nil }
		return (c.Stdin || oneOff) && slices.ContainsFunc(podspec.Statuses(next), runs) &&
			!slices.ContainsFunc(podspec.Statuses(last), runs)
	})
}

// hidesPullError says whether writing next over stored would skip a pull error that only last shows.
func hidesPullError(stored, last, next v1.PodStatus) bool {
	reason := func(status v1.PodStatus, name string) string {
		for _, c := range podspec.Statuses(&status) {
			if c.Name == name && c.State.Waiting != nil {
				return c.State.Waiting.Reason
			}
		}
		return ""
	}
	return slices.ContainsFunc(podspec.Statuses(&last), func(c *v1.ContainerStatus) bool {
		return reason(last, c.Name) == worker.ReasonErrImagePull && reason(next, c.Name) == worker.ReasonPullBackOff &&
			reason(stored, c.Name) != worker.ReasonErrImagePull
	})
}
