package worker

import (
	"time"

	"github.com/kernlet/kernlet/core/podspec"
)

// settleAfterCrash is how long a container that has crashed must run to be ready, if no probe vouches for it.
const settleAfterCrash = 250 * time.Millisecond

// settles is true of a container that only time can show to be ready.
func settles(c podspec.Container) bool {
	serves := c.Role == podspec.App || c.Role == podspec.Sidecar
	return serves && c.ReadinessProbe == nil && c.StartupProbe == nil
}

func (r *Run) unsettled(c podspec.Container, ctr Container) bool {
	return settles(c) && !r.noted(ctr.ID).settled
}

func (p *planner) settle(c podspec.Container, ctr Container) {
	args := SettleArgs{StartedAt: ctr.StartedAt, PID: ctr.PID}
	if ctr.Crashes > 0 {
		args.Time = settleAfterCrash
	}
	p.ensure(Action{Key: Key{Settle, ctr.ID}, Container: c, Args: args})
}

// probed is a probe's last result for a container, or the one that holds until it has given any.
func (r *Run) probed(verb Verb, ctr Container) probed {
	given, ok := r.noted(ctr.ID).probes[verb]
	switch {
	case !ok && verb == ProbeLiveness:
		given.result = ProbeSuccess
	case !ok && verb == ProbeReadiness:
		given.result = ProbeFailure
	}
	return given
}

// probe keeps a container's probes going. One that is on its way out is only asked whether it is ready.
func (p *planner) probe(c podspec.Container, ctr Container, sandbox Sandbox, staying bool) {
	ask := func(verb Verb) {
		last := p.probed(verb, ctr)
		args := ProbeArgs{
			PodIPs: sandbox.IPs, Attempt: ctr.Attempt, StartedAt: ctr.StartedAt, Was: last.result, Since: last.at,
		}
		p.ensure(Action{Key: Key{verb, ctr.ID}, Container: c, Args: args})
	}
	if ctr.State != Running || ctr.SandboxID != sandbox.ID {
		return
	}
	if p.phaseOf(c, ctr) < started {
		if staying && c.StartupProbe != nil {
			ask(ProbeStartup)
		}
		return
	}
	if staying && p.unsettled(c, ctr) {
		p.settle(c, ctr)
	}
	if staying && c.LivenessProbe != nil {
		ask(ProbeLiveness)
	}
	if c.ReadinessProbe != nil {
		ask(ProbeReadiness)
	}
}
