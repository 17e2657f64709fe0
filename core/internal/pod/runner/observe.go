package runner

import (
	"context"

	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

func (r *runner) Observe(ctx context.Context, last worker.Observed, only worker.Launched) (worker.Observed, error) {
	observed, enough, err := r.observeBriefly(ctx, last, only)
	if err == nil && !enough {
		observed, err = r.Runtime.Observe(ctx, r.first.UID, last, r.terminationMessage)
	}
	if err == nil && podspec.IsSafeUID(r.first.UID) {
		r.addCheckpointed(&observed, !enough && len(last.Sandboxes) == 0)
		r.addMissedOOMKills(&observed)
	}
	return observed, err
}

// observeBriefly answers with one call where a pod is new, or has only launched something that is up.
func (r *runner) observeBriefly(
	ctx context.Context, last worker.Observed, only worker.Launched,
) (_ worker.Observed, enough bool, _ error) {
	switch {
	case only.SandboxID != "":
		return r.Runtime.ObserveLaunched(ctx, last, only)
	case len(last.Sandboxes)+len(last.Containers) == 0 && !r.Dirs.Exists(r.first.UID):
		// A container can outlast its sandbox or its pod's folder, but hardly both.
		has, err := r.Runtime.HasSandbox(ctx, r.first.UID)
		return worker.Observed{}, !has, err
	}
	return worker.Observed{}, false, nil
}
