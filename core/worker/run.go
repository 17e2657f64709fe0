package worker

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kernlet/kernlet/core/podspec"
)

// Settings are what plans depend on of the node.
type Settings struct {
	// MaxCrashBackOff is the longest wait between two runs of a container.
	MaxCrashBackOff time.Duration
	// Hooks lists what a pod must hold before its containers start. It does no I/O.
	Hooks func(*v1.Pod) []Hook
}

// Run is all that is known of one pod from its arrival until it is forgotten. It does no I/O.
type Run struct {
	settings Settings
	state    State // only Advance moves it

	desired *v1.Pod       // as its source last gave it, through Update
	granted podspec.Sizes // what the node has set aside for it, by the last Allocate
	applied podspec.Sizes // what its cgroup has been sized for, by the last Resize
	pod     *v1.Pod       // desired, at the granted sizes
	// Each counts the changes that an action must be repeated for, and is that action's revision.
	hookEdits, sizeEdits, grants int

	removed     bool          // Remove: its source no longer lists it
	termination *Termination  // from Evict, admission, the active deadline or an earlier agent; the first one stays
	refused     bool          // the termination came from admission
	completed   v1.PodPhase   // Advance: the phase that its containers' exits give, if they ended unasked
	startTime   time.Time     // from its status, its oldest sandbox or its arrival
	grace       time.Duration // with deadline, set when it begins to end, and then only shortened
	deadline    time.Time     // except that RuntimeBack moves this on

	round int // the newest on a container, or one more once Advance has begun to restart them all
	// preparedAt is when Advance first found the pod with a sandbox and its volumes, or with a container.
	preparedAt time.Time

	// Observe sets these.
	observed Observed
	seen     bool // the runtime has been read
	adopted  bool // and held something of this pod at the time
	cold     bool // the pod was a recalled one, and had no sandbox at the time
	podIPs   []string

	// Began and Ended set these.
	hadVolumes bool // they have all been set up at some time
	tasks      map[Key]*task
	images     map[string]Images // by container name
	notes      map[string]*notes // by container ID
	history    history
}

// notes is what the runtime does not record about a container. The first reading fills them from its Marks.
type notes struct {
	probes    map[Verb]probed
	postStart postStartState
	// settled says that it did not crash at once.
	settled bool
	// cause and deadline are set once the container is being stopped.
	cause    Cause
	deadline time.Time
	// resources and podLimits are set once they may differ from those that it was created with.
	resources *v1.ResourceRequirements
	podLimits *v1.ResourceList
	// sizeUnsure holds from the beginning of a resize until one succeeds: a call that fails may have taken effect.
	sizeUnsure bool
}

type probed struct {
	result ProbeResult
	at     time.Time
}

// NewRun begins a run. What the pod's status says of an earlier agent's work is taken over.
func NewRun(pod *v1.Pod, settings Settings, now time.Time) *Run {
	r := &Run{
		settings: settings, desired: pod, granted: podspec.ReportedSizes(pod), startTime: now.Truncate(time.Second),
		history: history{arrived: now},
		tasks:   map[Key]*task{}, images: map[string]Images{}, notes: map[string]*notes{},
	}
	r.pod, r.applied = podspec.WithSizes(pod, r.granted), r.granted
	for _, ip := range pod.Status.PodIPs {
		r.podIPs = append(r.podIPs, ip.IP)
	}
	if pod.Status.StartTime != nil {
		r.startTime = pod.Status.StartTime.Time
	}
	return r
}

// State returns how far the run has come.
func (r *Run) State() State { return r.state }

// Pod returns the pod with the resources that the node has granted it.
func (r *Run) Pod() *v1.Pod { return r.pod }

// Update takes the pod's newest spec.
func (r *Run) Update(pod *v1.Pod) {
	if r.distrust() != "" {
		r.confirm(pod)
	}
	if !maps.Equal(pod.Labels, r.desired.Labels) || !maps.Equal(pod.Annotations, r.desired.Annotations) ||
		len(pod.Spec.EphemeralContainers) != len(r.desired.Spec.EphemeralContainers) {
		r.hookEdits++
	}
	if !podspec.HasSizes(pod, podspec.SizesOf(r.desired)) {
		r.sizeEdits++
	}
	r.desired, r.pod = pod, podspec.WithSizes(pod, r.granted)
}

// Remove notes that the pod's source no longer lists it.
func (r *Run) Remove() { r.removed = true }

// Evict ends the pod as Failed. The first termination gives the reason; a later one can only shorten the grace period.
func (r *Run) Evict(termination Termination, now time.Time) {
	if r.state > Terminating {
		return
	}
	if r.termination == nil && r.completed == "" {
		r.termination = &termination
	}
	r.shortenGrace(r.askedGrace(), now)
	if termination.Grace != nil {
		r.shortenGrace(*termination.Grace, now)
	}
}

// Observe takes what the runtime holds. It must have been read after every action that has ended.
func (r *Run) Observe(observed Observed) {
	known := r.observed.Containers
	observed.sort()
	for _, ctr := range observed.Containers {
		r.round = max(r.round, ctr.Round)
	}
	if !r.seen {
		known = r.adopt(observed)
	}
	for i, ctr := range observed.Containers {
		// A status may tell of a start whose traces on the disk a power cut has undone.
		ran := slices.ContainsFunc(known, func(was Container) bool { return was.ID == ctr.ID && !was.State.unstarted() })
		if ran && ctr.State == Created {
			ctr.State = StartBegun
		}
		if r.inDoubt(ctr) && (ran || r.givenUp(ctr, &observed)) {
			observed.Containers[i] = ctr.lost()
			observed.Containers[i].Message = "The runtime was interrupted while it started the container, which may have run"
		}
	}
	for _, ctr := range known {
		_, removing := r.tasks[Key{RemoveContainer, ctr.ID}]
		if !observed.has(ctr.ID) && !removing && !ctr.State.unstarted() {
			observed.Containers = append(observed.Containers, ctr.lost())
		}
	}
	observed.sort()
	r.observed, r.seen = observed, true
	if sandbox, ok := observed.sandbox(); ok {
		r.podIPs = sandbox.IPs
	}
	maps.DeleteFunc(r.notes, func(id string, _ *notes) bool { return !observed.has(id) })
	maps.DeleteFunc(r.tasks, func(key Key, t *task) bool {
		return !t.busy && key.targetsID() && !observed.has(key.Target)
	})
}

func (r *Run) note(id string) *notes {
	if r.notes[id] == nil {
		r.notes[id] = &notes{probes: map[Verb]probed{}}
	}
	return r.notes[id]
}

// noted is note for reading: it adds nothing.
func (r *Run) noted(id string) notes {
	if n := r.notes[id]; n != nil {
		return *n
	}
	return notes{}
}

// Advance moves through the states as far as the facts allow. Call it before Plan and Status.
func (r *Run) Advance(now time.Time) {
	if !r.seen {
		return
	}
	if r.preparedAt.IsZero() && r.prepared() {
		r.preparedAt = now
	}
	if r.state == Syncing && !r.deleted() {
		r.advanceRound(now)
	}
	if r.state == Syncing && r.mustEnd(now) {
		r.state = next(r.state, mustEnd)
	}
	if r.state == Terminating {
		r.shortenGrace(r.askedGrace(), now)
		if r.termination != nil && r.termination.Grace != nil {
			r.shortenGrace(*r.termination.Grace, now)
		}
	}
	if r.done(Key{Verb: Release}, "") {
		r.state = next(r.state, stopped)
	}
	if r.done(Key{Verb: TearDown}, "") {
		r.state = next(r.state, tornDown)
	}
	if r.removed && r.done(Key{Verb: Purge}, "") {
		r.state = next(r.state, purged)
	}
}

func (r *Run) deleted() bool { return r.removed || r.desired.DeletionTimestamp != nil }

func (r *Run) mustEnd(now time.Time) bool {
	if r.deleted() || r.termination != nil || podspec.IsTerminal(r.desired.Status.Phase) {
		return true
	}
	if r.completed = r.terminalPhase(); r.completed != "" {
		return true
	}
	if deadline := r.activeDeadline(); !deadline.IsZero() && !now.Before(deadline) {
		r.termination = &Termination{
			Reason: ReasonDeadlineExceeded, Message: "Pod was active on the node longer than the specified deadline",
		}
	}
	return r.termination != nil
}

// activeDeadline is zero for a pod that has none.
func (r *Run) activeDeadline() time.Time {
	if r.pod.Spec.ActiveDeadlineSeconds == nil {
		return time.Time{}
	}
	return r.startTime.Add(seconds(*r.pod.Spec.ActiveDeadlineSeconds))
}

func (r *Run) askedGrace() time.Duration {
	if asked := r.desired.DeletionGracePeriodSeconds; asked != nil {
		return seconds(*asked)
	}
	return r.specGrace()
}

func (r *Run) specGrace() time.Duration {
	return seconds(ptr.Deref(r.desired.Spec.TerminationGracePeriodSeconds, v1.DefaultTerminationGracePeriodSeconds))
}

// shortenGrace starts the grace period, or starts a shorter one that counts from now if it ends sooner.
func (r *Run) shortenGrace(grace time.Duration, now time.Time) {
	grace = max(grace, time.Second)
	if !r.deadline.IsZero() && grace >= r.grace {
		return
	}
	r.grace, r.deadline = grace, earliest(r.deadline, now.Add(grace))
}

// RuntimeBack gives grace periods back the time in which no hook or signal could reach a container,
// and ends the back-off of what has failed for lack of the runtime.
func (r *Run) RuntimeBack(lostAt, now time.Time) {
	for _, t := range r.tasks {
		if t.failure != nil && t.endedAt.After(lostAt.Add(-slowReading)) {
			t.retryAt = time.Time{}
		}
	}
	away := now.Sub(lostAt)
	if !r.deadline.IsZero() {
		// An eviction may have begun it meanwhile.
		r.deadline = earliest(r.deadline.Add(away), now.Add(r.grace))
	}
	for _, n := range r.notes {
		if !n.deadline.IsZero() {
			n.deadline = n.deadline.Add(away)
		}
	}
}

// seconds caps a count at a century, since a spec may hold one that overflows a Duration.
func seconds(n int64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(n, century)) * time.Second
}

// earliest takes the zero time to mean never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
