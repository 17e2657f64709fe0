package worker

import (
	"slices"
	"strconv"
	"time"

	"github.com/kernlet/kernlet/core/podspec"
)

// Plan is what should be happening to a pod.
type Plan struct {
	// Actions should be under way. One that is under way and not listed should be cancelled.
	Actions []Action
	// Wake is when the plan or the status will change by itself, or zero.
	Wake time.Time
}

// planner builds one Plan. It changes nothing in the run.
type planner struct {
	*Run
	plan       Plan
	now        time.Time
	containers []podspec.Container
}

// Plan decides what to do.
func (r *Run) Plan(now time.Time) Plan {
	p := &planner{Run: r, now: now, containers: podspec.Containers(r.pod)}
	switch {
	case !r.seen:
	case r.state == Syncing:
		p.sync()
	case r.state == Terminating:
		p.terminate()
	case r.state == Terminated:
		p.ensure(Action{Key: Key{Verb: TearDown}})
	case r.state == Finished && (r.removed || r.evicted()):
		p.purge()
	}
	return p.plan
}

// ensure plans an action unless it has succeeded or must wait for its retry, and says whether it has succeeded.
func (p *planner) ensure(action Action) bool {
	t := p.task(action.Key, action.Revision)
	switch {
	case t.done && !action.Verb.changesRuntime():
		return true
	case !t.busy && p.now.Before(t.retryAt):
		p.wakeAt(t.retryAt)
	default:
		p.list(action)
	}
	return false
}

func (p *planner) list(action Action) {
	if action.Pod == nil {
		action.Pod = p.pod
	}
	p.plan.Actions = append(p.plan.Actions, action)
}

// keep lets an action that is under way go on, and says whether there is one.
func (p *planner) keep(key Key) bool {
	if p.busy(key) {
		p.list(p.tasks[key].action)
	}
	return p.busy(key)
}

func (p *planner) wakeAt(at time.Time) { p.plan.Wake = earliest(p.plan.Wake, at) }

func (p *planner) sync() {
	p.wakeAt(p.activeDeadline())
	if why := p.distrust(); why != "" {
		p.ensure(Action{Key: Key{Verb: AwaitAPI}, Args: AwaitAPIArgs{why}})
		return
	}
	admission := AdmitArgs{Adopted: p.adopted || p.desired.Status.StartTime != nil, Cold: p.cold && p.recalled()}
	admission.Started = len(p.observed.Sandboxes) > 0
	if !p.ensure(Action{Key: Key{Verb: Admit}, Args: admission}) {
		return
	}
	p.remember()
	allHeld, sandboxMayRun := true, true
	for _, hook := range p.settings.Hooks(p.pod) {
		action := Action{Key: Key{Verb: hook.Verb}, Args: hook}
		if hook.Repeat {
			action.Revision = strconv.Itoa(p.hookEdits)
		}
		held := !p.putsOff(hook) && p.ensure(action)
		allHeld, sandboxMayRun = allHeld && held, sandboxMayRun && (held || !hook.BeforeSandbox)
	}
	sandbox, hasSandbox := p.observed.sandbox()
	hasSandbox = hasSandbox && !p.busy(Key{Verb: RunSandbox})
	p.probeOrStopContainers(sandbox)
	if !p.keep(Key{Verb: RunSandbox}) {
		cleared := p.stopSandboxes(sandbox.ID)
		if !hasSandbox && cleared && sandboxMayRun {
			p.runSandbox()
		}
	}
	sized := p.recalled() || p.resize()
	p.startContainers(sandbox, hasSandbox, hasSandbox && allHeld && sized && !p.lastRoundRuns())
	p.collectGarbage(sandbox)
}

func (p *planner) runSandbox() {
	var args SandboxArgs
	if len(p.observed.Sandboxes) > 0 {
		args.Attempt = p.observed.Sandboxes[0].Attempt + 1
	}
	p.ensure(Action{Key: Key{Verb: RunSandbox}, Args: args})
}

// stopSandboxes stops all but one, each after its containers, and says whether that is over.
// A sandbox that died by itself is stopped too, since it still holds its address.
func (p *planner) stopSandboxes(except string) bool {
	over := !p.observed.aliveOutside(except)
	for _, sandbox := range p.observed.Sandboxes {
		inside := func(ctr Container) bool { return ctr.alive() && ctr.SandboxID == sandbox.ID }
		occupied := slices.ContainsFunc(p.observed.Containers, inside)
		if sandbox.ID != except && (occupied || !p.ensure(Action{Key: Key{StopSandbox, sandbox.ID}})) {
			over = false
		}
	}
	return over
}

// attemptsKept is how many runs of a container stay in the runtime: one more than the current
// one, for its last state and kubectl logs --previous.
const attemptsKept = 2

func (p *planner) collectGarbage(current Sandbox) {
	count := map[string]int{}
	for _, ctr := range p.observed.Containers {
		count[ctr.Name]++
		if count[ctr.Name] > attemptsKept && !ctr.alive() {
			p.removeContainer(ctr)
		}
	}
	for _, sandbox := range p.observed.Sandboxes {
		used := slices.ContainsFunc(p.observed.Containers, func(i Container) bool { return i.SandboxID == sandbox.ID }) ||
			slices.ContainsFunc(p.containers, func(c podspec.Container) bool { return p.startingIn(c, sandbox) })
		// The newest stays, since the next one's attempt number follows from it.
		if !used && sandbox.ID != current.ID && sandbox.ID != p.observed.Sandboxes[0].ID &&
			p.done(Key{StopSandbox, sandbox.ID}, "") {
			p.ensure(Action{Key: Key{RemoveSandbox, sandbox.ID}})
		}
	}
}

func (p *planner) removeContainer(ctr Container) {
	p.ensure(Action{Key: Key{RemoveContainer, ctr.ID}, Container: p.specOf(ctr), Args: RemoveArgs{ctr.Attempt}})
}

// evicted pods keep no logs: disk space may be what they were evicted for.
func (r *Run) evicted() bool {
	return r.termination != nil && r.termination.Reason == ReasonEvicted || r.desired.Status.Reason == ReasonEvicted
}

// purge removes the sandboxes, and with them their containers, before the files that say whose they were.
func (p *planner) purge() {
	for _, sandbox := range p.observed.Sandboxes {
		p.ensure(Action{Key: Key{RemoveSandbox, sandbox.ID}})
	}
	switch {
	case len(p.observed.Sandboxes) > 0:
	case !p.removed && !podspec.IsTerminal(p.desired.Status.Phase):
		// Until the API server has heard of an eviction, the pod's folder is the only record of it.
		p.ensure(Action{Key: Key{Verb: RemoveLogs}})
	case !p.keep(Key{Verb: Purge}) && !p.doing():
		p.ensure(Action{Key: Key{Verb: Purge}})
	}
}
