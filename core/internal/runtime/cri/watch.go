package cri

import (
	"context"
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

const (
	// relistPeriod repairs what the event stream misses, and pollPeriod stands in for the stream.
	relistPeriod = time.Minute
	pollPeriod   = time.Second
	// A stream that ends sooner than this did not work.
	streamProof = 5 * time.Second
)

// Pods is told what the runtime may have changed. Its methods do not block.
type Pods interface {
	Found(found worker.FoundPod)
	Wake(uid types.UID)
	SandboxStarted(found worker.FoundPod, id string)
	Progressed(uid types.UID, id string)
}

// Watcher turns the runtime's changes into hints for the pods' workers.
type Watcher struct {
	client *Client
	pods   Pods
	log    hclog.Logger
	relist notify.Signal

	seed maphash.Seed
	// states holds a digest of each pod's sandboxes and containers at the last list.
	states map[types.UID]uint64
	away   bool
	// lastList is when the last list began.
	lastList time.Time
}

// NewWatcher returns a watcher that has not looked yet.
func NewWatcher(client *Client, pods Pods, log hclog.Logger) *Watcher {
	return &Watcher{client: client, pods: pods, log: log, seed: maphash.MakeSeed()}
}

// Run follows the event stream until ctx ends. While there is no stream, it polls.
func (w *Watcher) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if !w.client.Facts().broadcastsEvents() {
			w.logged(ctx, w.List(ctx))
		} else if w.followStream(ctx) > streamProof {
			// Anything may have happened in the gap, even to pods that look the same.
			for uid := range w.states {
				w.states[uid] = 0
			}
			continue
		}
		notify.Sleep(ctx, pollPeriod)
	}
}

// followStream lists at least once, and returns how long the stream lasted.
func (w *Watcher) followStream(ctx context.Context) time.Duration {
	began, ended := time.Now(), make(chan time.Duration, 1)
	var receiver sync.WaitGroup
	defer receiver.Wait()
	stream, err := w.client.Runtime.GetContainerEvents(ctx, &runtimeapi.GetEventsRequest{})
	// Receiving has a goroutine of its own, since containerd stalls behind a slow subscriber.
	receiver.Go(func() {
		defer func() { ended <- time.Since(began) }()
		for err == nil {
			var event *runtimeapi.ContainerEventResponse
			if event, err = stream.Recv(); err == nil {
				w.hint(event)
			}
		}
	})
	for {
		period, listed := relistPeriod, time.Now()
		if w.logged(ctx, w.List(ctx)) {
			period = pollPeriod
		}
		took := time.Since(listed)
		select {
		case lasted := <-ended:
			return lasted
		case <-w.relist.C():
			// Events that each ask for a list must not keep a slow runtime listing all the time.
			notify.Sleep(ctx, min(took, pollPeriod))
		case <-time.After(period):
		}
	}
}

func (w *Watcher) hint(event *runtimeapi.ContainerEventResponse) {
	kind, sandbox := event.GetContainerEventType(), event.GetPodSandboxStatus()
	comesUp := kind == runtimeapi.ContainerEventType_CONTAINER_CREATED_EVENT ||
		kind == runtimeapi.ContainerEventType_CONTAINER_STARTED_EVENT
	ofSandbox := event.GetContainerId() == sandbox.GetId()
	switch uid := types.UID(sandbox.GetLabels()[LabelPodUID]); {
	case uid != "" && comesUp && ofSandbox:
		// An agent that was killed may have asked for a sandbox whose pod is gone by now.
		w.pods.SandboxStarted(foundPod(sandbox.GetLabels(), sandbox.GetAnnotations()), sandbox.GetId())
	case uid != "" && comesUp:
		w.pods.Progressed(uid, event.GetContainerId())
	case uid != "":
		w.pods.Wake(uid)
	case sandbox == nil:
		w.relist.Notify()
	}
}

// logged says once that the runtime is away and once that it is back, and returns whether it is away.
func (w *Watcher) logged(ctx context.Context, err error) bool {
	if err == nil && w.away {
		// It may have been upgraded or reconfigured.
		err = w.client.Greet(ctx)
	}
	switch {
	case ctx.Err() != nil:
	case err != nil && !w.away:
		w.log.Error("lost the container runtime; pods keep running, but none can start or stop", "error", Message(err))
	case err == nil && w.away:
		w.log.Info("the container runtime is back")
	}
	w.away = err != nil
	return w.away
}

// List reads all pods and hints at those that have changed. Call it before the sources report,
// so that what is left of earlier pods is known by then, and not beside Run.
func (w *Watcher) List(ctx context.Context) error {
	began := time.Now()
	defer w.client.metrics.listed(w.lastList, began)
	w.lastList = began
	sandboxes, err := w.client.Runtime.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	if err != nil {
		return fmt.Errorf("listing sandboxes: %s", Message(err))
	}
	containers, err := w.client.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	if err != nil {
		return fmt.Errorf("listing containers: %s", Message(err))
	}
	states := make(map[types.UID]uint64, len(w.states))
	add := func(labels map[string]string, state string) {
		states[types.UID(labels[LabelPodUID])] += maphash.String(w.seed, state)
	}
	for _, sandbox := range sandboxes.GetItems() {
		add(sandbox.GetLabels(), sandbox.GetId()+sandbox.GetState().String())
	}
	for _, container := range containers.GetContainers() {
		add(container.GetLabels(), container.GetId()+container.GetState().String())
	}
	// What has no pod UID belongs to someone else.
	delete(states, "")
	for _, sandbox := range sandboxes.GetItems() {
		found := foundPod(sandbox.GetLabels(), sandbox.GetAnnotations())
		if w.states[found.UID] != states[found.UID] {
			w.pods.Found(found)
		}
	}
	for uid := range w.states {
		if _, remains := states[uid]; !remains {
			w.pods.Wake(uid)
		}
	}
	w.states = states
	return nil
}

func foundPod(labels, annotations map[string]string) worker.FoundPod {
	return worker.FoundPod{
		UID: types.UID(labels[LabelPodUID]), Namespace: labels[LabelPodNamespace], Name: labels[LabelPodName],
		Source: podspec.Source(annotations[podspec.SourceAnnotation]),
	}
}
