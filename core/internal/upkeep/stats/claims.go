package stats

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kernlet/kernlet/core/internal/plugin/volumes"
)

// ClaimMetrics returns the collector of the kubelet_volume_stats series of /metrics.
func (m *Meter) ClaimMetrics() prometheus.Collector { return claimCollector{m} }

type claimCollector struct{ *Meter }

// Describe is empty, because finding out would mean measuring.
func (claimCollector) Describe(chan<- *prometheus.Desc) {}

func (c claimCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout/2)
	defer cancel()
	var all sync.WaitGroup
	var seen sync.Map // several pods may share a claim
	for _, pod := range c.Active() {
		var names []string
		for _, volume := range pod.Spec.Volumes {
			if volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil {
				names = append(names, volume.Name)
			}
		}
		if len(names) == 0 {
			continue
		}
		all.Go(func() {
			usages, _ := c.options.VolumeUsage(ctx, pod.UID, names...)
			for _, usage := range usages {
				if _, repeated := seen.LoadOrStore([2]string{pod.Namespace, usage.Claim}, true); !repeated {
					claimSeries(out, pod.Namespace, usage)
				}
			}
		})
	}
	all.Wait()
}

func claimSeries(out chan<- prometheus.Metric, namespace string, usage volumes.Usage) {
	labels := prometheus.Labels{"namespace": namespace, "persistentvolumeclaim": usage.Claim}
	gauge := func(name, help string, value uint64) {
		desc := prometheus.NewDesc("kubelet_volume_stats_"+name, help, nil, labels)
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, float64(value)); err == nil {
			out <- metric
		}
	}
	gauge("capacity_bytes", "Size of the volume.", usage.GetCapacityBytes())
	gauge("available_bytes", "Free space in the volume.", usage.GetAvailableBytes())
	gauge("used_bytes", "Used space in the volume.", usage.GetUsedBytes())
	gauge("inodes", "Inodes of the volume.", usage.GetInodes())
	gauge("inodes_free", "Free inodes in the volume.", usage.GetFreeInodes())
	gauge("inodes_used", "Used inodes in the volume.", usage.GetUsedInodes())
}
