package control

import (
	"maps"
	"testing"
	"time"

	"github.com/kernlet/kernlet/core/worker"
)

func TestAPodCountsOnceForEachKindOfWait(t *testing.T) {
	now := time.Now()
	wait := func(verb worker.Verb, reason string, age time.Duration) worker.Wait {
		return worker.Wait{Verb: verb, Why: worker.Failure{Reason: reason}, Since: now.Add(-age)}
	}
	got := sumWaits([]worker.View{
		{},
		{Waits: []worker.Wait{wait(worker.Pull, "", time.Hour), wait(worker.Pull, "", time.Second)}},
		{Waits: []worker.Wait{wait(worker.Pull, "", time.Minute), wait(worker.Pull, "ErrImagePull", time.Second)}},
	}, now)
	want := map[waitKind]waitTotal{{"pull image", ""}: {2, time.Hour}, {"pull image", "ErrImagePull"}: {1, time.Second}}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
