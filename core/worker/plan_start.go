package worker

import (
	"fmt"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

// errorShown is how long a status says that a pull or a start failed, before it says that it backs off.
const errorShown = 2 * time.Second

// initProgress counts the init containers and sidecars that have let their successors start in this sandbox.
func (r *Run) initProgress(containers []podspec.Container, sandbox Sandbox) int {
	total, passed := len(r.pod.Spec.InitContainers), 0
	for i, c := range containers {
		ctr, exists := r.observed.newest(c.Name)
		if !exists || !ctr.in(sandbox) || c.Role == podspec.Ephemeral || r.superseded(c, ctr) {
			continue
		}
		// That a container exists proves that all before it had passed, whatever became of them since.
		passed = min(i, total)
		if c.Role == podspec.Init && ctr.succeeded() && !r.starting(ctr) && !r.restarts(c, ctr) ||
			c.Role == podspec.Sidecar && r.phaseOf(c, ctr) >= started {
			passed = i + 1
		}
	}
	return passed
}

// startContainers plans pulls and starts. Images are pulled while the sandbox and volumes are being made.
func (p *planner) startContainers(sandbox Sandbox, hasSandbox, possible bool) {
	inits, passed := len(p.pod.Spec.InitContainers), p.initProgress(p.containers, sandbox)
	// Apps first start in their order, each after the postStart hook of the one before.
	queued, pulling := false, false
	for i, c := range p.containers {
		newest, exists := p.observed.newest(c.Name)
		first := !exists || newest.SandboxID != sandbox.ID || newest.State.unstarted() || p.starting(newest) ||
			p.superseded(c, newest)
		due := c.Role == podspec.Ephemeral || min(i, inits) <= passed && (i >= passed || c.Role == podspec.Sidecar)
		switch {
		case p.busy(Key{Start, c.Name}):
			if hasSandbox && p.startingIn(c, sandbox) {
				p.keep(Key{Start, c.Name})
			}
			queued = queued || first && c.Role == podspec.App && p.tasks[Key{Start, c.Name}].failure == nil
		case due:
			inLine := c.Role == podspec.App && first
			progress := p.startContainer(c, sandbox, possible && (!inLine || !queued))
			queued = queued || inLine && progress != idle
			pulling = pulling || progress == awaitsImage
		case !exists && !pulling && c.Role != podspec.Ephemeral:
			p.prefetch(c)
		}
	}
}

func (r *Run) startingIn(c podspec.Container, sandbox Sandbox) bool {
	key := Key{Start, c.Name}
	return r.busy(key) && argsOf[StartArgs](r.tasks[key].action).Sandbox.ID == sandbox.ID
}

type progress int

const (
	idle progress = iota // running, over, or waiting out a failure
	awaitsImage
	awaitsStart
)

func (p *planner) startContainer(c podspec.Container, sandbox Sandbox, possible bool) progress {
	upcoming := StartArgs{Sandbox: sandbox, Round: p.round}
	newest, exists := p.observed.newest(c.Name)
	startable := (newest.State == Created || newest.State == StartBegun && !p.inDoubt(newest)) &&
		c.HasHash(newest.Hash) && !p.busy(Key{Stop, newest.ID}) && !p.superseded(c, newest)
	switch {
	case !exists:
	case newest.SandboxID == sandbox.ID && (startable || p.needsPostStart(newest)):
		upcoming.ID, upcoming.Running = newest.ID, newest.State == Running
		upcoming.Attempt, upcoming.Crashes = newest.Attempt, newest.Crashes
	case newest.alive() || p.busy(Key{Stop, newest.ID}):
		return idle
	case p.inDoubt(newest):
		p.ensure(Action{Key: Key{AwaitStart, newest.ID}, Container: c})
		return awaitsStart
	case newest.State.unstarted():
		if p.mayYetRun(newest) && newest.in(sandbox) || !p.unremovable(newest) {
			p.removeContainer(newest)
			return awaitsStart
		}
		upcoming.Attempt, upcoming.Crashes = newest.Attempt+1, newest.Crashes
	case !p.runsAgain(c, newest, sandbox), p.endsRound(c, newest):
		return idle
	default:
		at, crashes := p.restartAt(c, newest, p.now)
		if p.now.Before(at) {
			p.wakeAt(at)
			if _, until := p.startError(c, newest); p.now.Before(until) {
				p.wakeAt(until)
			}
			message := "Back-off restarting failed container " + c.Name + " in pod " + podLabel(p.pod)
			p.announceBackOff(c, newest.ID, BackOffArgs{Crashed: true, Message: message})
			return idle
		}
		if until := p.sandboxInDoubt(newest, sandbox, p.now); p.now.Before(until) {
			p.wakeAt(until)
			return idle
		}
		upcoming.Attempt, upcoming.Crashes = newest.Attempt+1, crashes
	}
	revision := startRevision(c, upcoming.Attempt)
	if upcoming.ID == "" {
		if progress, pulled := p.pull(c, revision); !pulled {
			return progress
		}
	}
	if possible {
		target, _ := p.observed.newest(c.Target)
		upcoming.Images, upcoming.TargetID = p.images[c.Name], target.ID
		p.ensure(Action{Key: Key{Start, c.Name}, Revision: revision, Container: c, Args: upcoming})
	}
	if p.task(Key{Start, c.Name}, revision).failure != nil {
		return idle
	}
	return awaitsStart
}

// unremovable says that a container's successor must take the next attempt number. After an aborted start,
// containerd may keep a task that it cannot delete until the pod's cgroup is emptied.
func (r *Run) unremovable(ctr Container) bool {
	const maxTries = 3
	t := r.task(Key{RemoveContainer, ctr.ID}, "")
	return !t.busy && t.failure != nil && t.tries >= maxTries
}

// startRevision makes each run of a container, and each new image, pull and fail afresh.
func startRevision(c podspec.Container, attempt uint32) string {
	return strconv.FormatUint(uint64(attempt), 10) + " " + c.Image
}

func (p *planner) pull(c podspec.Container, revision string) (_ progress, pulled bool) {
	// A site without its API server is likely to be without its registry too.
	last, ran := p.observed.newest(c.Name)
	args := PullArgs{Reuse: p.recalled() && ran && c.HasHash(last.Hash)}
	action := Action{Key: Key{Pull, c.Name}, Revision: revision, Container: c, Args: args}
	t := p.task(action.Key, revision)
	if t.failure != nil && t.prefetches() {
		// An init container may have been what the pull lacked.
		p.list(action)
		return awaitsImage, false
	}
	if p.ensure(action) || t.failure == nil {
		return awaitsImage, t.done
	}
	if t.failure.Reason == ReasonErrImagePull {
		try := revision + " " + strconv.Itoa(t.tries)
		if c.ImagePullPolicy == v1.PullIfNotPresent && !t.busy {
			p.ensure(Action{Key: Key{AwaitImage, c.Name}, Revision: try, Container: c})
		}
		if backOff := p.pullErrorShownUntil(t); p.now.Before(backOff) {
			p.wakeAt(backOff)
		} else {
			p.announceBackOff(c, try, BackOffArgs{Message: fmt.Sprintf("Back-off pulling image %q", c.Image)})
		}
	}
	return idle, false
}

// prefetch tries once to fetch an image while the containers before its own run.
func (p *planner) prefetch(c podspec.Container) {
	action := Action{Key: Key{Pull, c.Name}, Revision: startRevision(c, 0), Container: c, Args: PullArgs{Prefetch: true}}
	if p.task(action.Key, action.Revision).failure == nil {
		p.ensure(action)
	}
}

// announceBackOff tells once of each wait, be it after a crashed container or after a failed pull.
func (p *planner) announceBackOff(c podspec.Container, revision string, args BackOffArgs) {
	p.ensure(Action{Key: Key{AnnounceBackOff, c.Name}, Revision: revision, Container: c, Args: args})
}

func podLabel(pod *v1.Pod) string { return fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID) }
