package runner

import (
	"context"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/internal/pod/poddir"
	"github.com/kernlet/kernlet/core/internal/pod/probe"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/podspec/envvars"
	"github.com/kernlet/kernlet/core/worker"
)

// addCheckpointed adds what the pod's files tell and the runtime does not. Most of it matters only at the first read.
func (r *runner) addCheckpointed(observed *worker.Observed, first bool) {
	if first {
		observed.Termination, observed.Granted = r.Dirs.Termination(r.first.UID), r.Dirs.Sizes(r.first.UID)
		observed.Actuated = r.Dirs.Actuated(r.first.UID)
	}
	for i, ctr := range observed.Containers {
		if !r.safeInPaths(ctr.Name) {
			continue
		}
		if ctr.State == worker.Created || ctr.State == worker.StartBegun {
			if observed.Containers[i].State = worker.Created; r.startBegun(ctr) {
				observed.Containers[i].State = worker.StartBegun
			}
		}
		if first {
			observed.Containers[i].Marks = r.Dirs.Marks(r.first.UID, ctr.Name, ctr.ID)
		}
	}
}

// startBegun says whether a container that the runtime calls Created may have run. CRI-O's conmon makes the log when
// the container is created, so there the log proves nothing, and the OCI runtime's own state has to be believed.
func (r *runner) startBegun(ctr worker.Container) bool {
	return !strings.HasPrefix(ctr.URL, "cri-o://") && r.Dirs.HasLinkedLog(r.first, ctr.Name, ctr.ID)
}

// safeInPaths is false for an orphan that has no spec, and whose names come from the runtime's records alone.
func (r *runner) safeInPaths(container string) bool {
	return len(r.first.Spec.Containers) > 0 && !strings.ContainsAny(container, `/\.`)
}

// mark only logs a failure: a full disk is no reason to keep a pod from becoming ready.
func (r *runner) mark(action worker.Action, id string, mark poddir.Mark, holds bool) {
	r.logUnrecorded(action.Pod, r.Dirs.SetMark(action.Pod.UID, action.Container.Name, id, mark, holds))
}

// recordSizes leaves out the pods that cannot be resized.
func (r *runner) recordSizes(action worker.Action) {
	if !podspec.IsStatic(action.Pod) && podspec.QOS(action.Pod) != v1.PodQOSBestEffort {
		r.logUnrecorded(action.Pod, r.Dirs.SaveSizes(action.Pod))
	}
}

func (r *runner) logUnrecorded(pod *v1.Pod, err error) {
	if err != nil {
		r.Log.Warn("could not record a pod's progress for the next agent", "pod", podspec.FullName(pod), "error", err)
	}
}

func (r *runner) probe(
	ctx context.Context, action worker.Action, args worker.ProbeArgs, waiting func(string),
) worker.Result {
	result, err := r.Prober.Await(ctx, action, probe.Lookups{
		IP:        func() string { return r.podIP(ctx, action.Pod, args.PodIPs) },
		Variables: func() (envvars.Variables, error) { return r.probeVariables(ctx, action, args) },
	}, waiting)
	switch {
	case err != nil:
	case action.Verb == worker.ProbeStartup:
		r.mark(action, action.Target, poddir.Started, result == worker.ProbeSuccess)
	case action.Verb == worker.ProbeReadiness:
		r.mark(action, action.Target, poddir.Ready, result == worker.ProbeSuccess)
	}
	return worker.Result{Probe: result, Failure: failure("", err)}
}
