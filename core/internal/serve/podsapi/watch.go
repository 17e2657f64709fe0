package podsapi

import (
	"crypto/sha256"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/kubelet/pkg/apis/pods/v1alpha1"
)

func (s *service) WatchPods(_ *api.WatchPodsRequest, stream api.Pods_WatchPodsServer) (err error) {
	defer func() { s.count(s.watches, err) }()
	if err := s.ready(); err != nil {
		return err
	}
	ctx, w := stream.Context(), watcher{stream, map[types.UID]sentPod{}}
	// The watch comes before the list, so that no change falls between them.
	changes := s.options.Pods.Watch(ctx)
	for _, pod := range s.sorted() {
		if err := w.sendPod(pod); err != nil {
			return err
		}
	}
	if err := stream.Send(&api.WatchPodsEvent{Type: api.EventType_INITIAL_SYNC_COMPLETE}); err != nil {
		return err
	}
	for {
		changed, err := changes.Next(ctx)
		if ctx.Err() != nil {
			return status.FromContextError(ctx.Err()).Err()
		} else if err != nil {
			return status.Error(codes.ResourceExhausted, err.Error())
		}
		for _, uid := range changed {
			if pod, found := s.options.Pods.Get(uid); found {
				err = w.sendPod(pod)
			} else {
				err = w.sendDeletion(uid)
			}
			if err != nil {
				return err
			}
		}
	}
}

// watcher knows what one client has been told.
type watcher struct {
	stream api.Pods_WatchPodsServer
	sent   map[types.UID]sentPod
}

type sentPod struct {
	namespace, name string
	digest          [sha256.Size]byte
}

func (w watcher) sendPod(pod *v1.Pod) error {
	event := &api.WatchPodsEvent{Type: api.EventType_ADDED, Pod: encode(pod)}
	now := sentPod{pod.Namespace, pod.Name, sha256.Sum256(event.GetPod())}
	if was, known := w.sent[pod.UID]; was == now {
		return nil
	} else if known {
		event.Type = api.EventType_MODIFIED
	}
	w.sent[pod.UID] = now
	return w.stream.Send(event)
}

func (w watcher) sendDeletion(uid types.UID) error {
	was, known := w.sent[uid]
	if !known {
		return nil
	}
	delete(w.sent, uid)
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: was.namespace, Name: was.name, UID: uid}}
	return w.stream.Send(&api.WatchPodsEvent{Type: api.EventType_DELETED, Pod: encode(pod)})
}
