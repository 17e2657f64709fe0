package worker

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

// Verb is a kind of action.
type Verb string

// The verbs, roughly in the order of a pod's life. Each is safe to repeat. The comments name the
// action's target, where it has one.
const (
	Admit           Verb = "admit"
	PrepareClaims   Verb = "prepare claims"
	SetUpVolumes    Verb = "set up volumes"
	RunSandbox      Verb = "create sandbox"
	Pull            Verb = "pull image"      // container name
	AwaitImage      Verb = "await image"     // container name; lasts until the node has it by other means than a pull
	Start           Verb = "start container" // container name; creates, starts and runs the postStart hook
	AwaitStart      Verb = "await start"     // instance ID; lasts as long as a start that an earlier agent began might
	ProbeStartup    Verb = "startup probe"   // instance ID; each probe action lasts until its answer changes
	ProbeLiveness   Verb = "liveness probe"  // instance ID
	ProbeReadiness  Verb = "readiness probe" // instance ID
	AnnounceBackOff Verb = "back off"        // container name
	Allocate        Verb = "allocate"        // lasts until the node has room for a resize
	Resize          Verb = "resize"
	AnnounceEnd     Verb = "announce end"
	PreStop         Verb = "preStop hook"     // instance ID
	Stop            Verb = "stop container"   // instance ID
	StopSandbox     Verb = "stop sandbox"     // sandbox ID
	RemoveInstance  Verb = "remove container" // instance ID
	RemoveSandbox   Verb = "remove sandbox"   // sandbox ID
	Release         Verb = "release claims and devices"
	TearDown        Verb = "tear down volumes"
	RemoveLogs      Verb = "remove logs"
	Purge           Verb = "remove files"

	// These two are no actions, but a pod can wait for them.
	RunToEnd    Verb = "run init container"
	ReadRuntime Verb = "read the runtime"
)

// changesRuntime says whether only a new look at the runtime tells what the action achieved.
func (v Verb) changesRuntime() bool {
	return v == RunSandbox || v == Start || v == AwaitStart || v == Stop || v == RemoveInstance || v == RemoveSandbox
}

func (v Verb) isProbe() bool { return v == ProbeStartup || v == ProbeLiveness || v == ProbeReadiness }

// Key names an action. Two with the same key never overlap.
type Key struct {
	Verb   Verb
	Target string
}

// Action is one piece of work for a Runner. Each verb uses the fields that concern it.
type Action struct {
	Key
	// Revision tells apart actions with one key. A new one cancels the old and forgets its failures.
	Revision string

	Pod       *v1.Pod
	Container podspec.Container
	Sandbox   Sandbox  // for RunSandbox, only its Attempt
	Instance  Instance // for Start, the Attempt and Crashes to record, and an ID and State if it exists

	Adopted bool       // Admit: the node has accepted this pod before
	Early   bool       // Pull: the container's turn has not come
	Images  Images     // Start
	Peer    string     // Start: the instance whose processes an ephemeral container sees
	Resizes []Instance // Resize: the running instances to change, with the resources they have now
	Verdict *Verdict   // AnnounceEnd
	Message string     // AnnounceBackOff

	Was      Answer    // probes: the answer so far
	Since    time.Time // probes: when it was given, if by a probe
	Cause    Cause     // PreStop, Stop
	Deadline time.Time // PreStop, Stop: the end of the grace period
	Again    bool      // PreStop, Stop: the stop has been announced already. Resize: it only makes sure
	Final    bool      // PreStop, Stop: no successor follows, whatever its exit code
}

// Images is what a container needs from the image store.
type Images struct {
	Ref string
	// UID or else Username is the user that the image names.
	UID      *int64
	Username string
	// Volumes holds the images of the image volumes that it mounts, by volume name.
	Volumes map[string]string
}

// Answer is a probe's settled opinion.
type Answer int

const (
	// Undecided is a startup probe that has neither passed nor run out of tries.
	Undecided Answer = iota
	// Passing has reached its success threshold.
	Passing
	// Failing has reached its failure threshold.
	Failing
)

// Cause is why a container is stopped.
type Cause string

// The causes, worded to follow "Container NAME".
const (
	PodEnds        Cause = "is stopped with its pod"
	SpecChanged    Cause = "definition changed"
	Resized        Cause = "resize requires restart"
	SandboxLost    Cause = "lost its sandbox"
	StateUnknown   Cause = "is in an unknown state"
	FailedLiveness Cause = "failed liveness probe"
	FailedStartup  Cause = "failed startup probe"
	FailedHook     Cause = "failed its postStart hook"
	FailedEarlier  Cause = "was being stopped by an earlier agent"
)

// Outdates says whether the container is replaced whatever its restart policy.
func (c Cause) Outdates() bool { return c == SpecChanged || c == Resized }

// Result is what an action achieved.
type Result struct {
	// Failure is nil after a success.
	Failure *Failure
	// Refusal, from Admit, ends the pod.
	Refusal *Verdict
	Images  Images // Pull
	Answer  Answer // probes
	// HookFailed, from Start, is the instance that runs although its postStart hook failed.
	HookFailed string
	// HookOwed, from a Start that failed, is the instance whose postStart hook is due if it runs after all.
	HookOwed string
}

// Failure is why an action did not succeed, or why it is still waiting.
type Failure struct {
	// Reason is one word, such as ErrImagePull, which a container's status may show.
	Reason  string
	Message string
	// ImageGone, from Start, asks for another pull.
	ImageGone bool
	// VolumesUnsure, from Start, asks for the volumes to be set up again.
	VolumesUnsure bool
}

// Verdict ends a pod as Failed.
type Verdict struct {
	Reason, Message string
	// Grace, if set, shortens the pod's own grace period.
	Grace *time.Duration
	// Disruption says that the pod is not at fault, which adds the DisruptionTarget condition.
	Disruption bool
}

// Reasons that the planner and runners share.
const (
	ReasonErrImagePull     = "ErrImagePull"
	ReasonPullBackOff      = "ImagePullBackOff"
	ReasonCrashLoop        = "CrashLoopBackOff"
	ReasonCreating         = "ContainerCreating"
	ReasonInitializing     = "PodInitializing"
	ReasonEvicted          = "Evicted"
	ReasonDeadlineExceeded = "DeadlineExceeded"
)
