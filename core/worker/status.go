package worker

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

// Status returns the pod's status, or false while nothing certain can be said. What depends on the
// node or on the API server's copy is left to the status manager: host addresses, readiness gates
// and the times of transitions.
func (r *Run) Status(now time.Time) (v1.PodStatus, bool) {
	status := v1.PodStatus{
		ObservedGeneration: r.desired.Generation, QOSClass: podspec.QOS(r.pod), StartTime: new(metav1.NewTime(r.startTime)),
	}
	if !r.certain() {
		return status, false
	}
	if r.state >= Terminated && r.termination != nil {
		status.Reason, status.Message = r.termination.Reason, r.termination.Message
	}
	if r.refused {
		status.Phase = v1.PodFailed
		return status, r.state >= Terminated
	}
	if !r.lacksVolumes() {
		for _, ip := range r.podIPs {
			status.PodIP, status.PodIPs = r.podIPs[0], append(status.PodIPs, v1.PodIP{IP: ip})
		}
	}
	containers := podspec.Containers(r.pod)
	sandbox, hasSandbox := r.observed.sandbox()
	passed := r.initProgress(containers, sandbox)
	if r.appsExist() || r.state >= Terminating && !hasSandbox {
		passed = r.initsEverPassed(containers)
	}
	for _, c := range containers {
		addStatus(&status, c.Role, r.containerStatus(c, now))
	}
	status.AllocatedResources = podspec.Requests(r.pod)
	status.Resources = podspec.StatusResources(podspec.WithSizes(r.pod, r.applied))
	status.Phase = r.phase(&status)
	status.Conditions = r.conditions(&status, containers, passed)
	return status, true
}

func addStatus(status *v1.PodStatus, role podspec.Role, one v1.ContainerStatus) {
	switch role {
	case podspec.App:
		status.ContainerStatuses = append(status.ContainerStatuses, one)
	case podspec.Ephemeral:
		status.EphemeralContainerStatuses = append(status.EphemeralContainerStatuses, one)
	default:
		status.InitContainerStatuses = append(status.InitContainerStatuses, one)
	}
}

// certain is false of a pod that may not have been admitted: after a restart, a reported start time proves admission.
// It is also false for the moment in which a container settles, which spares a write that says running but not ready,
// and until the node has answered a resize: the new generation without a condition would say that it is complete.
func (r *Run) certain() bool {
	if r.state == Syncing {
		allocate := r.task(Key{Verb: Allocate}, strconv.Itoa(r.sizeEdits))
		unanswered := r.pod != r.desired && !r.recalled() && allocate.waiting == nil && allocate.tries == 0
		return r.done(Key{Verb: Admit}, "") && !r.doing(Settle) && !unanswered
	}
	return r.state > Terminating || r.adopted || len(r.observed.Sandboxes) > 0
}

// lacksVolumes is true of a pod whose volumes have never been set up. Its sandbox may have been made meanwhile,
// but a status does not tell of that: clients take a sandbox to mean that the volumes are there.
func (r *Run) lacksVolumes() bool {
	toldOfSandbox := podspec.ConditionHolds(&r.desired.Status, v1.PodReadyToStartContainers)
	return len(r.pod.Spec.Volumes) > 0 && !r.hadVolumes && len(r.observed.Containers) == 0 && !toldOfSandbox
}

// prepared says that nothing but its image comes before the pod's first container.
func (r *Run) prepared() bool {
	_, hasSandbox := r.observed.sandbox()
	return len(r.observed.Containers) > 0 || hasSandbox && !r.busy(Key{Verb: RunSandbox}) && !r.lacksVolumes()
}

// initsEverPassed is initProgress without regard to sandboxes: a pod that was initialized stays so.
func (r *Run) initsEverPassed(containers []podspec.Container) int {
	total, passed := len(r.pod.Spec.InitContainers), 0
	for i, c := range containers {
		if ctr, exists := r.observed.newest(c.Name); exists && c.Role != podspec.Ephemeral {
			passed = min(i, total)
			if c.Role == podspec.Init && ctr.succeeded() {
				passed = i + 1
			}
		}
	}
	return passed
}

// phase withholds a terminal phase for as long as a container could run.
func (r *Run) phase(status *v1.PodStatus) v1.PodPhase {
	apps := status.ContainerStatuses
	failed := func(c v1.ContainerStatus) bool { return c.State.Terminated == nil || c.State.Terminated.ExitCode != 0 }
	neverRan := func(c v1.ContainerStatus) bool {
		return c.State.Waiting != nil && c.LastTerminationState.Terminated == nil
	}
	switch {
	case r.state < Terminated && slices.ContainsFunc(apps, neverRan):
		return v1.PodPending
	case r.state < Terminated:
		return v1.PodRunning
	case podspec.IsTerminal(r.desired.Status.Phase):
		return r.desired.Status.Phase
	case r.completed != "":
		return r.completed
	// A node that shuts down finds no fault with its pods, so their exit codes decide.
	case r.termination != nil && r.termination.Reason != ReasonNodeShutdown || slices.ContainsFunc(apps, failed):
		return v1.PodFailed
	}
	return v1.PodSucceeded
}

func condition(kind v1.PodConditionType, holds bool, reason, message string) v1.PodCondition {
	c := v1.PodCondition{Type: kind, Status: v1.ConditionFalse, Reason: reason, Message: message}
	if holds {
		c.Status = v1.ConditionTrue
	}
	return c
}

func (r *Run) conditions(status *v1.PodStatus, containers []podspec.Container, passed int) []v1.PodCondition {
	var incomplete, unready []string
	for i, one := range podspec.Statuses(status) {
		role, inits := containers[i].Role, len(r.pod.Spec.InitContainers)
		if i < inits && passed < inits && (i >= passed || role == podspec.Sidecar && !*one.Started) {
			incomplete = append(incomplete, one.Name)
		}
		if !one.Ready && (role == podspec.App || role == podspec.Sidecar) {
			unready = append(unready, one.Name)
		}
	}
	initialized, ready := condition(v1.PodInitialized, true, "", ""), condition(v1.ContainersReady, true, "", "")
	if len(incomplete) > 0 {
		initialized = condition(v1.PodInitialized, false, "ContainersNotInitialized",
			fmt.Sprintf("containers with incomplete status: [%s]", strings.Join(incomplete, " ")))
	}
	switch {
	case status.Phase == v1.PodSucceeded:
		initialized.Reason, ready = "PodCompleted", condition(v1.ContainersReady, false, "PodCompleted", "")
	case status.Phase == v1.PodFailed && (r.termination != nil || r.completed != "" || r.failedByExit(containers)):
		ready = condition(v1.ContainersReady, false, "PodFailed", "")
	case len(unready) > 0:
		ready = condition(v1.ContainersReady, false, "ContainersNotReady",
			fmt.Sprintf("containers with unready status: [%s]", strings.Join(unready, " ")))
	}
	podReady := ready
	podReady.Type = v1.PodReady
	_, hasSandbox := r.observed.sandbox()
	conditions := append(r.resizeConditions(containers),
		condition(v1.PodReadyToStartContainers, hasSandbox && r.state < Terminated && !r.lacksVolumes(), "", ""),
		initialized, podReady, ready, condition(v1.PodScheduled, true, "", ""))
	if podspec.MayRestartAll(r.pod) {
		conditions = append(conditions, r.restartingAllCondition(status.Phase))
	}
	if r.state >= Terminated && r.termination != nil && r.termination.Disruption {
		conditions = append(conditions,
			condition(v1.DisruptionTarget, true, v1.PodReasonTerminationByKubelet, r.termination.Message))
	}
	for i := range conditions {
		conditions[i].ObservedGeneration = r.desired.Generation
	}
	return conditions
}

// failedByExit is false of a deleted pod that is Failed only because some of its containers never ran.
func (r *Run) failedByExit(containers []podspec.Container) bool {
	for _, c := range containers {
		attempts := r.reportable(c)
		switch {
		case c.Role == podspec.Init && len(attempts) > 0 && attempts[0].ExitCode != 0 && !r.restarts(c, attempts[0]):
			return true
		case c.Role == podspec.App && len(attempts) == 0:
			return false
		}
	}
	return true
}

func (r *Run) resizeConditions(containers []podspec.Container) []v1.PodCondition {
	var conditions []v1.PodCondition
	if r.state != Syncing {
		return nil
	}
	if why := r.task(Key{Verb: Allocate}, strconv.Itoa(r.sizeEdits)).waiting; why != nil && r.pod != r.desired {
		conditions = append(conditions, condition(v1.PodResizePending, true, why.Reason, why.Message))
	}
	if action, needed, _ := r.resizeAction(containers); needed && !argsOf[ResizeArgs](action).Quiet {
		inProgress := condition(v1.PodResizeInProgress, true, "", "")
		if failure := r.task(action.Key, action.Revision).failure; failure != nil {
			inProgress.Reason, inProgress.Message = v1.PodReasonError, failure.Message
		}
		conditions = append(conditions, inProgress)
	}
	return conditions
}
