package eviction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/internal/plugin/volumes"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/internal/upkeep/stats"
	"github.com/kernlet/kernlet/core/podspec"
	volumev1 "github.com/kernlet/kernlet/proto/kernlet/volume/v1"
)

func fixed(amount int64) func(int64) int64 { return func(int64) int64 { return amount } }

func TestEvaluator(t *testing.T) {
	e := newEvaluator([]Threshold{
		{Signal: Memory, Level: fixed(200), Reclaim: fixed(0), Soft: true, Grace: 30 * time.Second},
		{Signal: Memory, Level: fixed(100), Reclaim: fixed(50)},
	}, time.Minute)
	for _, step := range []struct {
		name              string
		second, available int64
		conditions, met   string
	}{
		{"at the level", 1, 200, "[]", ""},
		{"soft: the condition comes at once", 10, 199, "[MemoryPressure]", ""},
		{"recovery restarts the grace period", 20, 200, "[MemoryPressure]", ""},
		{"crossed again", 30, 150, "[MemoryPressure]", ""},
		{"within grace", 59, 150, "[MemoryPressure]", ""},
		{"grace is over", 60, 150, "[MemoryPressure]", "soft"},
		{"hard goes first", 61, 99, "[MemoryPressure]", "hard soft"},
		{"until the minimum is reclaimed", 62, 149, "[MemoryPressure]", "hard soft"},
		{"reclaimed", 63, 500, "[MemoryPressure]", ""},
		{"the condition outlasts its cause", 121, 500, "[MemoryPressure]", ""},
		{"and then ends", 122, 500, "[]", ""},
	} {
		seen := observations{Memory: {available: step.available, capacity: 1000}}
		conditions, met := e.evaluate(time.Unix(step.second, 0), seen)
		var kinds []string
		for _, s := range met {
			kinds = append(kinds, map[bool]string{true: "soft", false: "hard"}[s.Soft])
		}
		if fmt.Sprint(conditions) != step.conditions || strings.Join(kinds, " ") != step.met {
			t.Errorf("%s: %v, %v", step.name, conditions, kinds)
		}
	}
	if conditions, met := e.evaluate(time.Unix(200, 0), nil); len(conditions)+len(met) > 0 {
		t.Errorf("without a reading: %v, %v", conditions, met)
	}
}

func measured(name string, priority int32, request string, memory, logs, layer uint64) *stats.Pod {
	c := v1.Container{Name: "c"}
	c.Resources.Requests = v1.ResourceList{v1.ResourceMemory: resource.MustParse(request)}
	return &stats.Pod{
		Pod: &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
			Spec:       v1.PodSpec{Priority: &priority, Containers: []v1.Container{c}},
		},
		Usage: stats.Usage{WorkingSet: memory, Tasks: memory}, Logs: stats.Space{Bytes: logs, Inodes: logs},
		Containers: []stats.Container{{Name: "c", Layer: stats.Space{Bytes: layer, Inodes: layer}}},
	}
}

func samplePods() []*stats.Pod {
	return []*stats.Pod{
		measured("honest", 0, "100", 90, 0, 0), measured("important", 9, "0", 80, 50, 50),
		measured("small", 0, "0", 20, 30, 1), measured("large", 0, "10", 40, 20, 20),
	}
}

func TestRank(t *testing.T) {
	for _, tc := range []struct {
		signal Signal
		disk   contents
		want   string
	}{
		{Memory, contents{}, "large small important honest"},
		{NodeFS, contents{files: true, layers: true}, "large small important honest"},
		{NodeFS, contents{files: true}, "small large important honest"},
		{ImageFS, contents{layers: true}, "large small important honest"},
		{NodeInodes, contents{files: true}, "small large honest important"},
		{PIDs, contents{}, "honest large small important"},
	} {
		var names []string
		for _, c := range rank(samplePods(), tc.signal, tc.disk) {
			names = append(names, c.pod.Name)
		}
		if got := strings.Join(names, " "); got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestOverLimit(t *testing.T) {
	for want, use := range map[string][3]uint64{
		"": {10, 20, 70}, "emptydirfs.limit": {11, 0, 0}, "ephemeralcontainerfs.limit": {0, 21, 0},
		"ephemeralpodfs.limit": {10, 20, 71},
	} {
		pod := measured("p", 0, "0", 0, use[2], use[1])
		limit := func(amount string) v1.ResourceRequirements {
			return v1.ResourceRequirements{Limits: v1.ResourceList{v1.ResourceEphemeralStorage: resource.MustParse(amount)}}
		}
		pod.Spec.Containers = []v1.Container{{Name: "c", Resources: limit("20")}, {Name: "d", Resources: limit("80")}}
		emptyDir := &v1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse("10"))}
		pod.Spec.Volumes = []v1.Volume{{Name: "v", VolumeSource: v1.VolumeSource{EmptyDir: emptyDir}}}
		pod.Volumes = []volumes.Usage{{Name: "v", Ephemeral: true, Usage: &volumev1.Usage{UsedBytes: use[0]}}}
		if cause, message := overLimit(pod); cause != want {
			t.Errorf("%v: got %q: %s", use, cause, message)
		}
	}
}

// fakeNode has 300 bytes of memory and of disk.
type fakeNode struct {
	pods   []*stats.Pod
	images uint64
	log    []string
	// These are the node's filesystem unless they are set.
	imageFS, containerFS stats.Filesystem
}

func (n *fakeNode) NodeMemory() (usage stats.Usage, _ error) {
	for _, pod := range n.pods {
		usage.WorkingSet += pod.Usage.WorkingSet
	}
	usage.MemoryLimit = 300
	return usage, nil
}

func (n *fakeNode) NodeFS() (stats.Filesystem, error) {
	return stats.Filesystem{Capacity: 300, Available: 300 - n.images}, nil
}

func (n *fakeNode) RuntimeFS(context.Context) (images, containers stats.Filesystem, _ error) {
	node, err := n.NodeFS()
	return cmp.Or(n.imageFS, node), cmp.Or(n.containerFS, node), err
}

func (*fakeNode) AllPodsMemory() (stats.Usage, error)         { return stats.Usage{}, nil }
func (*fakeNode) PIDs() (used, capacity uint64, _ error)      { return 0, 0, nil }
func (*fakeNode) Record(_ v1.ObjectReference, _, _, _ string) {}

func (n *fakeNode) Active() (pods []*v1.Pod) {
	for _, pod := range n.pods {
		pods = append(pods, pod.Pod)
	}
	return pods
}

func (n *fakeNode) Measure(_ context.Context, pods []*v1.Pod, parts stats.Parts) ([]*stats.Pod, error) {
	if parts == 0 {
		return nil, errors.New("the runtime is slow to list its containers' stats")
	}
	unasked := func(pod *stats.Pod) bool { return !slices.Contains(pods, pod.Pod) }
	return slices.DeleteFunc(slices.Clone(n.pods), unasked), nil
}

func (n *fakeNode) run(t *testing.T, thresholds ...Threshold) *Manager {
	m := New(Options{
		Thresholds: thresholds, Transition: time.Hour, StorageLimits: true, Meter: n, Events: n, Log: hclog.NewNullLogger(),
		SetPressure: func(...v1.NodeConditionType) {}, HasVolumes: func(types.UID) bool { return false },
		SourcesReady: func() bool { return true },
		Reclaim:      func(context.Context) { n.images, n.log = 0, append(n.log, "images") },
		Evict: func(_ context.Context, uid types.UID, _ string, _ time.Duration, _ bool) error {
			n.log = append(n.log, string(uid))
			n.pods = slices.DeleteFunc(n.pods, func(pod *stats.Pod) bool { return pod.UID == uid })
			return nil
		},
	})
	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
	defer cancel()
	m.Run(ctx)
	return m
}

func TestEvictsOnlyAsMuchAsIsNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &fakeNode{pods: append(samplePods(), measured("critical", podspec.CriticalPriority, "0", 60, 0, 0))}
		m := n.run(t, Threshold{Signal: Memory, Level: fixed(70), Reclaim: fixed(0)})
		if got := strings.Join(n.log, " "); got != "large small" {
			t.Errorf("evicted %s", got)
		}
		tolerant := measured("tolerant", 0, "0", 0, 0, 0).Pod
		tolerant.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}}
		admits := map[*v1.Pod]bool{n.pods[0].Pod: true, n.pods[1].Pod: false, n.pods[2].Pod: true, tolerant: true}
		for pod, want := range admits {
			if err := m.Admit(pod); (err == nil) != want {
				t.Errorf("admitting %s: %v", pod.Name, err)
			}
		}
		n.run(t, Threshold{Signal: Memory, Level: fixed(299), Reclaim: fixed(0)})
		if len(n.pods) != 1 || n.pods[0].Name != "critical" {
			t.Errorf("under lasting pressure it evicted %v", n.log)
		}
	})
}

func TestNoPodGoesUntilAllAreKnown(t *testing.T) {
	for readyAfter, want := range map[time.Duration]time.Duration{
		0: time.Second, 2500 * time.Millisecond: 4 * time.Second, time.Hour: sourcesTimeout,
	} {
		synctest.Test(t, func(t *testing.T) {
			n, began := &fakeNode{pods: samplePods()}, time.Now()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var pressure []time.Duration
			New(Options{
				Thresholds: []Threshold{{Signal: Memory, Level: fixed(100), Reclaim: fixed(0)}},
				Meter:      n, Events: n, Log: hclog.NewNullLogger(), HasVolumes: func(types.UID) bool { return false },
				SourcesReady: func() bool { return time.Since(began) >= readyAfter },
				SetPressure:  func(...v1.NodeConditionType) { pressure = append(pressure, time.Since(began)) },
				Evict:        func(context.Context, types.UID, string, time.Duration, bool) error { cancel(); return nil },
			}).Run(ctx)
			if took := time.Since(began); took != want || pressure[0] != 0 {
				t.Errorf("ready after %v: evicted after %v, with pressure reported at %v", readyAfter, took, pressure)
			}
		})
	}
}

func TestAHardThresholdEndsASoftGracePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, began := &fakeNode{pods: samplePods()}, time.Now()
		var graces []time.Duration
		m := New(Options{
			Thresholds: []Threshold{
				{Signal: Memory, Level: fixed(100), Reclaim: fixed(0), Soft: true},
				{Signal: Memory, Level: fixed(50), Reclaim: fixed(0)},
			},
			MaxGrace: time.Hour, Meter: growing{n, began}, Events: n, Log: hclog.NewNullLogger(),
			SetPressure: func(...v1.NodeConditionType) { synctest.Wait() }, HasVolumes: func(types.UID) bool { return false },
			Evict: func(ctx context.Context, uid types.UID, _ string, grace time.Duration, _ bool) error {
				if graces = append(graces, grace); uid != "large" {
					t.Errorf("evicted %s", uid)
				}
				notify.Sleep(ctx, grace)
				return nil
			},
		})
		m.synchronize(t.Context())
		if took := time.Since(began); !slices.Equal(graces, []time.Duration{time.Hour, 0}) || took != 21*time.Second {
			t.Errorf("gave the grace periods %v within %v", graces, took)
		}
	})
}

// growing is a node where a byte more is in use each second.
type growing struct {
	*fakeNode
	since time.Time
}

func (g growing) NodeMemory() (stats.Usage, error) {
	usage, err := g.fakeNode.NodeMemory()
	usage.WorkingSet += uint64(time.Since(g.since).Seconds())
	return usage, err
}

func TestImagesGoBeforePods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &fakeNode{pods: samplePods(), images: 290}
		m := n.run(t, Threshold{Signal: NodeFS, Level: fixed(30), Reclaim: fixed(0)})
		if got := strings.Join(n.log, " "); got != "images" || m.Admit(n.pods[0].Pod) == nil {
			t.Errorf("removed %s; admission says %v", got, m.Admit(n.pods[0].Pod))
		}
	})
}

func TestEachFilesystemIsRelievedOfWhatItHolds(t *testing.T) {
	roomy, full := stats.Filesystem{ID: "roomy", Capacity: 300, Available: 300}, stats.Filesystem{ID: "full", Capacity: 1}
	for want, n := range map[string]*fakeNode{
		"small":        {images: 290, imageFS: roomy, containerFS: roomy},
		"large":        {imageFS: roomy, containerFS: full},
		"images large": {imageFS: full, containerFS: full},
	} {
		synctest.Test(t, func(t *testing.T) {
			n.pods = samplePods()
			n.run(t, Threshold{Signal: NodeFS, Level: fixed(30), Reclaim: fixed(0)},
				Threshold{Signal: ImageFS, Level: fixed(30), Reclaim: fixed(0)})
			if got := strings.Join(n.log, " "); got != want {
				t.Errorf("removed %q, want %q", got, want)
			}
		})
	}
}
