package control

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kernlet/kernlet/core/worker"
)

// waitKind groups waits. It names no pod, so the number of series does not grow with the node.
type waitKind struct{ step, reason string }

type waitTotal struct {
	pods    int
	longest time.Duration
}

// WaitMetrics sums up what kernlet explain shows of each pod.
func WaitMetrics(views func() []worker.View) prometheus.Collector {
	labels := []string{"step", "reason"}
	pods := prometheus.NewDesc("kernlet_pods_waiting", "Pods that wait for a step.", labels, nil)
	longest := prometheus.NewDesc("kernlet_pod_longest_wait_seconds",
		"How long the first of those pods has waited.", labels, nil)
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for kind, total := range sumWaits(views(), time.Now()) {
			out <- prometheus.MustNewConstMetric(pods, prometheus.GaugeValue, float64(total.pods), kind.step, kind.reason)
			out <- prometheus.MustNewConstMetric(longest, prometheus.GaugeValue, total.longest.Seconds(),
				kind.step, kind.reason)
		}
	})
}

func sumWaits(views []worker.View, now time.Time) map[waitKind]waitTotal {
	totals := map[waitKind]waitTotal{}
	for _, view := range views {
		counted := map[waitKind]bool{}
		for _, wait := range view.Waits {
			kind := waitKind{string(wait.Verb), wait.Why.Reason}
			total := totals[kind]
			if !counted[kind] {
				total.pods++
			}
			total.longest = max(total.longest, now.Sub(wait.Since))
			totals[kind], counted[kind] = total, true
		}
	}
	return totals
}
