package worker

import (
	"context"
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/podspec"
)

// launcher succeeds with every start, and notes what its last reading was to cover.
type launcher struct {
	Runner
	launches Launched
	asked    Launched
}

func (l *launcher) Do(context.Context, Action, func(Failure)) Result {
	return Result{Launched: l.launches}
}

func (l *launcher) Observe(_ context.Context, last Observed, only Launched) (Observed, error) {
	l.asked = only
	return last, nil
}

func TestWhenOnlyWhatWasLaunchedIsRead(t *testing.T) {
	nothing := func(*worker) {}
	ownEvent := func(w *worker) {
		w.hintStarted("new", RunSandbox)
		w.hintStarted("new", Start)
	}
	knows := func(c Container) func(*worker) {
		return func(w *worker) { w.run.observed.Containers = append(w.run.observed.Containers, c) }
	}
	for name, tc := range map[string]struct {
		happens func(*worker)
		brief   bool
	}{
		"nothing else happens":        {nothing, true},
		"its own event comes":         {ownEvent, true},
		"a known start's event comes": {func(w *worker) { w.hintStarted("done", Start) }, true},
		"another container runs":      {knows(Container{ID: "other", State: Running}), false},
		"another container starts":    {func(w *worker) { w.hintStarted("other", Start) }, false},
		"another sandbox starts":      {func(w *worker) { w.hintStarted("other", RunSandbox) }, false},
		"something stops":             {(*worker).hint, false},
		"another action ends":         {func(w *worker) { w.unread.actionEnded(Launched{SandboxID: "other"}) }, false},
		"a reading has shown it":      {knows(Container{ID: "new", State: Exited}), false},
		"a container was killed":      {knows(Container{ID: "old", State: Exited, ExitCode: killedExitCode}), false},
		"a container is lost":         {knows(Container{ID: "old"}.lost()), false},
		"a reading fails":             {func(w *worker) { w.observed(Observed{}, errors.New("away")) }, false},
	} {
		for verb, launched := range map[Verb]Launched{
			RunSandbox: {SandboxID: "new"}, Start: {SandboxID: "box", ContainerID: "new"},
		} {
			for _, duringAction := range []bool{true, false} {
				w, runtime, action := launching(t, verb, launched)
				if duringAction {
					tc.happens(w)
				}
				w.perform(t.Context(), action)
				if !duringAction {
					tc.happens(w)
				}
				if w.observe(t.Context()); (runtime.asked == launched) != tc.brief {
					t.Errorf("%s, during %q %t: read %+v", name, verb, duringAction, runtime.asked)
				}
			}
		}
	}
}

func TestAReadingThatALaunchOvertakesIsRepeatedInWhole(t *testing.T) {
	w, runtime, action := launching(t, RunSandbox, Launched{SandboxID: "new"})
	w.perform(t.Context(), action)
	w.observed(Observed{}, nil)
	if w.observe(t.Context()); runtime.asked != (Launched{}) {
		t.Errorf("read only %+v", runtime.asked)
	}
}

func TestTheCheckForACrashGetsItsProcessFromTheLaunch(t *testing.T) {
	w, runtime, action := launching(t, Start, Launched{SandboxID: "box", ContainerID: "new"})
	action.Container = podspec.Container{Container: &v1.Container{}, Role: podspec.App}
	w.perform(t.Context(), action)
	if w.observe(t.Context()); !runtime.asked.NeedsPID {
		t.Errorf("read only %+v", runtime.asked)
	}
	p := &planner{Run: w.run}
	if p.settle(action.Container, Container{ID: "new", PID: 12}); argsOf[SettleArgs](p.plan.Actions[0]).PID != 12 {
		t.Errorf("planned %+v", p.plan.Actions)
	}
}

func launching(t *testing.T, verb Verb, launched Launched) (*worker, *launcher, Action) {
	t.Helper()
	runtime, action := &launcher{launches: launched}, Action{Key: Key{Verb: verb}}
	action.Container.Container = &v1.Container{ReadinessProbe: &v1.Probe{}}
	w := &worker{runner: runtime, wake: make(chan struct{}, 1), run: NewRun(&v1.Pod{}, Settings{}, time.Now())}
	w.run.Observe(Observed{Containers: []Container{{ID: "done", State: Exited}}})
	w.run.Began(action, time.Now())
	return w, runtime, action
}
