package cri

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/sys/histogram"
)

// metrics measure calls and lists, under the kubelet's names. A nil one measures nothing.
type metrics struct {
	calls, errors              *prometheus.CounterVec
	durations                  *prometheus.HistogramVec
	listDuration, listInterval prometheus.Histogram
}

// RegisterMetrics has the client and its watcher measured. It must come before the first call.
func (c *Client) RegisterMetrics(registry prometheus.Registerer) {
	registered, byOperation := promauto.With(registry), []string{"operation_type"}
	c.metrics = &metrics{
		calls: registered.NewCounterVec(prometheus.CounterOpts{
			Name: "kubelet_runtime_operations_total", Help: "Calls to the container runtime.",
		}, byOperation),
		errors: registered.NewCounterVec(prometheus.CounterOpts{
			Name: "kubelet_runtime_operations_errors_total", Help: "Calls to the container runtime that failed.",
		}, byOperation),
		durations: registered.NewHistogramVec(histogram.WithNative(prometheus.HistogramOpts{
			Name: "kubelet_runtime_operations_duration_seconds", Help: "How long calls to the container runtime took.",
			Buckets: prometheus.ExponentialBuckets(0.005, 2.5, 14),
		}), byOperation),
		listDuration: registered.NewHistogram(histogram.WithNative(prometheus.HistogramOpts{
			Name: "kubelet_pleg_relist_duration_seconds", Help: "How long it took to list all of the runtime's pods.",
		})),
		listInterval: registered.NewHistogram(histogram.WithNative(prometheus.HistogramOpts{
			Name: "kubelet_pleg_relist_interval_seconds", Help: "Time from the start of one such list to that of the next.",
			// The kubelet's buckets end at 10 s, which every quantile of a relistPeriod would be rounded down to.
			Buckets: slices.Concat(prometheus.DefBuckets, []float64{30, 60, 65, 120, 300}),
		})),
	}
}

// measure is an interceptor.
func (c *Client) measure(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	began := time.Now()
	err := invoke(ctx, method, request, reply, conn, options...)
	if m := c.metrics; m != nil {
		operation := operationType(method)
		m.calls.WithLabelValues(operation).Inc()
		m.durations.WithLabelValues(operation).Observe(time.Since(began).Seconds())
		// The series exists before the first error, which a rate would otherwise miss. A call that the agent
		// called off says nothing about the runtime.
		if failures := m.errors.WithLabelValues(operation); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			failures.Inc()
		}
	}
	return err
}

// operationType is the kubelet's name for a method: snake case, with two exceptions.
func operationType(method string) string {
	if method == runtimeapi.RuntimeService_UpdateContainerResources_FullMethodName {
		return "update_container"
	}
	var name strings.Builder
	for i, letter := range strings.Replace(path.Base(method), "PodSandbox", "Podsandbox", 1) {
		if i > 0 && unicode.IsUpper(letter) {
			name.WriteByte('_')
		}
		name.WriteRune(unicode.ToLower(letter))
	}
	return name.String()
}

// listed takes a list that has just ended. previous is when the one before it began, and zero for the first.
func (m *metrics) listed(previous, began time.Time) {
	if m == nil {
		return
	}
	m.listDuration.Observe(time.Since(began).Seconds())
	if !previous.IsZero() {
		m.listInterval.Observe(began.Sub(previous).Seconds())
	}
}
