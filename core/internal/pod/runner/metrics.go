package runner

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kernlet/kernlet/core/internal/sys/histogram"
	"github.com/kernlet/kernlet/core/podspec"
)

// metrics count starts and time the work on pods, under the kubelet's names.
type metrics struct {
	podStart       prometheus.Histogram
	work           *prometheus.HistogramVec
	starts, errors *prometheus.CounterVec

	sandboxes, sandboxErrors             prometheus.Counter
	userNamespaced, userNamespacedErrors prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	registered := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return registered.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &metrics{
		sandboxes:     counter("kubelet_started_pods_total", "Sandboxes that the runtime was asked to start."),
		sandboxErrors: counter("kubelet_started_pods_errors_total", "Sandboxes that the runtime failed to start."),
		userNamespaced: counter("kubelet_started_user_namespaced_pods_total",
			"Sandboxes with a user namespace that the runtime was asked to start."),
		userNamespacedErrors: counter("kubelet_started_user_namespaced_pods_errors_total",
			"Sandboxes with a user namespace that failed to start, or in which a container did."),
		podStart: registered.NewHistogram(histogram.WithNative(prometheus.HistogramOpts{
			Name: "kubelet_pod_start_duration_seconds", Help: "Time from a pod's arrival until all its containers run.",
			Buckets: []float64{0.1, 0.25, 0.5, 1, 2, 3, 4, 5, 6, 8, 10, 20, 30, 45, 60, 120, 300, 600, 1800, 3600},
		})),
		work: registered.NewHistogramVec(histogram.WithNative(prometheus.HistogramOpts{
			Name: "kubelet_pod_worker_duration_seconds", Help: "How long it took to act on a change to a pod.",
		}), []string{"operation_type"}),
		starts: registered.NewCounterVec(prometheus.CounterOpts{
			Name: "kubelet_started_containers_total", Help: "Containers that the runtime was asked to start.",
		}, []string{"container_type"}),
		errors: registered.NewCounterVec(prometheus.CounterOpts{
			Name: "kubelet_started_containers_errors_total", Help: "Containers that the runtime failed to start.",
		}, []string{"container_type"}),
	}
}

func (m *metrics) worked(operation string, took time.Duration) {
	m.work.WithLabelValues(operation).Observe(took.Seconds())
}

func (m *metrics) started(role podspec.Role, err error) {
	kind := [...]string{
		podspec.Init: "init_container", podspec.Sidecar: "init_container",
		podspec.App: "container", podspec.Ephemeral: "ephemeral_container",
	}[role]
	m.starts.WithLabelValues(kind).Inc()
	if err != nil {
		m.errors.WithLabelValues(kind).Inc()
	}
}

func (r *runner) countSandbox(err error) {
	r.metrics.sandboxes.Inc()
	if podspec.HasUserNamespace(r.first) {
		r.metrics.userNamespaced.Inc()
		r.userNamespaceUnfailed.Store(true)
	}
	if err != nil {
		r.metrics.sandboxErrors.Inc()
		r.countUserNamespaceError()
	}
}

// countUserNamespaceError counts a sandbox once at most. A fault in its user namespace often shows only when a
// container is created or started.
func (r *runner) countUserNamespaceError() {
	if r.userNamespaceUnfailed.Swap(false) {
		r.metrics.userNamespacedErrors.Inc()
	}
}
