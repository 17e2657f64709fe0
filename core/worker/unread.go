package worker

import (
	"cmp"
	"slices"
)

// Launched is a sandbox that an action has started or, with a ContainerID, a container in that sandbox.
type Launched struct {
	SandboxID, ContainerID string
	// NeedsPID says that the container will be watched for a crash.
	NeedsPID bool
}

func (l Launched) id() string { return cmp.Or(l.ContainerID, l.SandboxID) }

// unread is what may have changed in the runtime since a reading last began.
type unread struct {
	// stale says that an action has ended, so nothing may be planned.
	stale bool
	// launched is what that action has started. It is zero if several have ended.
	launched Launched
	// hinted says that anything may have changed by itself.
	hinted bool
	// started has the IDs from events, which a reading under way may yet show.
	started []string
	// putOff has those that wait for the reading at an action's end. The empty ID stands for any change.
	putOff []string
}

func (u *unread) actionEnded(launched Launched) {
	if u.stale {
		launched = Launched{}
	}
	u.stale, u.launched = true, launched
}

// due says whether the runtime must be read.
func (u *unread) due(last Observed) bool {
	return u.stale || u.hinted || slices.ContainsFunc(u.started, last.lacksStartOf)
}

// only returns all that a reading must cover, or the zero value for the whole pod. To list one pod, containerd goes
// through every pod on the node.
func (u *unread) only(last Observed) Launched {
	id := u.launched.id()
	isOtherNews := func(told string) bool { return told != id && last.lacksStartOf(told) }
	// Not every runtime sends events, so a container that runs may have exited unnoticed. Of one that has failed, the
	// runtime may yet learn that it was an OOM kill.
	mayHaveChanged := func(c Container) bool { return !c.succeeded() }
	if u.hinted || last.has(id) || slices.ContainsFunc(slices.Concat(u.started, u.putOff), isOtherNews) ||
		slices.ContainsFunc(last.Containers, mayHaveChanged) {
		return Launched{}
	}
	return u.launched
}
