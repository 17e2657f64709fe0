package worker

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func expect[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func deleteWithin(grace int64) func(*v1.Pod) {
	return func(pod *v1.Pod) { pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{}, &grace }
}

func TestNext(t *testing.T) {
	for from, row := range map[State][4]State{
		// mustEnd, stopped, tornDown, purged
		Syncing:     {Terminating, Syncing, Syncing, Syncing},
		Terminating: {Terminating, Terminated, Terminating, Terminating},
		Terminated:  {Terminated, Terminated, Finished, Terminated},
		Finished:    {Finished, Finished, Finished, Forgotten},
		Forgotten:   {Forgotten, Forgotten, Forgotten, Forgotten},
	} {
		for m, want := range row {
			expect(t, next(from, milestone(m)), want)
		}
	}
}

func TestWhatOverlapsAtTheStart(t *testing.T) {
	for spec, want := range map[string]string{
		`volumes: [{name: v}]`:                            "[create sandbox pull image a set up volumes]",
		`volumes: [{name: v, persistentVolumeClaim: {}}]`: "[pull image a set up volumes]",
		`resourceClaims: [{name: gpu}]`:                   "[prepare claims pull image a]",
		`initContainers: [{name: i}]`:                     "[create sandbox pull image i]",
	} {
		s := newHarness(`{containers: [{name: a}], ` + spec + `}`)
		expect(t, s.settle(RunSandbox, Pull, SetUpVolumes, PrepareClaims), want)
	}
	s := newHarness(`{containers: [{name: a}, {name: b}], volumes: [{name: v}]}`)
	expect(t, s.settle(SetUpVolumes), "[set up volumes]")
	expect(t, s.settle(Start), "[start container a]")
}

func TestAfterAnExit(t *testing.T) {
	const rule = `restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: %s, values: [7]}}]`
	for _, tc := range []struct {
		policy, container string
		code              int32
		want              string
	}{
		{"Always", "", 0, "Running, a/1 ready"},
		{"OnFailure", "", 0, "Succeeded, a/0 exit 0"},
		{"OnFailure", "", 3, "Running, a/1 ready"},
		{"Never", "", 3, "Failed, a/0 exit 3"},
		{"Always", "restartPolicy: Never", 3, "Failed, a/0 exit 3"},
		{"Never", "restartPolicy: OnFailure", 3, "Running, a/1 ready"},
		{"Never", fmt.Sprintf(rule, "In"), 7, "Running, a/1 ready"},
		{"Never", fmt.Sprintf(rule, "In"), 8, "Failed, a/0 exit 8"},
		{"Never", fmt.Sprintf(rule, "NotIn"), 0, "Running, a/1 ready"},
	} {
		s := running(fmt.Sprintf(`{restartPolicy: %s, containers: [{name: a, %s}]}`, tc.policy, tc.container))
		s.exit("a0", tc.code)
		expect(t, s.settledStatus(), tc.want)
	}
}

func TestBackOffDoublesOutlastsTheAgentAndResets(t *testing.T) {
	s := running(`{containers: [{name: a}]}`)
	for attempt, want := range []int64{0, 10, 20, 40, 80, 160, 300, 300} {
		s.exit(fmt.Sprint("a", attempt), 1)
		s.run = NewRun(s.run.desired, s.run.settings, s.now)
		if s.settle(); want > 0 {
			expect(t, s.status(), fmt.Sprintf("Running, a/%d CrashLoopBackOff", attempt))
			expect(t, s.run.Plan(s.now).Wake, s.now.Add(seconds(want)))
		}
		s.now = s.now.Add(seconds(want))
		s.settle()
	}
	s.now = s.now.Add(backOffReset)
	s.exit("a8", 1)
	expect(t, s.settledStatus(), "Running, a/9 ready")
	expect(t, len(s.runtime.Containers), attemptsKept)
}

func TestAClockThatWasSetBackEndsABackOff(t *testing.T) {
	s := newHarness(`{containers: [{name: a}]}`)
	for _, id := range []string{"a0", "a1"} {
		s.settle()
		s.exit(id, 1)
	}
	s.now = s.now.Add(-24 * time.Hour)
	s.run = NewRun(s.run.desired, s.run.settings, s.now)
	expect(t, s.settledStatus(), "Running, a/2 ready")
}

func TestABootWithTheClockBehindBringsNoBackOff(t *testing.T) {
	s := running(`{containers: [{name: a}]}`)
	s.runtime.Containers[0].Crashes = 3
	s.now = s.now.Add(-24 * time.Hour)
	s.exit("a0", 255)
	s.run = NewRun(s.run.desired, s.run.settings, s.now)
	expect(t, s.settledStatus(), "Running, a/1 ready")
}

func TestPullErrorThenBackOff(t *testing.T) {
	s := newHarness(`{containers: [{name: a, image: x}]}`)
	s.settle(Pull)
	s.end(Key{Pull, "a"}, Result{Failure: &Failure{Reason: ReasonErrImagePull}})
	expect(t, s.settle(Pull), "[]")
	expect(t, s.status(), "Pending, a/0 ErrImagePull")
	s.now = s.now.Add(errorShown)
	expect(t, s.settle(AnnounceBackOff), "[back off a]")
	expect(t, s.status(), "Pending, a/0 ImagePullBackOff")
	s.edit(func(pod *v1.Pod) { pod.Spec.Containers[0].Image = "corrected" })
	expect(t, s.settledStatus(), "Running, a/0 ready")
}

func TestSidecarsStartFirstAndStopLast(t *testing.T) {
	s := newHarness(`{containers: [{name: a}], initContainers: [{name: s, restartPolicy: Always, startupProbe: {}},
		{name: i}, {name: z, restartPolicy: Always}]}`)
	expect(t, s.settle(), "[startup probe s0]")
	s.end(Key{ProbeStartup, "s0"}, Result{Probe: ProbeSuccess})
	expect(t, s.settledStatus(), "Pending, s/0 ready, i/0 running, z/0 PodInitializing, a/0 PodInitializing")
	s.exit("i0", 0)
	s.settle()
	s.edit(deleteWithin(30))
	for _, id := range []string{"a0", "z0", "s0"} {
		expect(t, s.settle(Stop), "[stop container "+id+"]")
		s.exit(id, 0)
	}
	expect(t, s.settle(Release), "[release claims and devices]")
	expect(t, s.status(), "Running, s/0 exit 0, i/0 exit 0, z/0 exit 0, a/0 exit 0")
	expect(t, s.settledStatus(), "Succeeded, s/0 exit 0, i/0 exit 0, z/0 exit 0, a/0 exit 0")
}

func TestGracePeriods(t *testing.T) {
	s := running(`{containers: [{name: a, lifecycle: {preStop: {}}}, {name: b},
		{name: c, livenessProbe: {terminationGracePeriodSeconds: 4}}]}`)
	start := s.now
	deadline := func(id string) time.Duration { return argsOf[StopArgs](s.inFlight[Key{Stop, id}]).Deadline.Sub(start) }
	s.end(Key{ProbeLiveness, "c0"}, Result{Probe: ProbeFailure})
	s.settle(Stop)
	s.edit(deleteWithin(300))
	expect(t, s.settle(Stop, PreStop), "[preStop hook a0 stop container b0 stop container c0]")
	expect(t, deadline("b0"), 300*time.Second)
	s.now = start.Add(2 * time.Second)
	s.edit(deleteWithin(3))
	s.settle(Stop, PreStop)
	expect(t, deadline("b0"), 5*time.Second)
	expect(t, deadline("c0"), 4*time.Second)
	s.now = start.Add(5 * time.Second)
	expect(t, s.settle(Stop, PreStop), "[stop container a0 stop container b0 stop container c0]")
}

func TestAGracePeriodStandsStillWhileTheRuntimeIsAway(t *testing.T) {
	s := running(`{containers: [{name: a}]}`)
	s.edit(deleteWithin(30))
	s.settle(Stop)
	lostAt := s.now.Add(10 * time.Second)
	s.now = lostAt.Add(time.Minute)
	s.run.RuntimeBack(lostAt, s.now)
	s.settle(Stop)
	expect(t, argsOf[StopArgs](s.inFlight[Key{Stop, "a0"}]).Deadline.Sub(s.now), 20*time.Second)
}

func TestLostSandbox(t *testing.T) {
	for policy, want := range map[string]string{
		"Always": "Running, i/1 exit 0, a/1 ready", "OnFailure": "Running, i/1 exit 0, a/1 ready",
		"Never": "Succeeded, i/0 exit 0, a/0 exit 0",
	} {
		s := running(`{restartPolicy: ` + policy + `, containers: [{name: a}], initContainers: [{name: i}]}`)
		s.exit("i0", 0)
		s.settle()
		s.now = s.now.Add(time.Second)
		s.loseSandbox("box0")
		s.settle()
		s.exit("i1", 0)
		expect(t, s.settledStatus(), want)
	}
}

func TestAContainerThatVanishesDoesNotRunAgain(t *testing.T) {
	s := running(`{restartPolicy: Never, containers: [{name: a}]}`)
	s.runtime.Containers = nil
	expect(t, s.settledStatus(), "Failed, a/0 exit 137")
}

func TestAnInterruptedStartIsRepeatedOnlyIfThePolicyAllows(t *testing.T) {
	for policy, want := range map[string]string{"Never": "Failed, a/0 exit 137", "OnFailure": "Running, a/0 ready"} {
		s := running(`{restartPolicy: ` + policy + `, containers: [{name: a}]}`)
		s.runtime.Containers[0].State = StartBegun
		s.restartAgent()
		expect(t, s.settledStatus(), want)
	}
}

func TestResize(t *testing.T) {
	s := running(
		`{containers: [{name: a}, {name: b, resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]}]}`)
	s.edit(func(pod *v1.Pod) {
		for i := range pod.Spec.Containers {
			pod.Spec.Containers[i].Resources.Requests = v1.ResourceList{v1.ResourceMemory: resource.MustParse("1Mi")}
		}
	})
	firstCondition := func() string {
		status, _ := s.run.Status(s.now)
		return string(status.Conditions[0].Type) + status.Conditions[0].Reason
	}
	expect(t, s.settle(Allocate), "[allocate]")
	s.run.Waiting(Key{Verb: Allocate}, Failure{Reason: v1.PodReasonDeferred})
	expect(t, firstCondition(), "PodResizePendingDeferred")
	expect(t, s.settle(Stop), "[stop container b0]")
	expect(t, s.settle(Resize), "[resize]")
	expect(t, firstCondition(), "PodResizeInProgress")
	expect(t, s.settledStatus(), "Running, a/0 ready, b/1 ready")
	expect(t, firstCondition(), "PodReadyToStartContainers")
}

func TestTerminations(t *testing.T) {
	s := running(`{activeDeadlineSeconds: 5, containers: [{name: a}]}`)
	s.now = s.run.Plan(s.now).Wake
	expect(t, s.settledStatus(), "Failed DeadlineExceeded, a/0 exit 0")

	s = running(`{containers: [{name: a}]}`)
	s.run.Evict(Termination{Reason: ReasonEvicted}, s.now)
	expect(t, s.settledStatus(), "Failed Evicted, a/0 exit 0")
	expect(t, len(s.runtime.Containers), 0)
	expect(t, s.run.State(), Finished)

	s = newHarness(`{containers: [{name: a}]}`)
	s.settle(Admit)
	s.end(Key{Verb: Admit}, Result{Refusal: &Termination{Reason: "OutOfcpu"}})
	expect(t, s.settledStatus(), "Failed OutOfcpu")
	expect(t, len(s.runtime.Sandboxes), 0)
}

func TestAResizeFollowsTheSandboxThatWasUnderWay(t *testing.T) {
	s := newHarness(`{containers: [{name: a}]}`)
	s.settle(RunSandbox)
	s.edit(func(pod *v1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = v1.ResourceList{v1.ResourceMemory: resource.MustParse("1Gi")}
	})
	expect(t, s.settle(RunSandbox, Resize), "[create sandbox]")
	expect(t, s.settle(Resize, Start), "[resize]")
	expect(t, s.settledStatus(), "Running, a/0 ready")
}

func TestStartErrorThenBackOff(t *testing.T) {
	s := running(`{containers: [{name: a}]}`)
	s.exit("a0", 1)
	s.settle(Start)
	s.end(Key{Start, "a"}, Result{Failure: &Failure{Reason: "RunContainerError"}})
	unstarted := s.runtime.Containers[0]
	unstarted.ID, unstarted.Attempt, unstarted.Crashes, unstarted.ExitCode = "a1", 1, 1, 128
	s.runtime.Containers = append(s.runtime.Containers, unstarted)
	expect(t, s.settledStatus(), "Running, a/1 RunContainerError")
	s.now = s.run.Plan(s.now).Wake
	expect(t, s.settledStatus(), "Running, a/1 CrashLoopBackOff")
}

func TestHookErrorThenBackOff(t *testing.T) {
	s := newHarness(`{containers: [{name: a}]}`)
	s.settle(Start)
	s.end(Key{Start, "a"}, Result{PostStartFailed: "a0"})
	expect(t, s.settle(Stop), "[stop container a0]")
	expect(t, s.status(), "Pending, a/0 ContainerCreating")
	s.settle(Start)
	s.end(Key{Start, "a"}, Result{PostStartFailed: "a1"})
	expect(t, s.settledStatus(), "Running, a/1 PostStartHookError")
	s.now = s.run.Plan(s.now).Wake
	expect(t, s.settledStatus(), "Running, a/1 CrashLoopBackOff")
}

func TestAnImportedImageEndsTheBackOff(t *testing.T) {
	for policy, want := range map[string]string{
		"IfNotPresent": "Running, a/0 ready", "Always": "Pending, a/0 ErrImagePull",
	} {
		s := newHarness(`{containers: [{name: a, imagePullPolicy: ` + policy + `}]}`)
		s.settle(Pull)
		s.end(Key{Pull, "a"}, Result{Failure: &Failure{Reason: ReasonErrImagePull}})
		s.settle(AwaitImage)
		expect(t, s.status(), "Pending, a/0 ErrImagePull")
		expect(t, s.settledStatus(), want)
	}
}

func TestADriverThatArrivesEndsTheWaitForTheNextTry(t *testing.T) {
	s := newHarness(`{containers: [{name: a}], resourceClaims: [{name: gpu}]}`)
	s.settle(PrepareClaims)
	s.end(Key{Verb: PrepareClaims}, Result{Failure: &Failure{}})
	expect(t, s.settle(PrepareClaims), "[]")
	s.run.RetryNow()
	expect(t, s.settle(PrepareClaims), "[prepare claims]")
}

func TestAPodFailsInANewSandboxIfItsInitContainerMayNotRunAgain(t *testing.T) {
	s := running(`{restartPolicy: Never, containers: [{name: a}], initContainers: [{name: i}]}`)
	s.exit("i0", 0)
	s.loseSandbox("box0")
	s.runtime.Sandboxes = append(s.runtime.Sandboxes, Sandbox{ID: "box1", Attempt: 1, Ready: true})
	expect(t, s.settledStatus(), "Failed, i/0 exit 0, a/0 exit 137")
}

func TestAKilledContainerWaitsToSeeWhetherItsSandboxFollows(t *testing.T) {
	for _, sandboxFollows := range []bool{true, false} {
		s := running(`{containers: [{name: a}]}`)
		s.exit("a0", 137)
		expect(t, s.settledStatus(), "Running, a/0 exit 137")
		expect(t, s.run.Plan(s.now).Wake, s.now.Add(time.Second))
		if s.now = s.now.Add(time.Second / 2); sandboxFollows {
			s.loseSandbox("box0")
		} else {
			s.now = s.now.Add(time.Second / 2)
		}
		expect(t, s.settledStatus(), "Running, a/1 ready")
	}
}

func TestAStopSaysWhetherARestartFollows(t *testing.T) {
	for policy, final := range map[string]bool{"Never": true, "OnFailure": false} {
		s := running(`{restartPolicy: ` + policy + `, containers: [{name: a, livenessProbe: {}}]}`)
		s.end(Key{ProbeLiveness, "a0"}, Result{Probe: ProbeFailure})
		expect(t, s.settle(Stop), "[stop container a0]")
		expect(t, argsOf[StopArgs](s.inFlight[Key{Stop, "a0"}]).Final, final)
	}
}
