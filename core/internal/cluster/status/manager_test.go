package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/kernlet/kernlet/core/worker"
)

type fault int

const (
	none fault = iota
	slow
	refuses
	losesReplies
)

// server is an API server that drops observedGeneration, as one does whose feature for it is off.
type server struct {
	mu      sync.Mutex
	pods    map[string]*v1.Pod
	faults  map[string]fault
	written map[string][]string
	manager *Manager
}

func start(ctx context.Context, names ...string) *server {
	s := &server{pods: map[string]*v1.Pod{}, faults: map[string]fault{}, written: map[string][]string{}}
	s.manager = New(ctx,
		Options{API: s, HostIPs: func() []string { return []string{"192.0.2.1"} }, Log: hclog.NewNullLogger()})
	for _, name := range names {
		s.pods[name] = &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: "1"}}
		s.manager.Begin(s.pods[name])
	}
	return s
}

func (s *server) call(name string, effect func(stored *v1.Pod) error) (*v1.Pod, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fault := s.faults[name]
	if fault == slow {
		s.mu.Unlock()
		time.Sleep(8 * time.Second)
		s.mu.Lock()
	}
	switch {
	case fault == refuses:
		return nil, errors.New("refused")
	case s.pods[name] == nil:
		return nil, apierrors.NewNotFound(v1.Resource("pods"), name)
	}
	if err := effect(s.pods[name]); err != nil {
		return nil, err
	}
	if fault == losesReplies {
		return nil, errors.New("timed out")
	}
	return s.pods[name], nil
}

func (s *server) put(pod *v1.Pod, edit func(*v1.Pod)) {
	pod = pod.DeepCopy()
	edit(pod)
	version, _ := strconv.Atoi(pod.ResourceVersion)
	pod.ResourceVersion, s.pods[pod.Name] = strconv.Itoa(version+1), pod
}

// edit is someone else's change, which the watch then brings.
func (s *server) edit(name string, edit func(*v1.Pod)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pods[name] != nil {
		s.put(s.pods[name], edit)
		s.manager.Observe(types.UID(name), s.pods[name])
	}
}

func (s *server) set(name string, f fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[name] = f
}

func (s *server) state(name string) (*v1.Pod, []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pods[name], s.written[name]
}

func (s *server) Get(_ context.Context, _, name string) (*v1.Pod, error) {
	return s.call(name, func(*v1.Pod) error { return nil })
}

func (s *server) UpdateStatus(_ context.Context, _, pod *v1.Pod) (*v1.Pod, error) {
	return s.call(pod.Name, func(stored *v1.Pod) error {
		if stored.ResourceVersion != pod.ResourceVersion {
			return apierrors.NewConflict(v1.Resource("pods"), pod.Name, errors.New("changed"))
		}
		s.put(pod, func(pod *v1.Pod) { pod.Status.ObservedGeneration = 0 })
		if waiting := pod.Status.ContainerStatuses[0].State.Waiting; waiting != nil {
			s.written[pod.Name] = append(s.written[pod.Name], waiting.Reason)
		}
		return nil
	})
}

func (s *server) Delete(_ context.Context, pod *v1.Pod) error {
	_, err := s.call(pod.Name, func(*v1.Pod) error { delete(s.pods, pod.Name); return nil })
	return err
}

func (s *server) report(name string, phase v1.PodPhase, reason string, finished bool) {
	s.manager.Report(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}, v1.PodStatus{
		Phase: phase, ObservedGeneration: 1, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionFalse}},
		ContainerStatuses: []v1.ContainerStatus{{Name: "c", State: waiting(reason)}},
	}, finished)
}

var running = v1.ContainerState{Running: &v1.ContainerStateRunning{}}

func waiting(reason string) v1.ContainerState {
	return v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: reason}}
}

func ended(code int32) v1.ContainerState {
	return v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ExitCode: code}}
}

func (s *server) expectWrites(t *testing.T, name string, want ...string) {
	t.Helper()
	if _, got := s.state(name); !slices.Equal(got, want) {
		t.Errorf("%s was written as %v, want %v", name, got, want)
	}
}

func TestOneFailingPodDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var names []string
		for i := range 2000 {
			names = append(names, strconv.Itoa(i))
		}
		s := start(t.Context(), names...)
		s.set("0", refuses)
		for _, name := range names {
			s.report(name, v1.PodRunning, "new", false)
		}
		synctest.Wait()
		for _, name := range names[1:] {
			s.expectWrites(t, name, "new")
		}
	})
}

func TestAListedPodIsMadeAgainAfterEachChangeAndOnlyThen(t *testing.T) {
	hostIP := "192.0.2.1"
	m := New(t.Context(), Options{HostIPs: func() []string { return []string{hostIP} }, Log: hclog.NewNullLogger()})
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "a", ResourceVersion: "1"}}
	admitted := v1.PodStatus{Phase: v1.PodRunning, Conditions: []v1.PodCondition{{Type: v1.PodReady}}}
	edited, gated := pod.DeepCopy(), pod.DeepCopy()
	edited.Generation, gated.Status.Conditions = 2, []v1.PodCondition{{Type: "example.com/gate"}}
	for _, step := range []struct {
		change func()
		want   string
	}{
		{func() { m.Begin(pod) }, "0 Pending  false"},
		{func() { m.Report(pod, admitted, false) }, "0 Running 192.0.2.1 false"},
		{func() { hostIP = "192.0.2.2" }, "0 Running 192.0.2.2 false"},
		{func() { m.Observe(pod.UID, gated) }, "0 Running 192.0.2.2 true"},
		{func() { m.Report(edited, admitted, false) }, "2 Running 192.0.2.2 true"},
	} {
		step.change()
		listed := m.List()[0]
		got := fmt.Sprintf("%d %s %s %t", listed.Generation, listed.Status.Phase, listed.Status.HostIP,
			find(listed.Status.Conditions, "example.com/gate") != nil)
		if again := m.List()[0]; got != step.want || again != listed {
			t.Errorf("got %q, want %q; kept: %t", got, step.want, again == listed)
		}
	}
}

func TestProgressIsCoalescedAndPullErrorsAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t.Context(), "quick", "slow", "pull")
		s.set("pull", refuses)
		for _, name := range []string{"quick", "slow", "pull"} {
			s.report(name, v1.PodPending, worker.ReasonCreating, false)
		}
		time.Sleep(progressDelay / 2)
		s.report("quick", v1.PodRunning, "up", false)
		s.report("pull", v1.PodPending, worker.ReasonErrImagePull, false)
		s.report("pull", v1.PodPending, worker.ReasonPullBackOff, false)
		s.set("pull", none)
		time.Sleep(time.Minute)
		s.expectWrites(t, "quick", "up")
		s.expectWrites(t, "slow", worker.ReasonCreating)
		s.expectWrites(t, "pull", worker.ReasonErrImagePull, worker.ReasonPullBackOff)
	})
}

func TestPodsThatStartTogetherWaitLongerForTheirFirstStatus(t *testing.T) {
	for pods, want := range map[int]time.Duration{
		1: 750 * time.Millisecond, 2: 900 * time.Millisecond, 11: 2250 * time.Millisecond, 100: 5 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			var names []string
			for i := range pods {
				names = append(names, strconv.Itoa(i))
			}
			s := start(t.Context(), append(names, "later")...)
			for _, name := range names {
				s.report(name, v1.PodPending, worker.ReasonCreating, false)
				synctest.Wait()
			}
			time.Sleep(want - time.Millisecond)
			// The wait of the last one that is left does not shrink.
			for _, name := range names[1:] {
				s.report(name, v1.PodRunning, "up", false)
				synctest.Wait()
				s.expectWrites(t, name, "up")
			}
			s.report("0", v1.PodPending, worker.ReasonCreating, false)
			synctest.Wait()
			s.expectWrites(t, "0")
			time.Sleep(time.Millisecond)
			synctest.Wait()
			s.expectWrites(t, "0", worker.ReasonCreating)

			s.report("later", v1.PodPending, worker.ReasonCreating, false)
			time.Sleep(progressDelay)
			synctest.Wait()
			s.expectWrites(t, "later", worker.ReasonCreating)
		})
	}
}

func TestAShortCommandThatKubectlAwaitsIsNeverShownAsRunning(t *testing.T) {
	for _, tc := range []struct {
		stdin        bool
		runLabel     string
		start, life  time.Duration
		shownRunning bool
	}{
		{stdin: true, life: 700 * time.Millisecond},
		{stdin: true, start: 3 * time.Second, life: 700 * time.Millisecond},
		{stdin: true, life: 800 * time.Millisecond, shownRunning: true},
		{runLabel: "p", life: 700 * time.Millisecond},
		{runLabel: "other", life: time.Millisecond, shownRunning: true},
		{life: time.Millisecond, shownRunning: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := start(t.Context(), "p")
			pod, _ := s.state("p")
			pod = pod.DeepCopy()
			pod.Labels = map[string]string{"run": tc.runLabel}
			pod.Spec = v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{Name: "c", Stdin: tc.stdin}}}
			after := func(phase v1.PodPhase, state v1.ContainerState, pause time.Duration) v1.PodPhase {
				s.manager.Report(pod,
					v1.PodStatus{Phase: phase, ContainerStatuses: []v1.ContainerStatus{{Name: "c", State: state}}}, false)
				time.Sleep(pause)
				stored, _ := s.state("p")
				return stored.Status.Phase
			}
			after(v1.PodPending, waiting(worker.ReasonCreating), tc.start)
			if phase := after(v1.PodRunning, running, tc.life); (phase == v1.PodRunning) != tc.shownRunning {
				t.Errorf("%+v: the phase is %q at the end of the command", tc, phase)
			}
			if phase := after(v1.PodSucceeded, ended(0), time.Millisecond); phase != v1.PodSucceeded {
				t.Errorf("%+v: the phase is %q after it", tc, phase)
			}
		})
	}
}

func TestAgainstAFailingServer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			ctx, cancel := context.WithCancel(context.Background())
			names := []string{"a", "b"}
			s := start(ctx, names...)
			defer s.manager.Wait()
			defer cancel()
			newest, finished, deleted, gated := map[string]string{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
			for step := range rapid.IntRange(1, 40).Draw(t, "steps") {
				name := rapid.SampledFrom(names).Draw(t, "pod")
				switch move := rapid.IntRange(0, 9).Draw(t, "move"); {
				case move < 4 && !finished[name]:
					newest[name], finished[name] = fmt.Sprint("status", step), move == 3
					s.report(name, map[bool]v1.PodPhase{true: v1.PodFailed, false: v1.PodRunning}[move == 3], newest[name], move == 3)
				case move == 4:
					deleted[name] = true
					s.edit(name, func(pod *v1.Pod) { pod.DeletionTimestamp = &metav1.Time{} })
				case move == 5 && !gated[name]:
					gated[name] = true
					s.edit(name, func(pod *v1.Pod) {
						pod.Status.Conditions = append(pod.Status.Conditions, v1.PodCondition{Type: "gate"})
					})
				case move < 8:
					s.set(name, fault(rapid.IntRange(0, 3).Draw(t, "fault")))
				default:
					time.Sleep(time.Duration(rapid.IntRange(0, 9000).Draw(t, "pause")) * time.Millisecond)
				}
				if pod, _ := s.state(name); pod == nil && (!finished[name] || !deleted[name]) {
					t.Fatalf("%s was deleted too soon", name)
				}
			}
			s.set("a", none)
			s.set("b", none)
			time.Sleep(time.Minute)
			for _, name := range names {
				pod, written := s.state(name)
				if newest[name] != "" && (len(written) == 0 || written[len(written)-1] != newest[name]) || len(written) > 80 {
					t.Fatalf("%s was written as %v, and its newest status is %s", name, written, newest[name])
				}
				if (pod == nil) != (finished[name] && deleted[name]) {
					t.Fatalf("%s is %v; finished %v, deleted %v", name, pod, finished[name], deleted[name])
				}
				if pod != nil && gated[name] && find(pod.Status.Conditions, "gate") == nil {
					t.Fatalf("%s lost another writer's condition", name)
				}
			}
		})
	})
}

func TestMerge(t *testing.T) {
	then, now := metav1.NewTime(time.Unix(1, 0)), metav1.NewTime(time.Unix(2, 0))
	pod := &v1.Pod{Spec: v1.PodSpec{ReadinessGates: []v1.PodReadinessGate{{ConditionType: "gate"}}}}
	stored := v1.PodStatus{StartTime: &then, Conditions: []v1.PodCondition{
		{Type: v1.PodResizePending}, {Type: v1.DisruptionTarget},
		{Type: v1.PodInitialized, Status: v1.ConditionTrue, LastTransitionTime: then},
	}}
	reported := v1.PodStatus{StartTime: &now, PodIPs: []v1.PodIP{
		{IP: "10.0.0.2"}, {IP: "fd00::2"},
	}, Conditions: []v1.PodCondition{
		{Type: v1.PodInitialized, Status: v1.ConditionTrue}, {Type: v1.PodReady, Status: v1.ConditionTrue},
	}}
	merged := merge(pod, stored, reported,
		[]string{"fd00::1", "10.0.0.1"}, func(v1.PodCondition) metav1.Time { return now })
	got := fmt.Append(nil, merged.StartTime.Unix(), " ", merged.HostIP, " ", merged.PodIPs)
	for _, c := range merged.Conditions {
		got = fmt.Append(got, " ", c.Type, "=", c.Status, c.Reason, "@", max(c.LastTransitionTime.Unix(), 0))
	}
	want := "1 fd00::1 [{fd00::2} {10.0.0.2}] DisruptionTarget=@0 Initialized=True@1 " +
		"Ready=FalseReadinessGatesNotReady@2"
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTheRerunOfAnInitContainerIsToldInStepsThatTheAPIServerAllows(t *testing.T) {
	for name, tc := range map[string]struct {
		policy                  v1.RestartPolicy
		stored, now, last, want v1.ContainerState
	}{
		"a rerun is hidden":                {v1.RestartPolicyOnFailure, ended(0), running, ended(0), ended(0)},
		"unless the pod always restarts":   {v1.RestartPolicyAlways, ended(0), running, ended(0), running},
		"its failure comes first":          {v1.RestartPolicyOnFailure, ended(0), waiting(""), ended(3), ended(3)},
		"and then the back-off":            {v1.RestartPolicyOnFailure, ended(3), waiting(""), ended(3), waiting("")},
		"a pull that fails is hidden, too": {v1.RestartPolicyOnFailure, ended(0), waiting(""), ended(0), ended(0)},
	} {
		pod := &v1.Pod{Spec: v1.PodSpec{RestartPolicy: tc.policy, InitContainers: []v1.Container{{Name: "i"}}}}
		got := initStatuses(pod, []v1.ContainerStatus{{Name: "i", State: tc.stored}},
			[]v1.ContainerStatus{{Name: "i", State: tc.now, LastTerminationState: tc.last}})
		if got[0].State.String() != tc.want.String() {
			t.Errorf("%s: got %v", name, got[0].State)
		}
	}
}

func TestAnInitContainersOwnPolicyDecidesWhetherItsRerunIsHidden(t *testing.T) {
	pod := &v1.Pod{Spec: v1.PodSpec{
		RestartPolicy:  v1.RestartPolicyAlways,
		InitContainers: []v1.Container{{Name: "i", RestartPolicy: new(v1.ContainerRestartPolicyOnFailure)}},
	}}
	got := initStatuses(pod, []v1.ContainerStatus{{Name: "i", State: ended(0)}},
		[]v1.ContainerStatus{{Name: "i", State: running, LastTerminationState: ended(0)}})
	if got[0].State.Terminated == nil {
		t.Errorf("got %v", got[0].State)
	}
}

func TestCoalesceDelay(t *testing.T) {
	pending := func(id, reason string) v1.PodStatus {
		c := v1.ContainerStatus{ContainerID: id}
		if reason != "" {
			c.State.Waiting = &v1.ContainerStateWaiting{Reason: reason}
		}
		return v1.PodStatus{Phase: v1.PodPending, StartTime: &metav1.Time{}, InitContainerStatuses: []v1.ContainerStatus{c}}
	}
	creating := pending("", worker.ReasonInitializing)
	for name, tc := range map[string]struct {
		stored, next v1.PodStatus
		want         time.Duration
	}{
		"the first status":       {v1.PodStatus{Phase: v1.PodPending}, creating, progressDelay},
		"only the sandbox":       {creating, creating, sandboxDelay},
		"an init container runs": {creating, pending("id", ""), progressDelay},
		"an error":               {creating, pending("", worker.ReasonErrImagePull), 0},
		"the end of an error":    {pending("", worker.ReasonErrImagePull), creating, progressDelay},
	} {
		if got := coalesceDelay(&v1.Pod{}, tc.stored, tc.next, 0); got != tc.want {
			t.Errorf("%s waits %v, want %v", name, got, tc.want)
		}
	}
	if got := coalesceDelay(&v1.Pod{}, v1.PodStatus{Phase: v1.PodPending}, pending("id", ""), 30); got != progressDelay {
		t.Errorf("an address that an init container may need waits %v in a crowd", got)
	}
	hooked := &v1.Pod{
		Spec: v1.PodSpec{Containers: []v1.Container{{Lifecycle: &v1.Lifecycle{PostStart: &v1.LifecycleHandler{}}}}},
	}
	if got := coalesceDelay(hooked, creating, creating, 0); got != progressDelay {
		t.Errorf("an address that a hook may need waits %v", got)
	}
}

func TestThePodsResourcesAloneTakeNoWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t.Context(), "p")
		report := func(reason string, resources *v1.ResourceRequirements) {
			s.manager.Report(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", UID: "p"}}, v1.PodStatus{
				Phase: v1.PodRunning, Resources: resources,
				ContainerStatuses: []v1.ContainerStatus{{Name: "c", State: waiting(reason)}},
			}, false)
			synctest.Wait()
		}
		report("first", nil)
		report("first", &v1.ResourceRequirements{})
		s.expectWrites(t, "p", "first")
		report("second", &v1.ResourceRequirements{})
		report("second", &v1.ResourceRequirements{Limits: v1.ResourceList{v1.ResourceCPU: {}}})
		s.expectWrites(t, "p", "first", "second", "second")
	})
}

func TestEventsAreHeldUntilTheStatusIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s, held := start(ctx, "a"), make(chan types.UID, 1)
		s.manager.options.HoldEvents = func(uid types.UID) func() {
			held <- uid
			return func() { <-held }
		}
		s.report("a", v1.PodPending, worker.ReasonCreating, false)
		if synctest.Wait(); len(held) != 1 {
			t.Error("nothing is held while the status waits")
		}
		s.report("a", v1.PodRunning, "", false)
		synctest.Wait()
		if pod, _ := s.state("a"); pod.Status.Phase != v1.PodRunning || len(held) != 0 {
			t.Errorf("the pod is %q, with %d holds", pod.Status.Phase, len(held))
		}
	})
}
