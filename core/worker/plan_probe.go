package worker

import "github.com/kernlet/kernlet/core/podspec"

// starting says whether the action that starts this instance, and runs its postStart hook, is under way or must be taken up again.
func (r *Run) starting(instance Instance) bool {
	t := r.tasks[Key{Start, instance.Name}]
	return t != nil && t.busy && t.action.Instance.Attempt == instance.Attempt || r.owesHook(instance)
}

func (r *Run) owesHook(instance Instance) bool {
	return r.state == Syncing && instance.State == Running && r.noted(instance.ID).hookOwed
}

// answer is a probe's opinion of an instance, or the one that holds until it has given any.
func (r *Run) answer(verb Verb, instance Instance) answer {
	if given, ok := r.noted(instance.ID).answers[verb]; ok {
		return given
	}
	switch verb {
	case ProbeStartup:
		return answer{Answer: Undecided}
	case ProbeLiveness:
		return answer{Answer: Passing}
	default:
		return answer{Answer: Failing}
	}
}

func (r *Run) started(c podspec.Container, instance Instance) bool {
	return instance.State == Running && !r.starting(instance) && !r.noted(instance.ID).hookFailed &&
		(c.StartupProbe == nil || r.answer(ProbeStartup, instance).Answer == Passing)
}

func (r *Run) ready(c podspec.Container, instance Instance) bool {
	sandbox, _ := r.observed.sandbox()
	return r.started(c, instance) && instance.SandboxID == sandbox.ID &&
		(c.ReadinessProbe == nil || r.answer(ProbeReadiness, instance).Answer == Passing)
}

// probe keeps an instance's probes going. One that is on its way out is only asked whether it is ready.
func (p *planner) probe(c podspec.Container, instance Instance, sandbox Sandbox, staying bool) {
	ask := func(verb Verb) {
		given := p.answer(verb, instance)
		p.ensure(Action{Key: Key{verb, instance.ID}, Container: c, Instance: instance, Sandbox: sandbox, Was: given.Answer, Since: given.at})
	}
	if instance.State != Running || instance.SandboxID != sandbox.ID {
		return
	}
	if !p.started(c, instance) {
		if staying && c.StartupProbe != nil {
			ask(ProbeStartup)
		}
		return
	}
	if staying && c.LivenessProbe != nil {
		ask(ProbeLiveness)
	}
	if c.ReadinessProbe != nil {
		ask(ProbeReadiness)
	}
}
