package worker

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

// errorShown is how long a status says that a pull or a start failed, before it says that it backs off.
const errorShown = 2 * time.Second

func hasClaims(pod *v1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil
}

// hasPersistentVolumes says whether volumes may take so long that the sandbox should not hold an address meanwhile.
func hasPersistentVolumes(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil })
}

// initProgress counts the init containers and sidecars that have let their successors start in this sandbox.
func (r *Run) initProgress(containers []podspec.Container, sandbox Sandbox) int {
	total, passed := len(r.pod.Spec.InitContainers), 0
	for i, c := range containers {
		instance, exists := r.observed.newest(c.Name)
		if !exists || !instance.in(sandbox) || c.Role == podspec.Ephemeral {
			continue
		}
		// That a container exists proves that all before it had passed, whatever became of them since.
		passed = min(i, total)
		if c.Role == podspec.Init && instance.State == Exited && instance.ExitCode == 0 && !r.starting(instance) && !r.restarts(c, instance) ||
			c.Role == podspec.Sidecar && r.started(c, instance) {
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
		first := !exists || newest.SandboxID != sandbox.ID || newest.State == Created || p.starting(newest)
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
			p.pullEarly(c)
		}
	}
}

func (r *Run) startingIn(c podspec.Container, sandbox Sandbox) bool {
	key := Key{Start, c.Name}
	return r.busy(key) && r.tasks[key].action.Sandbox.ID == sandbox.ID
}

type progress int

const (
	idle progress = iota // running, over, or waiting out a failure
	awaitsImage
	awaitsStart
)

func (p *planner) startContainer(c podspec.Container, sandbox Sandbox, possible bool) progress {
	upcoming := Instance{Name: c.Name}
	newest, exists := p.observed.newest(c.Name)
	switch {
	case !exists:
	case p.owesHook(newest) && newest.SandboxID == sandbox.ID:
		upcoming = newest
	case newest.alive() || p.busy(Key{Stop, newest.ID}):
		return idle
	case p.inDoubt(newest):
		p.ensure(Action{Key: Key{AwaitStart, newest.ID}, Container: c, Instance: newest})
		return awaitsStart
	case newest.State == Created && (newest.Spoilt || newest.SandboxID != sandbox.ID || newest.Hash != c.Hash()):
		if p.mayYetRun(newest) && newest.in(sandbox) || !p.unremovable(newest) {
			p.removeInstance(newest)
			return awaitsStart
		}
		upcoming.Attempt, upcoming.Crashes = newest.Attempt+1, newest.Crashes
	case newest.State == Created:
		upcoming = newest
	case !p.runsAgain(c, newest, sandbox):
		return idle
	default:
		at, crashes := p.restartAt(c, newest, p.now)
		if p.now.Before(at) {
			p.wakeAt(at)
			if _, until := p.startError(c, newest); p.now.Before(until) {
				p.wakeAt(until)
			}
			p.announceBackOff(c, newest, "", "Back-off restarting failed container "+c.Name+" in pod "+podLabel(p.pod))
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
		p.ensure(Action{
			Key: Key{Start, c.Name}, Revision: revision, Container: c, Sandbox: sandbox,
			Instance: upcoming, Images: p.images[c.Name], Peer: target.ID,
		})
	}
	if p.task(Key{Start, c.Name}, revision).failure != nil {
		return idle
	}
	return awaitsStart
}

// unremovable says that an instance's successor must take the next attempt number. After an aborted start,
// containerd may keep a task that it cannot delete until the pod's cgroup is emptied.
func (r *Run) unremovable(instance Instance) bool {
	const enoughTries = 3
	t := r.task(Key{RemoveInstance, instance.ID}, "")
	return !t.busy && t.failure != nil && t.tries >= enoughTries
}

// startRevision makes each life of a container, and each new image, pull and fail afresh.
func startRevision(c podspec.Container, attempt uint32) string {
	return strconv.FormatUint(uint64(attempt), 10) + " " + c.Image
}

func (p *planner) pull(c podspec.Container, revision string) (_ progress, pulled bool) {
	action := Action{Key: Key{Pull, c.Name}, Revision: revision, Container: c}
	t := p.task(action.Key, revision)
	if t.failure != nil && t.action.Early {
		// An init container may have been what the pull lacked.
		p.list(action)
		return awaitsImage, false
	}
	if p.ensure(action) || t.failure == nil {
		return awaitsImage, t.done
	}
	if t.failure.Reason == ReasonErrImagePull {
		if c.ImagePullPolicy == v1.PullIfNotPresent && !t.busy {
			p.ensure(Action{Key: Key{AwaitImage, c.Name}, Revision: revision + " " + strconv.Itoa(t.tries), Container: c})
		}
		if backOff := t.endedAt.Add(errorShown); p.now.Before(backOff) {
			p.wakeAt(backOff)
		} else {
			p.announceBackOff(c, Instance{}, revision+" "+strconv.Itoa(t.tries), fmt.Sprintf("Back-off pulling image %q", c.Image))
		}
	}
	return idle, false
}

// pullEarly tries once to fetch an image while the containers before its own run.
func (p *planner) pullEarly(c podspec.Container) {
	action := Action{Key: Key{Pull, c.Name}, Revision: startRevision(c, 0), Container: c, Early: true}
	if p.task(action.Key, action.Revision).failure == nil {
		p.ensure(action)
	}
}

// announceBackOff tells once of each wait, be it after a crashed instance or after a failed pull.
func (p *planner) announceBackOff(c podspec.Container, crashed Instance, pull, message string) {
	p.ensure(Action{Key: Key{AnnounceBackOff, c.Name}, Revision: crashed.ID + pull, Container: c, Instance: crashed, Message: message})
}

func podLabel(pod *v1.Pod) string { return fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID) }
