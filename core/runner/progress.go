package runner

import (
	"context"

	"github.com/kernlet/kernlet/core/poddir"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

// recall adds what an earlier agent has left in the pod's folder.
func (r *runner) recall(observed *worker.Observed) {
	observed.Verdict = r.Dirs.Verdict(r.first.UID)
	for i, instance := range observed.Instances {
		if _, inSpec := podspec.Find(r.first, instance.Name); inSpec && instance.State == worker.Running {
			observed.Instances[i].Marks = r.Dirs.Marks(r.first.UID, instance.Name, instance.ID)
		}
	}
}

// mark only logs a failure: a full disk is no reason to keep a pod from becoming ready.
func (r *runner) mark(action worker.Action, id string, mark poddir.Mark, holds bool) {
	r.logUnrecorded(action, r.Dirs.SetMark(action.Pod.UID, action.Container.Name, id, mark, holds))
}

// recordVerdict leaves out static pods, which start again after the shutdown that ends them.
func (r *runner) recordVerdict(action worker.Action) {
	if action.Verdict != nil && !podspec.IsStatic(action.Pod) {
		r.logUnrecorded(action, r.Dirs.SaveVerdict(action.Pod.UID, *action.Verdict))
	}
}

func (r *runner) logUnrecorded(action worker.Action, err error) {
	if err != nil {
		r.Log.Warn("could not record a pod's progress for the next agent", "pod", podspec.FullName(action.Pod), "error", err)
	}
}

func (r *runner) probe(ctx context.Context, action worker.Action, waiting func(string)) worker.Result {
	answer, err := r.Prober.Await(ctx, action, func() string { return r.podIP(ctx, action) }, waiting)
	switch {
	case err != nil:
	case action.Verb == worker.ProbeStartup:
		r.mark(action, action.Target, poddir.Started, answer == worker.Passing)
	case action.Verb == worker.ProbeReadiness:
		r.mark(action, action.Target, poddir.Ready, answer == worker.Passing)
	}
	return worker.Result{Answer: answer, Failure: failure("", err)}
}
