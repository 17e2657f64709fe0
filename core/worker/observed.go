package worker

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

// Observed is what the runtime holds of one pod, as Runner.Observe read it.
type Observed struct {
	Sandboxes  []Sandbox
	Containers []Container
	// Termination is the one that an earlier agent was carrying out. Like Marks, it counts in the first reading only.
	Termination *Termination
	// Granted is what an earlier agent had set aside for the pod, if that is on record.
	Granted podspec.Sizes
	// Actuated is what the kubelet had given the containers that it made, which have no Resources.
	Actuated podspec.Sizes
}

// Marks is how far an earlier agent had got with a container.
type Marks struct {
	// PostStartPending says that its postStart hook has not succeeded.
	PostStartPending bool
	// Started and Ready are the last answers of its probes.
	Started, Ready bool
	// Outdated and Failed say that it was told to stop while its pod went on: for a new spec, or for any other cause.
	Outdated, Failed bool
	// Updated says that a change to its resources was begun, so that it may have other ones than any record says.
	Updated bool
	// OOMKilled says that it ran out of memory, which the runtime missed.
	OOMKilled bool
}

// Sandbox is one of a pod's sandboxes.
type Sandbox struct {
	ID        string
	Attempt   uint32
	Ready     bool
	IPs       []string
	CreatedAt time.Time
}

// ContainerState is a container's state in the runtime: one of CRI's four, with two kinds of Created set apart.
type ContainerState int

const (
	// Created has never been started.
	Created ContainerState = iota
	// StartBegun is Created to the runtime, which has begun to start it and may have forgotten that it ran.
	StartBegun
	// StartAborted had its start called off before its process ran, and cannot be started again.
	StartAborted
	// Running has a process.
	Running
	// Exited has an exit code.
	Exited
	// Unknown may have a process.
	Unknown
)

func (s ContainerState) unstarted() bool { return s < Running }

// Container is a container in the runtime. Each restart makes a new one, with the next Attempt.
// Runner.Observe sets every field, except for one that the runtime has lost, which the Run keeps as Exited.
type Container struct {
	ID, SandboxID, Name string
	// URL is the ID as a pod's status gives it, such as containerd://ID.
	URL     string
	Attempt uint32
	State   ContainerState
	Marks   Marks
	// EarlierBoot says that it was created before the machine last booted.
	EarlierBoot bool
	// PID is its first process, if that was asked for when it was launched and the runtime has told.
	PID int

	// These were recorded on the container when it was created.
	Hash      string
	Crashes   int // short runs in a row before this one
	Round     int // how often all of the pod's containers had been restarted
	Resources v1.ResourceRequirements
	// FromKubelet says that the kubelet made it, and recorded only Hash.
	FromKubelet bool
	// PodLimits were those of the whole pod, which stand in for limits that it lacks. They may be nil if not recorded.
	PodLimits v1.ResourceList

	StartedAt, FinishedAt time.Time
	ExitCode              int32
	Reason, Message       string
	Image, ImageRef       string
	User                  *v1.ContainerUser
}

// alive says whether the container has a process, or may have.
func (c Container) alive() bool { return c.State == Running || c.State == Unknown }

func (c Container) succeeded() bool { return c.State == Exited && c.ExitCode == 0 }

// KilledWithoutReason says that SIGKILL ended the container, and that the OOM killer is not known to have sent it.
func (c Container) KilledWithoutReason() bool {
	return c.ExitCode == killedExitCode && c.Reason != ReasonOOMKilled
}

// in is false where there is no sandbox, even for a container that only a status tells of, whose own is unknown.
func (c Container) in(sandbox Sandbox) bool { return sandbox.ID != "" && c.SandboxID == sandbox.ID }

// ReasonOOMKilled is CRI's reason for the end of a container that ran out of memory.
const ReasonOOMKilled = "OOMKilled"

const (
	killedExitCode = 137
	lostExitCode   = killedExitCode
	lostReason     = "ContainerStatusUnknown"
)

// lost is what is known of a container that the runtime no longer has.
func (c Container) lost() Container {
	if c.State != Exited {
		c.State, c.ExitCode, c.Reason = Exited, lostExitCode, lostReason
		c.Message = "The container could not be located in the runtime"
	}
	return c
}

// sort puts the newest first. Attempts order them, since the clock may have been set back.
func (o *Observed) sort() {
	slices.SortStableFunc(o.Sandboxes, func(a, b Sandbox) int { return cmp.Compare(b.Attempt, a.Attempt) })
	slices.SortStableFunc(o.Containers, func(a, b Container) int { return cmp.Compare(b.Attempt, a.Attempt) })
}

// sandbox returns the one in which containers can run.
func (o *Observed) sandbox() (Sandbox, bool) {
	if len(o.Sandboxes) > 0 && o.Sandboxes[0].Ready {
		return o.Sandboxes[0], true
	}
	return Sandbox{}, false
}

// attempts returns a container's containers, newest first.
func (o *Observed) attempts(name string) []Container {
	return slices.DeleteFunc(slices.Clone(o.Containers), func(ctr Container) bool { return ctr.Name != name })
}

func (o *Observed) newest(name string) (Container, bool) {
	for i := range o.Containers {
		if o.Containers[i].Name == name {
			return o.Containers[i], true
		}
	}
	return Container{}, false
}

func (o *Observed) has(id string) bool {
	return slices.ContainsFunc(o.Containers, func(c Container) bool { return c.ID == id }) ||
		slices.ContainsFunc(o.Sandboxes, func(s Sandbox) bool { return s.ID == id })
}

// lacksStartOf says whether it would be news that a sandbox or container has started.
func (o *Observed) lacksStartOf(id string) bool {
	// A lost container's exit is the worker's own guess, and the runtime may yet start it.
	ran := func(c Container) bool {
		return c.ID == id && (c.State == Running || c.State == Exited && c.Reason != lostReason)
	}
	return !slices.ContainsFunc(o.Containers, ran) &&
		!slices.ContainsFunc(o.Sandboxes, func(s Sandbox) bool { return s.ID == id && s.Ready })
}

func (o *Observed) anyAlive() bool { return slices.ContainsFunc(o.Containers, Container.alive) }

func (o *Observed) aliveOutside(sandboxID string) bool {
	return slices.ContainsFunc(o.Containers, func(c Container) bool { return c.alive() && c.SandboxID != sandboxID })
}
