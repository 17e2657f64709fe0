package events

import (
	"cmp"
	"container/list"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kernlet/kernlet/core/internal/cluster/kube"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
)

const (
	maxQueued = 2048
	// After promptWrites writes, a series' count is brought up to date once per slowPeriod.
	promptWrites = 10
	slowPeriod   = time.Minute
	maxBackoff   = 10 * time.Second
	// Dashboards and alerts select a node's events by this source.
	component = "kubelet"
)

// Options configures a Sink.
type Options struct {
	// Client is nil on a standalone node, where events reach only the log and Recent.
	Client *kube.Client
	Node   string
	// NodeUID, if set, gives that of the Node object, or none while it is unknown.
	NodeUID func() types.UID
	// QPS of 0 means no limit.
	QPS     float64
	Burst   int
	Log     hclog.Logger
	Metrics prometheus.Registerer
}

// Sink is the Recorder that writes to the API server, in the background and in order for each object.
type Sink struct {
	options Options
	dropped prometheus.Counter
	wake    notify.Signal

	mu      sync.Mutex
	history history
	queue   []*series
	holds   map[types.UID]*hold
}

// NewSink returns a sink that holds events until Run writes them.
func NewSink(options Options) *Sink {
	return &Sink{
		options: options, history: history{topics: map[topic]*list.Element{}}, holds: map[types.UID]*hold{},
		dropped: promauto.With(options.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "kernlet_events_dropped_total", Help: "Events that the API server refused or that found the queue full.",
		}),
	}
}

// Record notes an event, and logs it unless it is a repeat.
func (s *Sink) Record(about v1.ObjectReference, eventType, reason, message string) {
	about.ResourceVersion = ""
	s.mu.Lock()
	event := s.history.add(topic{about, eventType, reason}, message, time.Now())
	isNew, message := event.count == 1, event.message
	if eventType == v1.EventTypeWarning {
		s.endHold(about.UID)
	}
	s.enqueue(event)
	s.mu.Unlock()
	if isNew {
		level := hclog.Debug
		if eventType == v1.EventTypeWarning {
			level = hclog.Warn
		}
		// Quoted, since a message may hold a container's output.
		s.options.Log.Log(level, reason, strings.ToLower(about.Kind), strings.TrimPrefix(about.Namespace+"/"+about.Name, "/"),
			"message", hclog.Quote(message))
	}
}

func (s *Sink) enqueue(event *series) {
	switch {
	case s.options.Client == nil || event.queued:
	case len(s.queue) >= maxQueued:
		s.dropped.Inc()
	default:
		event.queued, event.hold = true, s.holds[event.topic.about.UID]
		s.queue = append(s.queue, event)
		s.wake.Notify()
	}
}

// Recent returns the remembered events of one object, by the time each last came.
func (s *Sink) Recent(uid types.UID) []v1.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []v1.Event
	for topic, element := range s.history.topics {
		if topic.about.UID == uid {
			for _, event := range element.Value.(*topicSeries).series {
				found = append(found, *s.object(event))
			}
		}
	}
	slices.SortFunc(found, func(a, b v1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	return found
}

func (s *Sink) object(event *series) *v1.Event {
	about := event.topic.about
	stem := strings.TrimRight(about.Name[:min(len(about.Name), 230)], ".-")
	return &v1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Name:      fmt.Sprintf("%s.%x", stem, event.first.UnixNano()),
			Namespace: cmp.Or(about.Namespace, metav1.NamespaceDefault),
		},
		InvolvedObject: about, Type: event.topic.eventType, Reason: event.topic.reason, Message: event.message,
		FirstTimestamp: metav1.NewTime(event.first), LastTimestamp: metav1.NewTime(event.last), Count: event.count,
		Source:              v1.EventSource{Component: component, Host: s.options.Node},
		ReportingController: component, ReportingInstance: s.options.Node,
	}
}

// Run writes events until ctx ends. While the API server is away they wait, and their counts grow.
func (s *Sink) Run(ctx context.Context) {
	limiter := rate.NewLimiter(cmp.Or(rate.Limit(s.options.QPS), rate.Inf), s.options.Burst)
	for ctx.Err() == nil {
		object, stored, later := s.next()
		if object == nil {
			s.wake.Wait(ctx, later)
			continue
		}
		backoff := notify.Backoff(100*time.Millisecond, maxBackoff)
		for limiter.Wait(ctx) == nil && !s.deliver(ctx, object, stored, backoff.Duration == maxBackoff) {
			notify.Sleep(ctx, wait.Jitter(backoff.Step(), 0.2))
		}
	}
}

// next takes the first event that is due, or else says when one will be.
func (s *Sink) next() (object *v1.Event, stored bool, later time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	later = notify.Forever
	// With one time for the whole queue, a hold cannot end between two events of an object and swap them.
	now := time.Now()
	for i, event := range s.queue {
		left := event.hold.left(now)
		if event.writes >= promptWrites {
			left = max(left, slowPeriod-now.Sub(event.written))
		}
		if left > 0 {
			later = min(later, left)
			continue
		}
		s.queue = slices.Delete(s.queue, i, i+1)
		event.queued, event.written = false, now
		event.writes++
		return s.object(event), event.writes > 1, 0
	}
	return nil, false, later
}

// deliver reports whether the event is done with: written, or refused for good. An internal error
// that lasts counts as a refusal, since it may be this one event that a webhook fails on.
func (s *Sink) deliver(ctx context.Context, event *v1.Event, stored, lasting bool) bool {
	err := s.write(ctx, event, stored)
	switch {
	case err == nil, apierrors.IsAlreadyExists(err):
		return true
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err),
		lasting && apierrors.IsInternalError(err):
		s.dropped.Inc()
		s.options.Log.Debug("the API server refused an event", "reason", event.Reason, "error", err)
		return true
	}
	return false
}

func (s *Sink) write(ctx context.Context, event *v1.Event, stored bool) error {
	events := kube.For[v1.Event](s.options.Client, v1.SchemeGroupVersion, "events", event.Namespace)
	if stored {
		patch, err := json.Marshal(struct {
			Count   int32       `json:"count"`
			Last    metav1.Time `json:"lastTimestamp"`
			Message string      `json:"message"`
		}{event.Count, event.LastTimestamp, event.Message})
		if err != nil {
			return err
		}
		// An event expires from the API server after an hour.
		if _, err = events.Patch(ctx, event.Name, types.MergePatchType, patch); !apierrors.IsNotFound(err) {
			return err
		}
	}
	if event.InvolvedObject.Kind == "Node" && s.options.NodeUID != nil {
		event.InvolvedObject.UID = cmp.Or(s.options.NodeUID(), event.InvolvedObject.UID)
	}
	_, err := events.Create(ctx, event)
	return err
}
