package shutdown

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"
)

func TestImportantPodsStopLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pods []*v1.Pod
		priorities := map[string]int32{"negative": -5, "stuck": 999, "middle": 1000, "critical": criticalPriority}
		for name, priority := range priorities {
			pod := &v1.Pod{Spec: v1.PodSpec{Priority: &priority}}
			pod.Name, pods = name, append(pods, pod)
		}
		var mu sync.Mutex
		began, got := time.Now(), map[string]string{}
		m := &Manager{options: Options{
			Periods: Periods{0: 30 * time.Second, 1000: 20 * time.Second, 5000: time.Hour, criticalPriority: 10 * time.Second},
			Pods:    func() []*v1.Pod { return pods }, Log: hclog.NewNullLogger(),
			Stop: func(ctx context.Context, pod *v1.Pod, grace time.Duration) error {
				mu.Lock()
				got[pod.Name] = "at " + time.Since(began).String() + " with " + grace.String()
				mu.Unlock()
				if time.Sleep(time.Second); pod.Name == "stuck" {
					<-ctx.Done()
				}
				return ctx.Err()
			},
		}}
		m.stopPods(t.Context(), m.options.Periods)
		want := map[string]string{
			"negative": "at 0s with 30s", "stuck": "at 0s with 30s", "middle": "at 30s with 20s", "critical": "at 31s with 10s",
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestTheMachineWaitsForStatusesButNotForEver(t *testing.T) {
	for writing, want := range map[time.Duration]float64{0: 1, 3 * time.Second: 3, time.Hour: 10} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			(&Manager{options: Options{
				Pods: func() []*v1.Pod { return nil }, Log: hclog.NewNullLogger(),
				Reported: func() bool { return time.Since(began) >= writing },
			}}).stopPods(t.Context(), nil)
			if waited := time.Since(began); waited.Seconds() != want {
				t.Errorf("waited %v for statuses that take %v", waited, writing)
			}
		})
	}
}

func TestPeriodsFitIntoWhatTheMachineAllows(t *testing.T) {
	const s = time.Second
	for limit, want := range map[time.Duration]Periods{
		time.Hour: Split(90*s, 30*s),
		90 * s:    Split(90*s, 30*s),
		40 * s:    Split(30*s, 10*s),
		6 * s:     Split(3*s, s),
	} {
		if diff := cmp.Diff(want, Split(90*s, 30*s).within(limit)); diff != "" {
			t.Errorf("within %v: %s", limit, diff)
		}
	}
}
