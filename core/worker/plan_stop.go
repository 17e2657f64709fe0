package worker

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

// tendInstances probes the instances that should live, and stops those that should not.
func (p *planner) tendInstances(sandbox Sandbox) {
	for _, instance := range p.observed.Instances {
		if !instance.alive() || p.starting(instance) && instance.SandboxID == sandbox.ID {
			continue
		}
		c := p.specOf(instance)
		cause, grace := p.causeToStop(c, instance, sandbox)
		if cause != "" {
			p.stop(c, instance, cause, cmp.Or(p.noted(instance.ID).deadline, p.now.Add(grace)))
		}
		p.probe(c, instance, sandbox, cause == "")
	}
}

// specOf makes up an empty spec for an instance of an orphan, which has none.
func (p *planner) specOf(instance Instance) podspec.Container {
	if i := slices.IndexFunc(p.containers, func(c podspec.Container) bool { return c.Name == instance.Name }); i >= 0 {
		return p.containers[i]
	}
	return podspec.Container{Container: &v1.Container{Name: instance.Name}, Role: podspec.App}
}

func (p *planner) causeToStop(c podspec.Container, instance Instance, sandbox Sandbox) (Cause, time.Duration) {
	grace := p.specGrace()
	probeGrace := func(probe *v1.Probe) time.Duration {
		if probe != nil && probe.TerminationGracePeriodSeconds != nil {
			return seconds(*probe.TerminationGracePeriodSeconds)
		}
		return grace
	}
	n := p.noted(instance.ID)
	newest, _ := p.observed.newest(instance.Name)
	switch {
	case n.cause == FailedEarlier:
		return n.cause, probeGrace(c.LivenessProbe)
	case n.cause != "":
		return n.cause, grace
	case instance.SandboxID != sandbox.ID:
		return SandboxLost, grace
	case instance.State == Unknown || instance.ID != newest.ID:
		return StateUnknown, grace
	case instance.Hash != c.Hash():
		return SpecChanged, grace
	case n.hookFailed:
		return FailedHook, grace
	case n.answers[ProbeStartup].Answer == Failing:
		return FailedStartup, probeGrace(c.StartupProbe)
	case n.answers[ProbeLiveness].Answer == Failing:
		return FailedLiveness, probeGrace(c.LivenessProbe)
	case resizeNeedsRestart(c, p.resourcesOf(instance)):
		return Resized, grace
	}
	return "", 0
}

// stop runs the preStop hook for as long as the grace period allows, and then signals the instance.
func (p *planner) stop(c podspec.Container, instance Instance, cause Cause, deadline time.Time) {
	action := Action{
		Key: Key{PreStop, instance.ID}, Container: c, Instance: instance, Sandbox: Sandbox{IPs: p.podIPs},
		Cause: cause, Deadline: deadline, Again: p.noted(instance.ID).cause != "",
		Final: !cause.Outdates() && p.policy(c) == v1.RestartPolicyNever && len(c.RestartPolicyRules) == 0,
	}
	_, signalled := p.tasks[Key{Stop, instance.ID}]
	hooked := c.Lifecycle != nil && c.Lifecycle.PreStop != nil && instance.State == Running
	if hooked && !signalled && p.now.Before(deadline) && !p.ensure(action) {
		p.wakeAt(deadline)
		return
	}
	// A shorter grace period is a new revision, which replaces the call that waits out the longer one.
	action.Verb, action.Revision = Stop, strconv.FormatInt(deadline.UnixNano(), 10)
	p.ensure(action)
}

func (p *planner) terminate() {
	announced := p.ensure(Action{Key: Key{Verb: AnnounceEnd}, Verdict: p.verdict})
	sandbox, _ := p.observed.sandbox()
	for _, instance := range p.observed.Instances {
		if !instance.alive() || p.starting(instance) {
			continue
		}
		c, n := p.specOf(instance), p.noted(instance.ID)
		if c.Role == podspec.Sidecar && n.cause == "" && p.now.Before(p.deadline) && p.servesOthers(c) {
			p.wakeAt(p.deadline)
			p.preStopEarly(c, instance)
		} else {
			p.stop(c, instance, cmp.Or(n.cause, PodEnds), earliest(n.deadline, p.deadline))
		}
		p.probe(c, instance, sandbox, false)
	}
	if p.observed.anyAlive() || p.keep(Key{Verb: Release}) {
		return
	}
	// Cancelled starts may yet succeed, so nothing counts as stopped until they have returned.
	for key := range p.tasks {
		if p.busy(key) && (key.Verb == Start || key.Verb == RunSandbox) {
			return
		}
	}
	for _, instance := range p.observed.Instances {
		if key := (Key{AwaitStart, instance.ID}); p.mayYetRun(instance) && instance.in(sandbox) && !p.done(key, "") {
			p.ensure(Action{Key: key, Instance: instance})
			return
		}
	}
	if p.stopSandboxes("") && announced && !p.anyBusy() {
		p.ensure(Action{Key: Key{Verb: Release}})
	}
}

// servesOthers says whether an app, or a container that started after this sidecar, still runs.
func (p *planner) servesOthers(sidecar podspec.Container) bool {
	position := slices.IndexFunc(p.containers, func(c podspec.Container) bool { return c.Name == sidecar.Name })
	return slices.ContainsFunc(p.containers[position+1:], func(c podspec.Container) bool {
		instance, exists := p.observed.newest(c.Name)
		return c.Role != podspec.Ephemeral && (exists && instance.alive() || p.busy(Key{Start, c.Name}))
	})
}

// preStopEarly runs a sidecar's hook with those of the apps: only its signal waits for them.
func (p *planner) preStopEarly(c podspec.Container, instance Instance) {
	if c.Lifecycle != nil && c.Lifecycle.PreStop != nil && instance.State == Running {
		p.ensure(Action{
			Key: Key{PreStop, instance.ID}, Container: c, Instance: instance, Sandbox: Sandbox{IPs: p.podIPs},
			Deadline: p.deadline, Again: true,
		})
	}
}
