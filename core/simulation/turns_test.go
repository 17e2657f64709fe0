package simulation

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

// turn gives what follows an instant of its own. The fake clock moves only once every goroutine waits,
// so the seed, and not Go's scheduler, orders things that would otherwise happen together.
func (a *agent) turn(name string) {
	if a.instant {
		return
	}
	wait := upTo(a.rngNow(name), time.Millisecond)
	if a.wait(context.Background(), wait) == nil {
		_ = a.awaitThaw(context.Background(), &a.self, wait)
	}
}

// callerKey gives a context the name of its action, which tells apart the same call made by two.
type callerKey struct{}

// paced names a context's calls, and has its goroutine take a turn when it is woken along with others.
func (a *agent) paced(ctx context.Context, name string) context.Context {
	return notify.WithPacer(context.WithValue(ctx, callerKey{}, name), func() { a.turn(name) })
}

// pacedRunner has actions begin, report and end in turns, so that a worker deals with one thing at a time.
type pacedRunner struct {
	worker.Runner
	agent *agent
	pod   *v1.Pod
}

func (a *agent) open(ctx context.Context, pod *v1.Pod, retry func()) worker.Runner {
	a.opened[pod.UID] = true // under the pool's lock
	return &pacedRunner{Runner: a.runners.Open(ctx, pod, retry), agent: a, pod: pod}
}

func (r *pacedRunner) Do(ctx context.Context, action worker.Action, waiting func(worker.Failure)) worker.Result {
	if r.agent.instant && action.Verb == worker.Settle {
		return worker.Result{Alive: true} // it only waits, which a benchmark would count as work
	}
	name := string(r.pod.UID) + string(action.Verb) + action.Target
	r.agent.turn(name)
	select {
	case <-r.agent.death:
		return worker.Result{Failure: &worker.Failure{}}
	default:
	}
	// The action goes on meanwhile. If it slept here, its next select could find two cases ready, and pick at random.
	told := make(chan struct{})
	close(told)
	result := r.Runner.Do(r.agent.paced(ctx, name), action, func(why worker.Failure) {
		before, done := told, make(chan struct{})
		told = done
		go func() {
			defer close(done)
			<-before
			r.agent.turn("waiting " + name)
			waiting(why)
		}()
	})
	<-told
	if result.Refusal != nil {
		r.agent.ifAlive(func() { r.agent.checkRefusal(r.pod) })
	}
	r.agent.turn(name)
	return result
}

// pacedPool lets the workers deal with one piece of news before they get the next.
type pacedPool struct {
	*worker.Pool
	agent *agent
}

func (p pacedPool) Found(found worker.FoundPod) {
	p.agent.turn("found " + string(found.UID))
	p.Pool.Found(found)
}

func (p pacedPool) SandboxStarted(found worker.FoundPod, id string) {
	p.agent.turn("found " + string(found.UID))
	p.Pool.SandboxStarted(found, id)
}

func (p pacedPool) Reset(source podspec.Source, pods []*v1.Pod) {
	p.agent.turn("reset " + string(source))
	p.Pool.Reset(source, pods)
}

func (p pacedPool) Set(pod *v1.Pod) {
	p.agent.turn("set")
	p.Pool.Set(pod)
}

func (p pacedPool) Remove(pod *v1.Pod) {
	p.agent.turn("remove")
	p.Pool.Remove(pod)
}
