package probe

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/internal/sys/histogram"
)

// Metrics are the series of /metrics/probes, under the kubelet's names.
type Metrics struct {
	total    *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

// NewMetrics registers them.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	return &Metrics{
		total: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "prober_probe_total", Help: "Probes of a container, by kind and result.",
		}, []string{"probe_type", "result", "container", "pod", "namespace", "pod_uid"}),
		duration: promauto.With(registry).NewHistogramVec(histogram.WithNative(prometheus.HistogramOpts{
			Name: "prober_probe_duration_seconds", Help: "How long a container took to pass a probe.",
		}), []string{"probe_type", "container", "pod", "namespace"}),
	}
}

func (m *Metrics) observe(target Target, kind string, result outcome, took time.Duration) {
	pod := target.Pod
	m.total.WithLabelValues(kind, string(result), target.Container.Name, pod.Name, pod.Namespace, string(pod.UID)).Inc()
	if result == passed {
		m.duration.WithLabelValues(kind, target.Container.Name, pod.Name, pod.Namespace).Observe(took.Seconds())
	}
}

// Forget drops a pod's series.
func (m *Metrics) Forget(pod *v1.Pod) {
	m.total.DeletePartialMatch(prometheus.Labels{"pod_uid": string(pod.UID)})
	m.duration.DeletePartialMatch(prometheus.Labels{"pod": pod.Name, "namespace": pod.Namespace})
}
