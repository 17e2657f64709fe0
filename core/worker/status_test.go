package worker

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
)

func (s *harness) condition(kind v1.PodConditionType) string {
	status, _ := s.run.Status(s.now)
	c := status.Conditions[slices.IndexFunc(status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind })]
	return strings.TrimSpace(string(c.Status) + " " + c.Reason + " " + c.Message)
}

func TestAFailedStartIsDatedAtTheEpoch(t *testing.T) {
	ended := terminated(Container{Reason: "StartError", URL: "cri://a0"})
	text, _ := ended.Terminated.StartedAt.MarshalJSON()
	expect(t, string(text), `"1970-01-01T00:00:00Z"`)
	expect(t, terminated(Container{}.lost()).Terminated.StartedAt.IsZero(), true)

	// Read back, that is no life of decades.
	pod, user := newHarness(`{containers: [{name: a}]}`).run.desired, &v1.ContainerUser{}
	pod.Status.ContainerStatuses = []v1.ContainerStatus{{Name: "a", ContainerID: "cri://a0", State: ended, User: user}}
	expect(t, reportedContainers(pod)[0].StartedAt.IsZero(), true)
	expect(t, reportedContainers(pod)[0].User, user)
}

func TestASandboxIsNotReportedBeforeTheVolumes(t *testing.T) {
	s := newHarness(`{volumes: [{name: v}], containers: [{name: a}]}`)
	sandbox := func() string {
		status, _ := s.run.Status(s.now)
		return s.condition(v1.PodReadyToStartContainers) + " " + status.PodIP
	}
	s.settle(SetUpVolumes)
	s.runtime.Sandboxes[0].IPs = []string{"10.0.0.2"}
	s.settle(SetUpVolumes)
	expect(t, sandbox(), "False ")
	s.settle(Pull, Start)
	expect(t, sandbox(), "True 10.0.0.2")

	s.edit(func(pod *v1.Pod) {
		pod.Labels = map[string]string{"sets": "volumes up again"}
	})
	s.settle(SetUpVolumes, Start)
	expect(t, sandbox(), "True 10.0.0.2")
	s.edit(func(pod *v1.Pod) { pod.Status, _ = s.run.Status(s.now) })
	s.restartAgent()
	s.settle(SetUpVolumes, Start)
	expect(t, sandbox(), "True 10.0.0.2")
}

func TestDeletedBeforeEveryContainerRan(t *testing.T) {
	const unready, failed = "False ContainersNotReady", "False PodFailed"
	for _, tc := range []struct {
		inits, apps, ephemeral string
		exit                   int32 // of i, if it is started
		exitsItself            bool
		want, ready            string
	}{
		{``, `{name: i}, {name: unpulled}`, ``, 1, true, "i/0 exit 1, unpulled/0 exit 137", unready},
		{``, `{name: i}`, `{name: unpulled}`, 1, false, "i/0 exit 1, unpulled/0 ContainerCreating", failed},
		{`{name: unpulled}`, `{name: a}`, ``, 0, false, "unpulled/0 exit 137, a/0 PodInitializing", unready},
		{
			`{name: i}, {name: unpulled}`, `{name: a}`, ``, 0, true,
			"i/0 exit 0, unpulled/0 PodInitializing, a/0 PodInitializing", unready,
		},
		{`{name: i}`, `{name: unpulled}`, ``, 0, true, "i/0 exit 0, unpulled/0 exit 137", unready},
		{`{name: i}`, `{name: a}`, ``, 0, false, "i/0 exit 0, a/0 PodInitializing", unready},
		{`{name: i}`, `{name: a}`, ``, 137, false, "i/0 exit 137, a/0 PodInitializing", failed},
		{`{name: s, restartPolicy: Always}`, `{name: unpulled}`, ``, 0, false, "s/0 exit 0, unpulled/0 exit 137", unready},
	} {
		const spec = `{restartPolicy: Never, initContainers: [%s], containers: [%s], ephemeralContainers: [%s]}`
		s := newHarness(fmt.Sprintf(spec, tc.inits, tc.apps, tc.ephemeral))
		pullOthers := func() {
			for range 3 {
				s.settle(Pull)
				for _, key := range s.keys() {
					if key.Target == "unpulled" {
						s.end(key, Result{Failure: &Failure{Reason: ReasonErrImagePull}})
					} else {
						s.end(key, Result{})
					}
				}
			}
		}
		if pullOthers(); tc.exitsItself {
			s.exit("i0", tc.exit)
			pullOthers()
		}
		s.edit(deleteWithin(5))
		s.settle(Stop)
		s.exit("i0", tc.exit)
		expect(t, s.settledStatus(), "Failed, "+tc.want)
		reason, _, _ := strings.Cut(s.condition(v1.PodReady), " containers")
		expect(t, reason, tc.ready)
	}
}

func TestAStoppedSidecarIsIncompleteInAPodThatNeverInitialized(t *testing.T) {
	s := running(
		`{restartPolicy: Never, initContainers: [{name: s, restartPolicy: Always}, {name: i}], containers: [{name: a}]}`)
	expect(t, s.condition(v1.PodInitialized), "False ContainersNotInitialized containers with incomplete status: [i]")
	s.exit("i0", 1)
	s.settle()
	expect(t, s.condition(v1.PodInitialized), "False ContainersNotInitialized containers with incomplete status: [s i]")
}

// The API server lets no container of this pod go from terminated to running.
func TestAContainerIsNotTerminatedWhileItsSuccessorMayStillStart(t *testing.T) {
	s := running(`{restartPolicy: Never, containers: [{name: a}]}`)
	s.edit(func(pod *v1.Pod) { pod.Spec.Containers[0].Image = "next" })
	expect(t, s.settle(Start), "[start container a]")
	s.run.Evict(Termination{Reason: ReasonEvicted}, s.now)
	s.step()
	expect(t, s.status(), "Running, a/0 ContainerCreating")
	expect(t, s.settledStatus(), "Failed Evicted, a/0 exit 0")
}

func TestAPullErrorIsShownOnlyWithTheSandboxAndTheVolumes(t *testing.T) {
	for _, slow := range []Verb{RunSandbox, SetUpVolumes} {
		for reason, later := range map[string]string{
			ReasonErrImagePull: ReasonPullBackOff, "ErrImageNeverPull": "ErrImageNeverPull",
		} {
			s := newHarness(`{containers: [{name: a}], volumes: [{name: v}]}`)
			s.settle(slow, Pull)
			s.end(Key{Pull, "a"}, Result{Failure: &Failure{Reason: reason}})
			s.now = s.now.Add(2 * errorShown)
			s.settle(slow, Pull)
			expect(t, s.status(), "Pending, a/0 ContainerCreating")
			s.settle(Pull)
			expect(t, s.status(), "Pending, a/0 "+reason)
			if reason != later {
				expect(t, s.run.Plan(s.now).Wake, s.now.Add(errorShown))
			}
			s.now = s.now.Add(errorShown)
			expect(t, s.status(), "Pending, a/0 "+later)
		}
	}
}
