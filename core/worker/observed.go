package worker

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

// Observed is what the runtime holds of one pod.
type Observed struct {
	Sandboxes []Sandbox
	Instances []Instance
	// Verdict is the one that an earlier agent was carrying out. Like Marks, it counts in the first reading only.
	Verdict *Verdict
	// Granted is what an earlier agent had set aside for the pod, if that is on record.
	Granted podspec.Sizes
}

// Marks is how far an earlier agent had got with an instance.
type Marks struct {
	// HookOwed says that its postStart hook has not succeeded.
	HookOwed bool
	// Started and Ready are the last answers of its probes.
	Started, Ready bool
	// Outdated and Failed say that it was told to stop while its pod went on: for a new spec, or for any other cause.
	Outdated, Failed bool
	// Updated says that a change to its resources was begun, so that it may have other ones than any record says.
	Updated bool
}

// Sandbox is one of a pod's sandboxes.
type Sandbox struct {
	ID        string
	Attempt   uint32
	Ready     bool
	IPs       []string
	CreatedAt time.Time
}

// InstanceState is a container's state in the runtime.
type InstanceState int

// The states, as CRI has them.
const (
	Created InstanceState = iota
	Running
	Exited
	Unknown
)

// Instance is one life of a container: a restart makes a new one.
type Instance struct {
	ID, SandboxID, Name string
	// URL is the ID as a pod's status gives it, such as containerd://ID.
	URL     string
	Attempt uint32
	State   InstanceState
	// Spoilt goes with Created: its start was called off before its process ran, and cannot be tried again.
	Spoilt bool
	// Begun goes with Created: the runtime has begun to start it, and may have forgotten that it ran.
	Begun bool
	Marks Marks

	// These three were recorded on the container when it was created.
	Hash      string
	Crashes   int // short lives in a row before this one
	Resources v1.ResourceRequirements

	StartedAt, FinishedAt time.Time
	ExitCode              int32
	Reason, Message       string
	Image, ImageRef       string
	User                  *v1.ContainerUser
}

// alive says whether the instance has a process, or may have.
func (i Instance) alive() bool { return i.State == Running || i.State == Unknown }

// in is false where there is no sandbox, even for an instance that only a status tells of, whose own is unknown.
func (i Instance) in(sandbox Sandbox) bool { return sandbox.ID != "" && i.SandboxID == sandbox.ID }

const (
	killedExitCode = 137
	lostExitCode   = killedExitCode
	lostReason     = "ContainerStatusUnknown"
)

// lost is what is known of an instance that the runtime no longer has.
func (i Instance) lost() Instance {
	if i.State != Exited {
		i.State, i.ExitCode, i.Reason = Exited, lostExitCode, lostReason
		i.Message = "The container could not be located in the runtime"
	}
	return i
}

// sort puts the newest first. Attempts order them, since the clock may have been set back.
func (o *Observed) sort() {
	slices.SortStableFunc(o.Sandboxes, func(a, b Sandbox) int { return cmp.Compare(b.Attempt, a.Attempt) })
	slices.SortStableFunc(o.Instances, func(a, b Instance) int { return cmp.Compare(b.Attempt, a.Attempt) })
}

// sandbox returns the one in which containers can run.
func (o *Observed) sandbox() (Sandbox, bool) {
	if len(o.Sandboxes) > 0 && o.Sandboxes[0].Ready {
		return o.Sandboxes[0], true
	}
	return Sandbox{}, false
}

// lives returns a container's instances, newest first.
func (o *Observed) lives(name string) []Instance {
	var lives []Instance
	for _, instance := range o.Instances {
		if instance.Name == name {
			lives = append(lives, instance)
		}
	}
	return lives
}

func (o *Observed) newest(name string) (Instance, bool) {
	for i := range o.Instances {
		if o.Instances[i].Name == name {
			return o.Instances[i], true
		}
	}
	return Instance{}, false
}

func (o *Observed) has(id string) bool {
	return slices.ContainsFunc(o.Instances, func(i Instance) bool { return i.ID == id }) ||
		slices.ContainsFunc(o.Sandboxes, func(s Sandbox) bool { return s.ID == id })
}

func (o *Observed) anyAlive() bool { return slices.ContainsFunc(o.Instances, Instance.alive) }

func (o *Observed) aliveOutside(sandboxID string) bool {
	return slices.ContainsFunc(o.Instances, func(i Instance) bool { return i.alive() && i.SandboxID != sandboxID })
}
