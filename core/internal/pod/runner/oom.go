package runner

import (
	"github.com/kernlet/kernlet/core/internal/pod/poddir"
	"github.com/kernlet/kernlet/core/worker"
)

// oomLedger finds the OOM kills that the runtime has missed. systemd removes a container's cgroup as soon as it is
// empty, at times before the runtime has read why. The pod's cgroup still counts the kill.
type oomLedger struct {
	// kills is the pod's count when a container last failed, or the last one that ran exited.
	kills int64
	// verdicts says, by the ID of each container that has exited, whether it was such a kill. It is nil at first.
	verdicts map[string]bool
}

// correct gives such kills their reason, and returns the container that is newly found to be one.
// If several have failed since the last reading, nothing tells whose kill it was, and the runtime's word stands.
func (l *oomLedger) correct(containers []worker.Container, countKills func() int64) (found *worker.Container) {
	var failed []*worker.Container
	var anyExited, anyRuns bool
	verdicts := map[string]bool{}
	for i, ctr := range containers {
		if ctr.State != worker.Exited {
			anyRuns = anyRuns || ctr.State == worker.Running
			continue
		}
		verdict, known := l.verdicts[ctr.ID]
		verdicts[ctr.ID], anyExited = verdict || ctr.Marks.OOMKilled, anyExited || !known
		if !known && (ctr.ExitCode != 0 || ctr.Reason == worker.ReasonOOMKilled) {
			failed = append(failed, &containers[i])
		}
	}
	adopting, before := l.verdicts == nil, l.kills
	// A success does not settle the count while another container runs, whose kill may be in it already.
	if l.verdicts = verdicts; len(failed) > 0 || anyExited && !anyRuns || adopting && len(containers) > 0 {
		l.kills = countKills()
	}
	if !adopting && l.kills > before && len(failed) == 1 && failed[0].KilledWithoutReason() {
		found, verdicts[failed[0].ID] = failed[0], true
	}
	for i := range containers {
		if verdicts[containers[i].ID] {
			containers[i].Reason = worker.ReasonOOMKilled
		}
	}
	return found
}

func (r *runner) addMissedOOMKills(observed *worker.Observed) {
	found := r.oom.correct(observed.Containers, func() int64 { return r.Cgroups.PastOOMKills(r.first) })
	if found != nil && r.safeInPaths(found.Name) {
		r.logUnrecorded(r.first, r.Dirs.SetMark(r.first.UID, found.Name, found.ID, poddir.OOMKilled, true))
	}
}
