package status

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kernlet/kernlet/core/internal/cluster/kube"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/podspec"
)

// warnAfter is the number of failures in a row after which the log hears of it.
const warnAfter = 6

// wakeWriter has the slot's writer look at it, and starts one if there is none.
func (m *Manager) wakeWriter(s *slot) {
	switch {
	case s.wake != nil:
		s.wake.Notify()
	case m.options.API != nil && m.ctx.Err() == nil && s.stored != nil && s.reported != nil:
		wake := &notify.Signal{}
		s.wake = wake
		release := func() {}
		if m.options.HoldEvents != nil {
			release = m.options.HoldEvents(s.pod.UID)
		}
		m.writers.Go(func() {
			defer release()
			m.write(s, wake)
		})
	}
}

// job is the next thing for a writer to do: wait, update the pod's status, or else delete it.
type job struct {
	pod *v1.Pod
	// from is the stored pod that an update changes into pod.
	from  *v1.Pod
	delay time.Duration
}

// nextJob ends the writer if there is nothing to do.
func (m *Manager) nextJob(s *slot, woken time.Time) (job, bool) {
	hostIPs := m.options.HostIPs()
	m.mu.Lock()
	defer m.mu.Unlock()
	status, differs := s.unwritten(hostIPs)
	delete(m.starting, s)
	switch {
	case m.ctx.Err() != nil, !differs && !s.deletable():
		s.wake = nil
		return job{}, false
	case !differs:
		return job{pod: s.stored}, true
	}
	s.crowd = max(s.crowd, len(m.starting))
	delay := coalesceDelay(s.pod, s.stored.Status, status, s.crowd) - time.Since(woken)
	if invitesAttach(s.pod, &s.stored.Status, &status) {
		delay = max(delay, time.Until(s.attachAt))
	}
	if delay > 0 {
		if s.stored.Status.StartTime == nil {
			m.starting[s] = true
		}
		return job{delay: delay}, true
	}
	pod := *s.stored
	pod.Status = status
	return job{pod: &pod, from: s.stored}, true
}

func (m *Manager) write(s *slot, wake *notify.Signal) {
	initial := notify.Backoff(20*time.Millisecond, 5*time.Second)
	for failures, backoff, woken := 0, initial, time.Now(); ; {
		next, more := m.nextJob(s, woken)
		if !more {
			return
		}
		if next.pod == nil {
			wake.Wait(m.ctx, next.delay)
			continue
		}
		err := m.do(s, next)
		if err == nil {
			failures, backoff = 0, initial
			continue
		}
		if failures++; failures == warnAfter && m.ctx.Err() == nil {
			m.options.Log.Warn("could not write a pod's status; will retry", "pod", podspec.FullName(next.pod), "error", err)
		}
		// The first conflict is routine: someone else has just edited the pod.
		if pause := backoff.Step(); failures > 1 || !apierrors.IsConflict(err) {
			notify.Sleep(m.ctx, pause+podspec.Spread(next.pod, pause/5))
		}
	}
}

func (m *Manager) do(s *slot, next job) error {
	api, pod := m.options.API, next.pod
	var stored *v1.Pod
	var err error
	if next.from != nil {
		stored, err = api.UpdateStatus(m.ctx, next.from, pod)
	} else {
		err = api.Delete(m.ctx, pod)
	}
	gone, written := apierrors.IsNotFound(err), err == nil
	// Either may mean that another pod has the name by now.
	if apierrors.IsConflict(err) || apierrors.IsInvalid(err) {
		var readErr error
		stored, readErr = api.Get(m.ctx, pod.Namespace, pod.Name)
		gone = apierrors.IsNotFound(readErr) || readErr == nil && stored.UID != pod.UID
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case s.stored == nil || s.stored.UID != pod.UID:
		// The pod was forgotten, or its mirror replaced, during the call.
	case gone:
		s.stored = nil
	case written && next.from != nil:
		s.sent, s.echo = digestOf(&pod.Status), digestOf(&stored.Status)
		s.observe(stored)
	case written:
		s.deleted = true
	case stored != nil:
		s.stored = stored
		return err
	default:
		return err
	}
	return nil
}

// Cluster is the real API.
type Cluster struct{ Client *kube.Client }

// Get implements API.
func (c Cluster) Get(ctx context.Context, namespace, name string) (*v1.Pod, error) {
	return c.Client.Pods(namespace).Get(ctx, name)
}

// UpdateStatus implements API.
func (c Cluster) UpdateStatus(ctx context.Context, stored, pod *v1.Pod) (*v1.Pod, error) {
	return c.Client.Pods(pod.Namespace).PatchStatus(ctx, stored, pod)
}

// Delete implements API.
func (c Cluster) Delete(ctx context.Context, pod *v1.Pod) error {
	return c.Client.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
}

// Create stores a new pod, which for a node can only be a mirror.
func (c Cluster) Create(ctx context.Context, pod *v1.Pod) (*v1.Pod, error) {
	return c.Client.Pods(pod.Namespace).Create(ctx, pod)
}
