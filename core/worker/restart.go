package worker

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

const (
	firstCrashBackOff = 10 * time.Second
	// A container that has run this long starts its back-off afresh.
	backOffReset = 10 * time.Minute
	// sandboxFollows is how soon after its containers a sandbox is gone, if it is being stopped.
	sandboxFollows = time.Second
)

// policy is the restart policy that holds for a container.
func (r *Run) policy(c podspec.Container) v1.RestartPolicy {
	switch {
	case c.Role == podspec.Ephemeral:
		return v1.RestartPolicyNever
	case c.RestartPolicy != nil:
		return v1.RestartPolicy(*c.RestartPolicy)
	case c.Role == podspec.Init && r.pod.Spec.RestartPolicy == v1.RestartPolicyAlways:
		return v1.RestartPolicyOnFailure
	}
	return r.pod.Spec.RestartPolicy
}

// restarts says whether a container that has exited gets a successor.
func (r *Run) restarts(c podspec.Container, ctr Container) bool {
	n := r.noted(ctr.ID)
	if n.cause.Outdates() || r.superseded(c, ctr) || c.RestartAction(ctr.ExitCode) != "" {
		return true
	}
	switch r.policy(c) {
	case v1.RestartPolicyNever:
		return false
	case v1.RestartPolicyOnFailure:
		// One that was stopped has not done its work, however politely it left.
		return ctr.ExitCode != 0 || n.cause != "" && n.cause != PodEnds
	default:
		return true
	}
}

// mayYetRun is true of a container that the runtime calls Created, although a start that is not this run's was begun.
// Either that start is still under way, or the runtime died during it and has forgotten the outcome.
func (r *Run) mayYetRun(ctr Container) bool {
	return ctr.State == StartBegun && !r.starting(ctr)
}

// inDoubt is mayYetRun for a container that must not run twice.
func (r *Run) inDoubt(ctr Container) bool {
	if !r.mayYetRun(ctr) {
		return false
	}
	c, inSpec := podspec.Find(r.pod, ctr.Name)
	return inSpec && r.policy(c) == v1.RestartPolicyNever
}

// givenUp says whether a container in doubt counts as having run.
func (r *Run) givenUp(ctr Container, observed *Observed) bool {
	sandbox, _ := observed.sandbox()
	return !ctr.in(sandbox) || r.done(Key{AwaitStart, ctr.ID}, "")
}

// runsAgain is restarts, and also has init containers set up each new sandbox.
func (r *Run) runsAgain(c podspec.Container, ctr Container, sandbox Sandbox) bool {
	return r.restarts(c, ctr) || c.Role == podspec.Init && !ctr.in(sandbox) && r.policy(c) != v1.RestartPolicyNever
}

// restartAt says when an exited container may be replaced, and the count of crashes that its successor records.
// The count is kept on the container, so a back-off outlasts the agent. A reboot is no crash, and ends it.
func (r *Run) restartAt(c podspec.Container, ctr Container, now time.Time) (time.Time, int) {
	replaced := !c.HasHash(ctr.Hash) || r.noted(ctr.ID).cause.Outdates()
	if replaced || ctr.EarlierBoot || c.Role == podspec.Init && !r.restarts(c, ctr) {
		return time.Time{}, 0
	}
	longLived := !ctr.StartedAt.IsZero() && ctr.FinishedAt.Sub(ctr.StartedAt) >= backOffReset
	switch {
	case longLived:
		return time.Time{}, 1
	case r.superseded(c, ctr) && (r.noted(ctr.ID).cause == AllRestart ||
		c.RestartAction(ctr.ExitCode) != v1.ContainerRestartRuleActionRestartAllContainers):
		// It has not crashed, but keeps its count: containers may take turns at restarting the pod.
		return time.Time{}, ctr.Crashes
	case ctr.Crashes == 0:
		return time.Time{}, 1
	}
	// A machine may boot with its clock far behind, and the wait would last until that had caught up.
	// The runtime dates the exit of a container that the boot ended by that same clock.
	if now.Before(ctr.FinishedAt) || now.Before(ctr.StartedAt) {
		return time.Time{}, ctr.Crashes + 1
	}
	return ctr.FinishedAt.Add(doubled(firstCrashBackOff, ctr.Crashes-1, r.settings.MaxCrashBackOff)), ctr.Crashes + 1
}

// sandboxInDoubt says until when an exit may be the first sign that someone is stopping the sandbox, which begins
// with killing its containers. A successor that started meanwhile would die too, and count as a second crash.
func (r *Run) sandboxInDoubt(ctr Container, sandbox Sandbox, now time.Time) time.Time {
	killed := ctr.KilledWithoutReason() && r.noted(ctr.ID).cause == ""
	if clockSetBack := now.Before(ctr.FinishedAt); !killed || !ctr.in(sandbox) || clockSetBack {
		return time.Time{}
	}
	return ctr.FinishedAt.Add(sandboxFollows)
}

// terminalPhase is Succeeded or Failed once the pod's containers have ended for good, and empty until then.
func (r *Run) terminalPhase() v1.PodPhase {
	sandbox, _ := r.observed.sandbox()
	containers := podspec.Containers(r.pod)
	appsOver, appFailed, cannotInit := true, false, false
	for i, c := range containers {
		ctr, exists := r.observed.newest(c.Name)
		over := exists && ctr.State == Exited && !r.busy(Key{Start, c.Name}) && !r.runsAgain(c, ctr, sandbox)
		switch {
		case c.Role == podspec.App:
			appsOver, appFailed = appsOver && over, appFailed || ctr.ExitCode != 0
		case c.Role == podspec.Init && over && ctr.ExitCode != 0 && !r.appsBegun():
			return v1.PodFailed
		case c.Role == podspec.Init && over && !ctr.in(sandbox) && !r.observed.aliveOutside(sandbox.ID):
			// A new sandbox would need it to run twice.
			cannotInit = cannotInit || r.initProgress(containers, sandbox) <= i
		}
	}
	switch {
	case appsOver && !appFailed:
		return v1.PodSucceeded
	case appsOver || cannotInit:
		return v1.PodFailed
	}
	return ""
}

func (r *Run) appsExist() bool {
	return slices.ContainsFunc(r.pod.Spec.Containers, func(app v1.Container) bool {
		_, exists := r.observed.newest(app.Name)
		return exists
	})
}
