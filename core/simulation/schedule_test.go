package simulation

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	goruntime "runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/manifest"
	"github.com/kernlet/kernlet/core/podspec"
)

var (
	oneSeed   = flag.Uint64("seed", 0, "run this schedule alone, and log every call")
	schedules = flag.Uint64("schedules", 200, "how many schedules to run, from seed 1")
)

func TestSchedules(t *testing.T) {
	if *oneSeed != 0 {
		simulate(t, *oneSeed, func(format string, args ...any) { t.Logf(time.Now().Format("04:05.000 ")+format, args...) })
		return
	}
	collectLate(t)
	// The lanes share one count, so that all end together, and at the first failure.
	var last atomic.Uint64
	for lane := range goruntime.GOMAXPROCS(0) {
		t.Run(fmt.Sprint("lane", lane), func(each *testing.T) {
			each.Parallel()
			for seed := last.Add(1); seed <= *schedules && !t.Failed(); seed = last.Add(1) {
				simulate(each, seed, func(string, ...any) {})
			}
		})
	}
}

// simulate also fails if any goroutine outlives the agent.
func simulate(t *testing.T, seed uint64, trace func(string, ...any)) {
	synctest.Test(t, func(t *testing.T) {
		w, dice := newWorld(seed, scratch(t), trace), rand.New(rand.NewPCG(seed, 0))
		locked := func(act func()) {
			w.mu.Lock()
			defer w.mu.Unlock()
			act()
		}
		ctx, stop := context.WithCancel(t.Context())
		var supervisor sync.WaitGroup
		supervisor.Go(func() { w.supervise(ctx) })
		synctest.Wait()
		for step := range 4 + dice.IntN(12) {
			locked(func() { w.disturb(dice, step) })
			time.Sleep(upTo(dice, 10*time.Millisecond) << dice.IntN(10))
		}
		// A lost event waits for the next relist, and a restart for its back-off.
		locked(func() { w.faulty = false })
		time.Sleep(3 * time.Minute)
		locked(w.checkConverged)
		locked(func() {
			for _, pod := range sorted(w.stored) {
				w.deletePod(pod, 1)
			}
			for name := range w.static {
				w.putManifest(name, nil)
			}
		})
		time.Sleep(80 * time.Second)
		a := w.agent
		tables := a.pool.Size() + a.statuses.Len() + a.mirrors.Len() + a.runners.Gate.Len()
		locked(func() { w.checkEmpty(tables) })
		stop()
		supervisor.Wait()
		if err := w.err(); err != nil {
			t.Errorf("seed %d:\n%v", seed, err)
		}
	})
}

func randomPod(dice *rand.Rand, name string, uid types.UID) *v1.Pod {
	container := func(name, command string) v1.Container {
		c := v1.Container{Name: name, Image: "image:1", Command: []string{command}}
		probe := func(kind string) *v1.Probe {
			ask := v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{kind}}}
			return &v1.Probe{ProbeHandler: ask, PeriodSeconds: 30, FailureThreshold: 1, TimeoutSeconds: 5}
		}
		hook := &v1.LifecycleHandler{Sleep: &v1.SleepAction{Seconds: 1}}
		if name != "init" && dice.IntN(3) == 0 {
			c.LivenessProbe, c.ReadinessProbe, c.StartupProbe = probe("live"), probe("ready"), pick(dice, nil, probe("up"))
			c.Lifecycle = &v1.Lifecycle{PostStart: pick(dice, nil, hook), PreStop: pick(dice, nil, hook)}
		}
		return c
	}
	command := pick(dice, "serve", "serve", "serve", "deaf", "work", "work", "fail")
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: uid},
		Spec: v1.PodSpec{
			RestartPolicy: pick(dice, v1.RestartPolicyAlways, v1.RestartPolicyAlways, v1.RestartPolicyOnFailure, v1.RestartPolicyNever),
			Containers:    []v1.Container{container("app0", command), container("app1", command)}[:1+dice.IntN(2)],
			Volumes:       []v1.Volume{{Name: "data"}}, NodeName: "node", TerminationGracePeriodSeconds: new(int64(5)),
			ResourceClaims: pick(dice, nil, []v1.PodResourceClaim{{Name: "device"}}),
		},
		Status: v1.PodStatus{Phase: v1.PodPending},
	}
	if dice.IntN(4) == 0 {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, container("side", "serve"))
		pod.Spec.InitContainers[0].RestartPolicy = new(v1.ContainerRestartPolicyAlways)
	}
	if dice.IntN(3) == 0 {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, container("init", pick(dice, "work", "work", "work", "fail")))
	}
	manifest.Default(pod)
	return pod
}

// staticPod is the same for the same name and version, as a manifest that is put back is.
func (w *world) staticPod(name string, version int) *v1.Pod {
	pod := randomPod(rand.New(rand.NewPCG(w.seed, uint64(version+1))), name, types.UID(name+"-v"+strconv.Itoa(version)))
	pod.Spec.ResourceClaims, pod.Status = nil, v1.PodStatus{}
	return podspec.WithOrigin(pod, podspec.File, time.Now())
}

func (w *world) putManifest(name string, pod *v1.Pod) {
	if old := w.static[name]; old != nil && (pod == nil || pod.UID != old.UID) {
		w.ended[old.UID] = true
	}
	if w.static[name] = pod; pod == nil {
		delete(w.static, name)
	}
	select {
	case w.agent.edits <- struct{}{}:
	default:
	}
}

func (w *world) deletePod(pod *v1.Pod, grace int64) {
	pod = pod.DeepCopy()
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds, w.ended[pod.UID] = new(metav1.Now()), &grace, true
	w.store(pod, grace == 0)
}

// disturb does one thing that people and machines do to a node.
func (w *world) disturb(dice *rand.Rand, step int) {
	pod, victim := pick(dice, sorted(w.stored)...), pick(dice, sorted(w.containers)...)
	outage := time.Now().Add(upTo(dice, 15*time.Second))
	act := pick(dice, "create", "create", "create", "manifest", "manifest", "unmanifest", "delete", "force", "label", "image",
		"crash", "sicken", "sandbox", "runtime", "api", "kill")
	w.trace("-- %s", act)
	switch name := fmt.Sprint("pod", step); {
	case act == "create" || step == 0:
		w.store(randomPod(dice, name, types.UID(name)), false)
	case act == "manifest":
		w.putManifest("static", w.staticPod("static", dice.IntN(2)))
	case act == "unmanifest":
		w.putManifest("static", nil)
	case act == "runtime":
		if w.runtimeBack = outage; w.stream != nil {
			close(w.stream)
			w.stream = nil
		}
	case act == "api":
		w.apiBack = outage
		w.breakWatch()
	case act == "kill":
		w.agent.kill()
	case pod != nil && (act == "delete" || act == "force"):
		w.deletePod(pod, map[string]int64{"delete": 1 + dice.Int64N(20)}[act])
	case pod != nil && !podspec.IsMirror(pod) && (act == "label" || act == "image"):
		pod = pod.DeepCopy()
		if pod.Labels = map[string]string{"step": name}; act == "image" {
			pod.Spec.Containers[0].Image, w.edited[pod.UID] = "image:"+name, true
		}
		w.store(pod, false)
	case victim == nil:
	case act == "crash":
		w.exit(victim, 2)
	case act == "sicken":
		// Only a container that has a probe to find it out.
		if owner := w.wanted(victim.sandbox.uid()); owner != nil {
			spec, _ := podspec.Find(owner, victim.name())
			victim.sick = spec.LivenessProbe != nil
		}
	case act == "sandbox":
		victim.sandbox.ready = false
		w.emit(victim.sandbox, victim.sandbox.id, runtimeapi.ContainerEventType_CONTAINER_STOPPED_EVENT)
	}
}
