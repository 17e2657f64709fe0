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
	// stale says that an action has ended, so nothing may be planned. launched is set if that action is the only one,
	// and has done nothing else.
	stale    bool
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
	// Any other container may change without an event: the runtime may learn why it was killed, or find it again.
	isUnsettled := func(c Container) bool { return c.State != Running && !c.succeeded() }
	if u.hinted || last.has(id) || slices.ContainsFunc(slices.Concat(u.started, u.putOff), isOtherNews) ||
		slices.ContainsFunc(last.Containers, isUnsettled) {
		return Launched{}
	}
	return u.launched
}
