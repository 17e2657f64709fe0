package worker

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

// Verb is a kind of action.
type Verb string

// The verbs, roughly in the order of a pod's life. Each is safe to repeat. The comments name the action's
// target and its Args, where it has them. A Hook may bring a verb of its own.
const (
	Admit           Verb = "admit"            // AdmitArgs
	PrepareClaims   Verb = "prepare claims"   // Hook
	SetUpVolumes    Verb = "set up volumes"   // Hook
	RunSandbox      Verb = "create sandbox"   // SandboxArgs
	Pull            Verb = "pull image"       // container name, PullArgs
	AwaitImage      Verb = "await image"      // container name; lasts until the node has it by other means
	Start           Verb = "start container"  // container name, StartArgs; creates, starts and runs the postStart hook
	AwaitStart      Verb = "await start"      // container ID; lasts as long as an earlier agent's start might
	Settle          Verb = "settle"           // container ID, SettleArgs; lasts until it has not crashed at once
	Remember        Verb = "remember"         // keeps its Pod on disk until it is called off
	AwaitAPI        Verb = "await API server" // AwaitAPIArgs; lasts until it is called off
	ProbeStartup    Verb = "startup probe"    // container ID, ProbeArgs
	ProbeLiveness   Verb = "liveness probe"   // container ID, ProbeArgs
	ProbeReadiness  Verb = "readiness probe"  // container ID, ProbeArgs
	AnnounceBackOff Verb = "back off"         // container name, BackOffArgs
	Allocate        Verb = "allocate"         // lasts until the node has room for a resize
	Resize          Verb = "resize"           // ResizeArgs
	AnnounceEnd     Verb = "announce end"     // EndArgs
	PreStop         Verb = "preStop hook"     // container ID, StopArgs
	Stop            Verb = "stop container"   // container ID, StopArgs
	StopSandbox     Verb = "stop sandbox"     // sandbox ID
	RemoveContainer Verb = "remove container" // container ID, RemoveArgs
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
	return v == RunSandbox || v == Start || v == AwaitStart || v == Stop || v == RemoveContainer || v == RemoveSandbox
}

func (v Verb) isProbe() bool { return v == ProbeStartup || v == ProbeLiveness || v == ProbeReadiness }

// Key names an action. Two with the same key never overlap.
type Key struct {
	Verb   Verb
	Target string
}

func (k Key) targetsID() bool {
	return k.Target != "" && k.Verb != Pull && k.Verb != AwaitImage && k.Verb != Start && k.Verb != AnnounceBackOff
}

// Action is one piece of work for a Runner. The planner sets every field, and nothing changes one afterwards.
type Action struct {
	Key
	// Revision tells apart actions with one key. A new one cancels the old and forgets its failures.
	Revision string
	// Pod and, unless it is about the whole pod, Container are the specs that the action works from.
	Pod       *v1.Pod
	Container podspec.Container
	Args      Args
}

// Args is what one verb, or one family of verbs, needs besides. It is nil for those that need nothing.
type Args interface{ isArgs() }

type (
	// AdmitArgs says whether the node accepted the pod under an earlier agent.
	AdmitArgs struct {
		Adopted bool
		// Cold says that the pod was recalled from disk and has no sandbox, as after a reboot.
		Cold bool
		// Started says that the runtime has a sandbox of the pod.
		Started bool
	}

	// AwaitAPIArgs says why a recalled pod may not start.
	AwaitAPIArgs struct{ Why string }

	// SettleArgs says how long after its start a container must still be running, at least.
	SettleArgs struct {
		StartedAt time.Time
		Time      time.Duration
		// PID is zero unless a reading has told it.
		PID int
	}

	// Hook is something that the pod must hold before its containers start. Its action is planned beside the others.
	Hook struct {
		Verb Verb
		// BeforeSandbox holds up the sandbox too.
		BeforeSandbox bool
		// Repeat runs it again when the pod's labels, annotations, sizes or ephemeral containers change,
		// and when a start fails with HooksStale.
		Repeat bool
	}

	// SandboxArgs numbers the new sandbox.
	SandboxArgs struct{ Attempt uint32 }

	// PullArgs says whether the image is fetched ahead of its container's turn.
	PullArgs struct {
		Prefetch bool
		// Reuse takes an image that is on the node, whatever the pull policy.
		Reuse bool
	}

	// StartArgs describes the container to start. It has an ID if it has been created already.
	StartArgs struct {
		Sandbox Sandbox
		ID      string
		// Running leaves only the postStart hook to do.
		Running bool
		// Attempt, Crashes and Round are recorded on a new container.
		Attempt uint32
		Crashes int
		Round   int
		Images  Images
		// TargetID is the container whose processes an ephemeral one sees.
		TargetID string
	}

	// ProbeArgs is for a probe action, which lasts until the result differs from Was.
	ProbeArgs struct {
		PodIPs    []string
		Attempt   uint32
		StartedAt time.Time
		Was       ProbeResult
		// Since is when a probe gave that result, and zero if none did.
		Since time.Time
	}

	// BackOffArgs tells of a wait after a crash, or else after a failed pull.
	BackOffArgs struct {
		Crashed bool
		Message string
	}

	// ResizeArgs lists the running containers to change, with the resources that they have now.
	ResizeArgs struct {
		SandboxID  string
		Containers []Container
		// PodShrinks says that the memory limit of the whole pod is new or lower.
		PodShrinks bool
		// Quiet says that no size is known to be wrong, and the action only makes sure.
		Quiet bool
	}

	// EndArgs has a nil Termination for a pod that was deleted or has completed.
	EndArgs struct{ Termination *Termination }

	// StopArgs has no Cause for a sidecar's preStop hook that runs ahead of its stop.
	StopArgs struct {
		PodIPs   []string
		Cause    Cause
		Deadline time.Time // the end of the grace period
		Quiet    bool      // the stop has been announced already
		Final    bool      // no restart follows, whatever the exit code
	}

	// RemoveArgs names the attempt whose files go with the container.
	RemoveArgs struct{ Attempt uint32 }
)

func (AdmitArgs) isArgs()    {}
func (AwaitAPIArgs) isArgs() {}
func (SettleArgs) isArgs()   {}
func (Hook) isArgs()         {}
func (SandboxArgs) isArgs()  {}
func (PullArgs) isArgs()     {}
func (StartArgs) isArgs()    {}
func (ProbeArgs) isArgs()    {}
func (BackOffArgs) isArgs()  {}
func (ResizeArgs) isArgs()   {}
func (EndArgs) isArgs()      {}
func (StopArgs) isArgs()     {}
func (RemoveArgs) isArgs()   {}

// argsOf returns an action's Args, or the zero value if they are of another type.
func argsOf[T Args](action Action) T {
	args, _ := action.Args.(T)
	return args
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

// ProbeResult is the outcome of a probe's tries, once they have reached a threshold.
type ProbeResult int

// Only a startup probe can be unknown: it has neither passed nor run out of tries.
const (
	ProbeUnknown ProbeResult = iota
	ProbeSuccess
	ProbeFailure
)

// Cause is why a container is stopped.
type Cause string

// The causes, worded to follow "Container NAME".
const (
	PodEnds         Cause = "is stopped with its pod"
	SpecChanged     Cause = "definition changed"
	Resized         Cause = "resize requires restart"
	SandboxLost     Cause = "lost its sandbox"
	StateUnknown    Cause = "is in an unknown state"
	FailedLiveness  Cause = "failed liveness probe"
	FailedStartup   Cause = "failed startup probe"
	FailedPostStart Cause = "failed its postStart hook"
	AllRestart      Cause = "is stopped with all others by a restart rule"
	FailedEarlier   Cause = "was being stopped by an earlier agent"
)

// Outdates says whether the container is replaced whatever its restart policy.
func (c Cause) Outdates() bool { return c == SpecChanged || c == Resized }

// Result is what an action achieved. The Runner sets the fields that concern the verb.
type Result struct {
	// Failure is nil after a success.
	Failure *Failure
	// Refusal, from Admit, ends the pod.
	Refusal *Termination
	Images  Images // Pull
	Probe   ProbeResult
	// Launched, from RunSandbox or Start, spares a reading of the rest of the pod.
	Launched Launched
	// Alive, from Settle, says that the process has just been seen, which spares a reading of the runtime.
	Alive bool
	// PostStartFailed, from Start, is the container that runs although its postStart hook failed.
	PostStartFailed string
	// PostStartPending, from a Start that failed, is the container whose postStart hook is due if it runs after all.
	PostStartPending string
}

// Failure is why an action did not succeed, or why it is still waiting.
type Failure struct {
	// Reason is one word, such as ErrImagePull, which a container's status may show.
	Reason  string
	Message string
	// ImageGone, from Start, asks for another pull.
	ImageGone bool
	// HooksStale, from Start, asks for the hooks that Repeat to be run again.
	HooksStale bool
}

// Termination ends a pod as Failed.
type Termination struct {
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
	ReasonNodeShutdown     = "Terminated"
	ReasonDeadlineExceeded = "DeadlineExceeded"
)
