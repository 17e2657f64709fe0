package runner

import (
	"context"
	"errors"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kernlet/kernlet/core/internal/cluster/objects"
	"github.com/kernlet/kernlet/core/internal/pod/env"
	"github.com/kernlet/kernlet/core/internal/pod/poddir"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/podspec/envvars"
	"github.com/kernlet/kernlet/core/worker"
)

// rememberDelay keeps the synced write out of a pod's start, and makes one write of several changes.
const rememberDelay = time.Second

// memory is the state of a pod's record on disk.
type memory struct {
	// due is when the oldest unsaved change must be written. It outlasts an action, so that edits cannot put that off.
	due time.Time
	// mu orders writes with retire, after which there are none.
	mu      sync.Mutex
	retired bool
}

type wakeOnChange struct{ *notify.Signal }

func (w wakeOnChange) ObjectChanged() { w.Notify() }

// remember saves the pod, and again whenever a ConfigMap in one of its projected volumes changes.
func (r *runner) remember(ctx context.Context, pod *v1.Pod) error {
	changed := wakeOnChange{&notify.Signal{}}
	for {
		if r.memory.due.IsZero() {
			r.memory.due = time.Now().Add(rememberDelay)
		}
		if !notify.Sleep(ctx, min(time.Until(r.memory.due), rememberDelay)) {
			return ctx.Err()
		}
		if err := r.save(ctx, pod, changed); err != nil {
			return err
		}
		r.memory.due = time.Time{}
		if !changed.Wait(ctx, notify.Forever) {
			return ctx.Err()
		}
	}
}

func (r *runner) save(ctx context.Context, pod *v1.Pod, changed objects.Subscriber) error {
	services, err := r.Services(ctx, pod)
	if err != nil {
		return err
	}
	copies, unread := r.configMaps(ctx, pod, changed)
	// Only a new sandbox needs the handler, so an agent that adopted the pod has not asked for it.
	_, _ = r.runtimeHandler(ctx)
	r.memory.mu.Lock()
	defer r.memory.mu.Unlock()
	// A save that was called off may lack what the last one had.
	if r.memory.retired || ctx.Err() != nil {
		return ctx.Err()
	}
	record := poddir.Remembered{Pod: pod, ConfigMaps: copies, Services: services, Handler: r.handler.Load()}
	return errors.Join(r.Dirs.Remember(record), unread)
}

// configMaps gives all that the pod needs to start again. It may not have read them under this agent, if it was
// adopted. The error is about those of which there is no copy.
func (r *runner) configMaps(
	ctx context.Context, pod *v1.Pod, changed objects.Subscriber,
) (copies objects.ConfigMaps, unread error) {
	copies = r.Objects.ConfigMaps(pod.UID)
	put := func(name string, object metav1.Object, err error) {
		copies.Put(name, object, err)
		if _, known := copies[name]; !known {
			unread = err
		}
	}
	for _, key := range env.Objects(pod) {
		if _, known := copies[key.Name]; !known && key.Resource == "configmaps" {
			object, err := r.Objects.Get(ctx, pod.UID, key)
			put(key.Name, object, err)
		}
	}
	for _, name := range projectedConfigMaps(pod) {
		var object metav1.Object
		key := objects.Key{Resource: "configmaps", Namespace: pod.Namespace, Name: name}
		read, err := r.Objects.Subscribe(ctx, key, changed)
		if err == nil {
			object, err = read(ctx)
		}
		put(name, object, err)
	}
	return copies, unread
}

func projectedConfigMaps(pod *v1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				names = append(names, source.ConfigMap.Name)
			}
		}
	}
	return names
}

// restore takes over what an earlier agent had read for the pod.
func (r *runner) restore(pod *v1.Pod, cold bool) {
	record := r.Dirs.Remembered(pod.UID)
	r.Objects.Restore(pod, record.ConfigMaps)
	if podspec.IsRecalled(pod) && record.Handler != nil {
		r.handler.Store(record.Handler)
	}
	if cold {
		r.Objects.AllowStandIns(r.life, pod.UID)
	}
}

func (r *runner) services(ctx context.Context, pod *v1.Pod) (envvars.Variables, error) {
	if podspec.IsRecalled(pod) {
		return r.Dirs.Remembered(pod.UID).Services, nil
	}
	const timeout = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return r.Services(ctx, pod)
}

// retire comes before the pod's status says that it has ended, and before it is deleted from the API server.
func (r *runner) retire(action worker.Action) {
	r.memory.mu.Lock()
	defer r.memory.mu.Unlock()
	if r.memory.retired = true; podspec.IsSafeUID(action.Pod.UID) {
		r.logUnrecorded(action.Pod, r.Dirs.Retire(action.Pod))
	}
}
