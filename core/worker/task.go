package worker

import (
	"time"

	"github.com/kernlet/kernlet/core/podspec"
)

const (
	firstRetry     = 25 * time.Millisecond
	lastRetry      = 10 * time.Second
	firstPullRetry = 10 * time.Second
	lastPullRetry  = 5 * time.Minute
)

// task is the record of the newest action with some key.
type task struct {
	action  Action
	aboutID bool // it goes when the instance or sandbox that it targets does
	busy    bool
	done    bool
	// since is when the first of these tries began.
	since   time.Time
	tries   int
	endedAt time.Time
	retryAt time.Time
	// failure is from the last try that ended, and waiting from the one under way.
	failure, waiting *Failure
}

// task returns the record of that very action, or an empty one.
func (r *Run) task(key Key, revision string) *task {
	if t := r.tasks[key]; t != nil && t.action.Revision == revision {
		return t
	}
	return &task{}
}

func (r *Run) done(key Key, revision string) bool { return r.task(key, revision).done }

func (r *Run) busy(key Key) bool { return r.tasks[key] != nil && r.tasks[key].busy }

func (r *Run) doing(verb Verb) bool {
	for key, t := range r.tasks {
		if t.busy && key.Verb == verb {
			return true
		}
	}
	return false
}

func (r *Run) anyBusy() bool {
	for _, t := range r.tasks {
		if t.busy {
			return true
		}
	}
	return false
}

// Began notes that an action of the plan is under way.
func (r *Run) Began(action Action, now time.Time) {
	t := r.task(action.Key, action.Revision)
	if t.tries == 0 || t.failure == nil && now.Sub(t.endedAt) > 2*lastRetry || t.action.Early {
		t = &task{since: now}
	}
	t.action, t.busy, t.done = action, true, false
	t.aboutID = action.Target != "" && (action.Target == action.Instance.ID || action.Target == action.Sandbox.ID)
	r.tasks[action.Key] = t
	for _, instance := range action.Resizes {
		r.note(instance.ID).sizeUnsure = true
	}
	if action.Cause != "" {
		n := r.note(action.Target)
		n.cause, n.deadline = action.Cause, action.Deadline
	}
}

// Waiting notes what an action that is under way waits for.
func (r *Run) Waiting(key Key, why Failure) {
	if r.busy(key) {
		r.tasks[key].waiting = &why
	}
}

// Abandoned notes that a cancelled action has returned without success. That is no failure.
func (r *Run) Abandoned(key Key) { delete(r.tasks, key) }

// Ended takes the result of an action.
func (r *Run) Ended(key Key, result Result, now time.Time) {
	t := r.tasks[key]
	r.history.add(t, result, now)
	t.busy, t.done, t.failure, t.waiting, t.endedAt = false, result.Failure == nil, result.Failure, nil, now
	// A success counts as a try too: if the runtime then shows no change, repeats must slow down.
	t.tries++
	t.retryAt = now.Add(doubled(firstRetry, t.tries-1, lastRetry))
	if result.HookOwed != "" {
		r.note(result.HookOwed).hookOwed = true
	}
	switch {
	case result.Failure == nil:
		r.succeeded(t.action, result, now)
	case result.Failure.Reason == ReasonErrImagePull:
		t.retryAt = now.Add(doubled(firstPullRetry, t.tries-1, lastPullRetry))
	case result.Failure.ImageGone:
		delete(r.tasks, Key{Pull, key.Target})
	case result.Failure.VolumesUnsure:
		r.volumeEdits++
	}
}

func (r *Run) succeeded(action Action, result Result, now time.Time) {
	switch action.Verb {
	case Admit:
		if result.Refusal != nil && r.verdict == nil {
			r.verdict, r.refused = result.Refusal, true
		}
	case SetUpVolumes:
		r.hadVolumes = true
	case Pull:
		r.images[action.Target] = result.Images
	case AwaitImage:
		if t := r.tasks[Key{Pull, action.Target}]; t != nil {
			t.retryAt = time.Time{}
		}
	case Start:
		if action.Instance.ID != "" {
			r.note(action.Instance.ID).hookOwed = false
		}
		if result.HookFailed != "" {
			r.note(result.HookFailed).hookFailed = true
		}
	case ProbeStartup, ProbeLiveness, ProbeReadiness:
		r.note(action.Target).answers[action.Verb] = answer{result.Answer, now}
		delete(r.tasks, action.Key)
	case Allocate:
		r.granted = podspec.SizesOf(action.Pod)
		r.pod = podspec.WithSizes(r.desired, r.granted)
		r.grants++
		r.volumeEdits++
	case Resize:
		r.applied = podspec.SizesOf(action.Pod)
		for _, instance := range action.Resizes {
			n := r.note(instance.ID)
			n.resources, n.sizeUnsure = new(r.applied[instance.Name]), false
		}
	default:
	}
}

// RetryNow ends the wait before the next try of failed claims and starts, because something that they lacked has appeared.
func (r *Run) RetryNow() {
	for key, t := range r.tasks {
		if (key.Verb == PrepareClaims || key.Verb == Start) && t.failure != nil {
			t.retryAt = time.Time{}
		}
	}
}

// doubled is first, doubled that many times, up to last.
func doubled(first time.Duration, times int, last time.Duration) time.Duration {
	return min(first<<min(times, 20), last)
}
