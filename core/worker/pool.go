package worker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/podspec"
)

// Reporter hears of each run of a pod, in this order. None of its methods may block.
type Reporter interface {
	Begin(pod *v1.Pod)
	// Report gives the newest status. finished is the marker that the pod may be deleted from the API server.
	Report(pod *v1.Pod, status v1.PodStatus, finished bool)
	Forget(pod *v1.Pod)
}

// Options configures a Pool.
type Options struct {
	Settings Settings
	Sources  []podspec.Source
	// Open returns the runner for a new run, without blocking. ctx ends with the run,
	// and retry has the run try failed container starts again at once.
	Open     func(ctx context.Context, pod *v1.Pod, retry func()) Runner
	Reporter Reporter
	Log      hclog.Logger
}

// Pool holds the workers of all pods. No method but Evict and Wait blocks.
type Pool struct {
	ctx     context.Context //nolint:containedctx // the life of the workers, which no caller's context bounds
	options Options
	loops   sync.WaitGroup

	mu      sync.Mutex
	table   *table
	workers map[types.UID]*worker // from open until the run is forgotten
}

// NewPool returns a pool whose workers run until ctx ends. That stops no pod.
func NewPool(ctx context.Context, options Options) *Pool {
	return &Pool{ctx: ctx, options: options, table: newTable(options.Sources), workers: map[types.UID]*worker{}}
}

// Wait returns once the pool's context has ended and the calls in flight have returned.
func (p *Pool) Wait() {
	<-p.ctx.Done()
	// Whoever holds the lock may be starting a worker; after that, none is started.
	p.apply(func(*table) []order { return nil })
	p.loops.Wait()
}

// Reset gives all the pods of a source. Until it has, nothing that may be the source's is cleaned up.
func (p *Pool) Reset(source podspec.Source, pods []*v1.Pod) {
	p.apply(func(t *table) []order { return t.reset(source, pods) })
}

// Recall runs the API server's pods from their last known specs until Reset gives the real ones.
func (p *Pool) Recall(node string) { p.apply(func(t *table) []order { return t.recall(node) }) }

// Set gives a pod that is new or has changed.
func (p *Pool) Set(pod *v1.Pod) { p.apply(func(t *table) []order { return t.set(pod) }) }

// Remove says that the pod's source no longer lists it.
func (p *Pool) Remove(pod *v1.Pod) {
	p.apply(func(t *table) []order { return t.remove(podspec.SourceOf(pod), pod.UID) })
}

// Found says that something of a pod is on the node, or has changed there.
func (p *Pool) Found(found FoundPod) { p.find(found, (*worker).hint) }

// SandboxStarted is Found for a sandbox that was created or started, which is mostly the worker's own doing.
func (p *Pool) SandboxStarted(found FoundPod, id string) {
	p.find(found, func(w *worker) { w.hintStarted(id, RunSandbox) })
}

func (p *Pool) find(found FoundPod, hint func(*worker)) {
	if found.Source == "http" { // the kubelet's name for a static pod from a URL
		found.Source = podspec.File
	}
	p.apply(func(t *table) []order {
		hint(p.workers[found.UID])
		return t.found(found)
	})
}

// Wake has a pod's worker read the runtime and report its status again.
func (p *Pool) Wake(uid types.UID) { p.worker(uid).hint() }

// Progressed is Wake for a container that was created or started, which is mostly the worker's own doing.
func (p *Pool) Progressed(uid types.UID, id string) { p.worker(uid).hintStarted(id, Start) }

// Retry has a pod's worker report its status, and try at once what has failed for lack of something.
func (p *Pool) Retry(uid types.UID) { p.worker(uid).tell((*Run).RetryNow) }

// Terminate begins to end a pod as Failed.
func (p *Pool) Terminate(uid types.UID, termination Termination) {
	p.worker(uid).tell(func(r *Run) { r.Evict(termination, time.Now()) })
}

// Evict is Terminate, and returns once its containers have stopped. The eviction goes on if ctx ends first.
func (p *Pool) Evict(ctx context.Context, uid types.UID, termination Termination) error {
	w := p.worker(uid)
	if w == nil {
		return nil
	}
	p.Terminate(uid, termination)
	select {
	case <-w.stopped:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the evicted pod to stop: %w", ctx.Err())
	}
}

func (p *Pool) worker(uid types.UID) *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.workers[uid]
}

func (p *Pool) apply(decide func(*table) []order) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return
	}
	// All runners are open before any runs, so that adopted pods hold their room before new ones ask.
	var loops []func()
	for _, order := range decide(p.table) {
		switch order.kind {
		case begin, beginOrphan:
			loops = append(loops, p.open(order.pod, order.kind == beginOrphan))
		case update:
			p.workers[order.pod.UID].tell(func(r *Run) { r.Update(order.pod) })
		case remove:
			p.workers[order.pod.UID].tell((*Run).Remove)
		}
	}
	for _, loop := range loops {
		p.loops.Go(loop)
	}
}

func (p *Pool) open(pod *v1.Pod, orphan bool) (loop func()) {
	ctx, cancel := context.WithCancel(p.ctx)
	w := &worker{
		log: p.options.Log.With("pod", podspec.FullName(pod)), wake: make(chan struct{}, 1), stopped: make(chan struct{}),
		run: NewRun(pod, p.options.Settings, time.Now()), unread: unread{stale: true},
		inFlight: map[Key]inFlightAction{},
	}
	w.runner = p.options.Open(ctx, w.run.Pod(), func() { w.tell((*Run).RetryNow) })
	if orphan {
		w.run.Remove()
	} else {
		w.report = p.options.Reporter.Report
		p.options.Reporter.Begin(pod)
	}
	p.workers[pod.UID] = w
	return func() {
		defer cancel()
		if !w.loop(ctx) {
			return
		}
		if !orphan {
			p.options.Reporter.Forget(pod)
		}
		p.apply(func(t *table) []order {
			delete(p.workers, pod.UID)
			return t.forgotten(pod.UID)
		})
	}
}

// View is a pod as its worker sees it.
type View struct {
	// Pod has the resources that the node has granted. Its status is not the worker's.
	Pod   *v1.Pod
	State State
	// Orphan is set for what is left of a pod that no source lists, and Queued for one that has no worker yet.
	Orphan, Queued bool
	Arrived        time.Time
	Waits          []Wait
	Steps          []Step
}

// Views describes every pod, in no order.
func (p *Pool) Views() []View {
	p.mu.Lock()
	defer p.mu.Unlock()
	views := make([]View, 0, len(p.workers)+len(p.table.queued))
	for _, w := range p.workers {
		w.mu.Lock()
		view := View{
			Pod: w.run.Pod(), State: w.run.State(), Orphan: w.report == nil,
			Arrived: w.run.history.arrived, Waits: w.run.Waits(time.Now()), Steps: slices.Clone(w.run.history.steps),
		}
		if w.outage != nil {
			view.Waits = slices.Insert(view.Waits, 0, *w.outage)
		}
		w.mu.Unlock()
		views = append(views, view)
	}
	for _, pod := range p.table.queued {
		views = append(views, View{Pod: pod, Queued: true})
	}
	return views
}

// Size counts the entries in all of the pool's tables.
func (p *Pool) Size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.workers) + len(p.table.runs) + len(p.table.names) + len(p.table.queued) + len(p.table.unclaimed)
}

// SourcesReady says whether every source has reported its pods.
func (p *Pool) SourcesReady() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.table.allReported()
}
