package worker

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
)

func (s *harness) restartAgent() {
	s.run, s.inFlight = NewRun(s.run.desired, s.run.settings, s.now), map[Key]Action{}
}

func TestAdoptionBelievesMarksOrStatus(t *testing.T) {
	reported := v1.ContainerStatus{
		Name: "a", ContainerID: "fake://a0", Started: new(true), Ready: true,
		State: v1.ContainerState{Running: &v1.ContainerStateRunning{}},
	}
	for _, tc := range []struct {
		marks         Marks
		statuses      []v1.ContainerStatus
		want, actions string
	}{
		{Marks{}, nil, "Running, a/0 running", "[startup probe a0]"},
		{Marks{Started: true}, nil, "Running, a/0 running", "[readiness probe a0]"},
		{Marks{Started: true, Ready: true}, nil, "Running, a/0 ready", "[readiness probe a0]"},
		{Marks{PostStartPending: true}, nil, "Pending, a/0 ContainerCreating", "[start container a]"},
		{Marks{PostStartPending: true, Failed: true}, nil, "Pending, a/0 ContainerCreating", "[stop container a0]"},
		{Marks{PostStartPending: true}, []v1.ContainerStatus{reported}, "Running, a/0 ready", "[readiness probe a0]"},
	} {
		s := running(`{containers: [{name: a, startupProbe: {}, readinessProbe: {}, lifecycle: {postStart: {}}}]}`)
		s.runtime.Containers[0].Marks, s.run.desired.Status.ContainerStatuses = tc.marks, tc.statuses
		s.restartAgent()
		expect(t, s.settle(Start, Stop), tc.actions)
		expect(t, s.status(), tc.want)
	}
}

func TestAnAdoptedPodsVolumesWaitTheirTurnUnlessAContainerIsToStart(t *testing.T) {
	adopted := func(volume string) *harness {
		s := running(`{initContainers: [{name: i}], containers: [{name: a}], volumes: [` + volume + `]}`)
		s.exit("i0", 0)
		s.settle()
		s.run.desired.UID = "late"
		s.restartAgent()
		return s
	}
	const setUp = "[" + string(SetUpVolumes) + "]"
	s := adopted(`{name: v}`)
	expect(t, s.settle(SetUpVolumes), "[]")
	expect(t, s.status(), "Running, i/0 exit 0, a/0 ready")
	due := s.run.Plan(s.now).Wake
	expect(t, due.Sub(s.now) > adoptionDelay && due.Sub(s.now) < adoptionDelay+adoptionSpread, true)
	s.now = due
	expect(t, s.settle(SetUpVolumes), setUp)

	s = adopted(`{name: v}`)
	s.settle(SetUpVolumes)
	s.exit("a0", 1)
	expect(t, s.settle(SetUpVolumes), setUp)

	for _, source := range []string{"persistentVolumeClaim", "emptyDir", "configMap"} {
		expect(t, adopted(`{name: v, `+source+`: {}}`).settle(SetUpVolumes), setUp)
	}
}

func TestAnOwedHookRunsOnceAndHoldsUpNoDeletion(t *testing.T) {
	owing := func() *harness {
		s := running(`{containers: [{name: a, lifecycle: {postStart: {}}}, {name: b}]}`)
		s.runtime.Containers = s.runtime.Containers[:1]
		s.runtime.Containers[0].Marks.PostStartPending = true
		s.restartAgent()
		expect(t, s.settle(Start), "[start container a]")
		expect(t, argsOf[StartArgs](s.inFlight[Key{Start, "a"}]).ID, "a0")
		return s
	}
	s := owing()
	expect(t, s.settle(), "[]")
	expect(t, s.status(), "Running, a/0 ready, b/0 ready")

	s = owing()
	s.edit(deleteWithin(5))
	expect(t, s.settle(Start, Stop), "[stop container a0]")
}

func TestAnEvictionOutlastsTheAgent(t *testing.T) {
	s := running(`{containers: [{name: a}, {name: b}]}`)
	s.exit("a0", 0)
	s.runtime.Termination = &Termination{Reason: "Preempting", Grace: new(3 * time.Second)}
	s.restartAgent()
	expect(t, s.settle(Stop), "[stop container b0]")
	expect(t, argsOf[StopArgs](s.inFlight[Key{Stop, "b0"}]).Deadline, s.now.Add(3*time.Second))
	expect(t, s.settledStatus(), "Failed Preempting, a/0 exit 0, b/0 exit 0")
}

func TestAnAbortedStartIsMadeAgainWithoutARestart(t *testing.T) {
	s := running(`{restartPolicy: Never, containers: [{name: a}]}`)
	s.runtime.Containers[0].State = StartAborted
	s.restartAgent()
	expect(t, s.settle(RemoveContainer), "[remove container a0]")
	expect(t, s.settledStatus(), "Running, a/0 ready")
}

func TestAStartWhoseReplyIsLostStillGetsItsHook(t *testing.T) {
	s := newHarness(`{containers: [{name: a, lifecycle: {postStart: {}}}]}`)
	s.settle(Start)
	hash := s.inFlight[Key{Start, "a"}].Container.Hash()
	s.end(Key{Start, "a"}, Result{Failure: &Failure{}, PostStartPending: "a0"})
	s.runtime.Containers = []Container{{ID: "a0", SandboxID: "box0", Name: "a", State: Running, Hash: hash}}
	s.now = s.now.Add(time.Second)
	expect(t, s.settle(Start), "[start container a]")
	expect(t, argsOf[StartArgs](s.inFlight[Key{Start, "a"}]).Running, true)
	expect(t, s.settledStatus(), "Running, a/0 ready")
}

func TestAnAbortedStartThatCannotBeRemovedHoldsNothingUp(t *testing.T) {
	s := running(`{restartPolicy: Never, containers: [{name: a}]}`)
	s.runtime.Containers[0].State = StartAborted
	s.restartAgent()
	for range 3 {
		expect(t, s.settle(RemoveContainer), "[remove container a0]")
		s.end(Key{RemoveContainer, "a0"}, Result{Failure: &Failure{}})
		s.now = s.now.Add(time.Second)
	}
	expect(t, s.settle(RemoveContainer, Start), "[start container a]")
	expect(t, s.status(), "Pending, a/0 ContainerCreating")
	s.settle(RemoveContainer)
	expect(t, s.status(), "Running, a/1 ready")
	s.exit("a1", 0)
	s.settle(RemoveContainer)
	expect(t, s.status(), "Succeeded, a/1 exit 0")
}

func TestAStartThatOutlastsTheAgentIsAwaited(t *testing.T) {
	outlasting := func(policy string) *harness {
		s := running(`{restartPolicy: ` + policy + `, containers: [{name: a, lifecycle: {postStart: {}}}]}`)
		s.runtime.Containers[0].State, s.runtime.Containers[0].Marks.PostStartPending = StartBegun, true
		s.restartAgent()
		return s
	}
	s := outlasting("Never")
	expect(t, s.settle(AwaitStart), "[await start a0]")
	s.runtime.Containers[0].State = Running
	expect(t, s.settle(AwaitStart, Start), "[start container a]")
	expect(t, s.status(), "Pending, a/0 ContainerCreating")
	expect(t, s.settledStatus(), "Running, a/0 ready")

	s = outlasting("Always")
	s.edit(deleteWithin(5))
	expect(t, s.settle(AwaitStart), "[await start a0]")
	s.runtime.Containers[0].State = Running
	expect(t, s.settle(AwaitStart, Stop), "[stop container a0]")

	s = outlasting("Always")
	s.edit(deleteWithin(5))
	s.settle()
	expect(t, s.run.State(), Finished)
}

func TestAReportedStartIsNotRepeatedWhenTheNodeHasForgottenIt(t *testing.T) {
	for _, reported := range []v1.ContainerState{
		{Running: &v1.ContainerStateRunning{}},
		{Terminated: &v1.ContainerStateTerminated{ContainerID: "fake://a0", ExitCode: lostExitCode}},
	} {
		statuses := []v1.ContainerStatus{{Name: "a", ContainerID: "fake://a0", State: reported}}
		for _, sandboxLives := range []bool{false, true} {
			s := running(`{restartPolicy: Never, containers: [{name: a}]}`)
			s.run.desired.Status.ContainerStatuses = statuses
			s.runtime.Sandboxes[0].Ready, s.runtime.Containers[0].State = sandboxLives, Created
			s.restartAgent()
			expect(t, s.settledStatus(), "Failed, a/0 exit 137")
		}
	}
}

func TestAStopKeepsItsMeaningAcrossAgents(t *testing.T) {
	for _, tc := range []struct {
		policy string
		marks  Marks
		want   string
	}{
		{"OnFailure", Marks{}, "Succeeded, a/0 exit 0"},
		{"OnFailure", Marks{Failed: true}, "Running, a/1 ready"},
		{"Never", Marks{Failed: true}, "Succeeded, a/0 exit 0"},
		{"Never", Marks{Outdated: true}, "Running, a/1 ready"},
	} {
		for _, exited := range []bool{true, tc.marks == Marks{}} {
			s := running(`{restartPolicy: ` + tc.policy + `, containers: [{name: a}]}`)
			if s.runtime.Containers[0].Marks = tc.marks; exited {
				s.exit("a0", 0)
			}
			s.restartAgent()
			expect(t, s.settledStatus(), tc.want)
		}
	}
}

func TestAPodThatTheRuntimeHasLostWholeStartsAfresh(t *testing.T) {
	s := newHarness(`{containers: [{name: a}], initContainers: [{name: i}]}`)
	s.run.desired.Status.InitContainerStatuses = []v1.ContainerStatus{{
		Name: "i", ContainerID: "fake://i0",
		State: v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ContainerID: "fake://i0"}},
	}}
	expect(t, s.settledStatus(), "Pending, i/1 running, a/0 PodInitializing")
}

func TestAnEvictedPodKeepsItsFolderUntilItsStatusIsStored(t *testing.T) {
	s := running(`{containers: [{name: a}]}`)
	s.run.Evict(Termination{Reason: ReasonEvicted}, s.now)
	expect(t, s.settle(RemoveLogs, Purge), "[remove logs]")
	expect(t, s.settle(Purge), "[]")
	s.edit(func(pod *v1.Pod) { pod.Status.Phase = v1.PodFailed })
	expect(t, s.settle(Purge), "[remove files]")
}

func TestAResizeRestartThatANewAgentTakesUpIsNoCrash(t *testing.T) {
	s := running(`{containers: [{name: a}]}`)
	s.runtime.Containers[0].Crashes, s.runtime.Containers[0].Marks = 3, Marks{Outdated: true}
	s.restartAgent()
	expect(t, s.settledStatus(), "Running, a/1 ready")
	expect(t, s.runtime.Containers[1].Crashes, 0)
}

func TestARebootIsNoCrash(t *testing.T) {
	s := running(`{containers: [{name: a}]}`)
	s.exit("a0", 255)
	s.loseSandbox("box0")
	s.runtime.Containers[0].Crashes, s.runtime.Containers[0].EarlierBoot = 3, true
	s.restartAgent()
	expect(t, s.settledStatus(), "Running, a/1 ready")
	expect(t, s.runtime.Containers[1].Crashes, 0)
}
