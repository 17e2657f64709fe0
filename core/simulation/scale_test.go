package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	goruntime "runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/internal/source"
)

// fullNode is the real core with that many Ready pods, in a world without faults or delays.
type fullNode struct {
	*agent
	api   *source.API
	ready chan *v1.Pod
	// bytesPerPod is heap and stacks, the fakes' copy of each pod included.
	bytesPerPod float64
}

func memoryInUse() float64 {
	var stats goruntime.MemStats
	goruntime.GC()
	goruntime.GC()
	goruntime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

func emptyNode(tb testing.TB, trace func(format string, args ...any)) fullNode {
	w := newWorld(1, scratch(tb), trace)
	w.faulty, w.instant, w.watch = false, true, make(chan change, 1<<16)
	a, ctx := w.newAgent(context.Background())
	n := fullNode{
		agent: a, ready: make(chan *v1.Pod, 1<<16),
		api: &source.API{Workers: a.pool, Statuses: a.statuses, Mirrors: a.mirrors},
	}
	_ = a.runners.Runtime.Greet(ctx)
	n.api.Reset(nil)
	var loops sync.WaitGroup
	loops.Go(func() { a.hostPlugins(ctx) })
	loops.Go(func() { cri.NewWatcher(a.runners.Runtime, a.pool, hclog.NewNullLogger()).Run(ctx) })
	loops.Go(func() {
		for {
			select {
			case next := <-w.watch:
				if n.api.Change(next.pod, next.deleted); isReady(next.pod) {
					n.ready <- next.pod
				}
			case <-ctx.Done():
				return
			}
		}
	})
	tb.Cleanup(func() {
		a.cancel()
		loops.Wait()
		a.pool.Wait()
	})
	return n
}

func (n fullNode) runPod(name string) {
	pod := randomPod(rand.New(rand.NewPCG(1, 1)), name, types.UID(name))
	pod.Spec.RestartPolicy, pod.Spec.InitContainers, pod.Spec.ResourceClaims = v1.RestartPolicyAlways, nil, nil
	pod.Spec.Resources = nil
	pod.Spec.Containers = []v1.Container{{Name: "app0", Image: "image:0", Command: []string{"serve"}}}
	n.locked(func() { n.store(pod, false) })
	<-n.ready
}

func TestAStartListsItsPodOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lists := 0
		n := emptyNode(t, func(format string, args ...any) {
			if fmt.Sprintf(format, args...) == "list containers pod" {
				lists++
			}
		})
		synctest.Wait()
		n.runPod("pod")
		if synctest.Wait(); lists != 1 {
			t.Errorf("the pod was listed %d times", lists)
		}
	})
}

func fill(b *testing.B, pods int) fullNode {
	n := emptyNode(b, func(string, ...any) {})
	before := memoryInUse()
	for i := range pods {
		n.runPod(fmt.Sprint("pod", i))
	}
	time.Sleep(100 * time.Millisecond)
	n.bytesPerPod = (memoryInUse() - before) / float64(pods)
	return n
}

// BenchmarkEvent takes one pod's container from an image edit, through its stop and start, to the write of its new
// status.
func BenchmarkEvent(b *testing.B) {
	for _, pods := range []int{100, 1000, 5000} {
		b.Run(fmt.Sprint("pods=", pods), func(b *testing.B) {
			n := fill(b, pods)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				n.mu.Lock()
				pod := n.stored[fmt.Sprint("pod", i%pods)].DeepCopy()
				image := fmt.Sprint("image:", i+1)
				pod.Spec.Containers[0].Image, n.edited[pod.UID] = image, true
				n.store(pod, false)
				n.mu.Unlock()
				for written := pod; written.Status.ContainerStatuses[0].Image != image; {
					written = <-n.ready
				}
			}
			b.ReportMetric(n.bytesPerPod, "bytes/pod")
		})
	}
}
