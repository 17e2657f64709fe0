package runner

import (
	"os/exec"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/worker"
)

func TestHowLongAContainerTakesToSettle(t *testing.T) {
	const ms = time.Millisecond
	working := func(at time.Duration) activity { return activity{busy: true, ticks: int(at / (10 * ms))} }
	starved := func(time.Duration) activity { return activity{busy: true} }
	for name, tc := range map[string]struct {
		before func(time.Duration) activity
		until  time.Duration
		then   activity
		want   time.Duration
		alive  bool
	}{
		"asleep":                {starved, 0, activity{}, 2 * ms, true},
		"serves after 10 ms":    {working, 10 * ms, activity{}, 12 * ms, true},
		"serves after 95 ms":    {working, 95 * ms, activity{}, 102 * ms, true},
		"always busy":           {working, time.Hour, activity{}, 250 * ms, true},
		"fails after 200 ms":    {working, 200 * ms, activity{ended: true, busy: true}, 2 * time.Second, false},
		"gets no CPU and fails": {starved, time.Second, activity{ended: true, busy: true}, 2 * time.Second, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			alive := awaitRest(t.Context(), func() activity {
				if at := time.Since(began); at < tc.until {
					return tc.before(at)
				}
				return tc.then
			})
			if alive != tc.alive || time.Since(began) != tc.want {
				t.Errorf("%s: got %t after %v", name, alive, time.Since(began))
			}
		})
	}
}

func TestOnlyTheRuntimeVouchesForAProcessThatIsUnknownOrGone(t *testing.T) {
	const beyondAnyPID = 1 << 23
	for pid, want := range map[int]time.Duration{0: blindTime, beyondAnyPID: longestWatch} {
		synctest.Test(t, func(t *testing.T) {
			r, began := runnerOf(nil, Options{Runtime: &cri.Client{Runtime: &dyingRuntime{pid: pid}}}), time.Now()
			got := r.settle(t.Context(), "id", worker.SettleArgs{StartedAt: began})
			if got.Failure != nil || got.Alive || time.Since(began) != want {
				t.Errorf("process %d: got %+v after %v", pid, got, time.Since(began))
			}
		})
	}
}

func TestWhatTheKernelShowsOfAProcess(t *testing.T) {
	for script, shown := range map[string]func(activity) bool{
		"sleep 60; exit 1":              func(a activity) bool { return !a.busy && !a.ended },
		"exit 1":                        func(a activity) bool { return a.ended },
		"(while :; do :; done); exit 1": func(a activity) bool { return a.busy && a.ticks >= busyTicks },
	} {
		shell := exec.CommandContext(t.Context(), "sh", "-c", script)
		shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		if err := shell.Start(); err != nil {
			t.Fatal(err)
		}
		look := watchProcess(shell.Process.Pid)
		for began := time.Now(); !shown(look()); time.Sleep(watchPeriod) {
			if time.Since(began) > 30*time.Second {
				t.Errorf("%s: got %+v", script, look())
				break
			}
		}
		_, _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL), shell.Wait()
	}
}
