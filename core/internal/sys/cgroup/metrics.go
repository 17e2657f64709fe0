package cgroup

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kernlet/kernlet/core/internal/sys/histogram"
)

// operation is the kubelet's name for a change to a cgroup.
type operation string

const (
	creating   operation = "create"
	updating   operation = "update"
	destroying operation = "destroy"
)

func newDurations(registry prometheus.Registerer) *prometheus.HistogramVec {
	return promauto.With(registry).NewHistogramVec(histogram.WithNative(prometheus.HistogramOpts{
		Name: "kubelet_cgroup_manager_duration_seconds", Help: "How long changes to pods' and QoS classes' cgroups took.",
	}), []string{"operation_type"})
}

func (t *Tree) timer(o operation) *prometheus.Timer {
	return prometheus.NewTimer(t.durations.WithLabelValues(string(o)))
}
