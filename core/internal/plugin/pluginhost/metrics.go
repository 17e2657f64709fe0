package pluginhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kernlet/kernlet/core/internal/sys/histogram"
	pluginv1 "github.com/kernlet/kernlet/proto/kernlet/plugin/v1"
)

const (
	// customPrefix keeps the names that plugins choose apart from the agent's.
	customPrefix = "kernlet_plugin_custom_"
)

// metrics asks the plugins for their gauges only when it is collected.
type metrics struct {
	durations                *prometheus.HistogramVec
	errors                   *prometheus.CounterVec
	restarts, healthy, gauge *prometheus.Desc
}

func newMetrics(registerer prometheus.Registerer, instances func() []*Instance) *metrics {
	perPlugin, perCall := []string{"kind", "plugin"}, []string{"kind", "plugin", "method"}
	m := &metrics{
		durations: promauto.With(registerer).NewHistogramVec(histogram.WithNative(prometheus.HistogramOpts{
			Name: "kernlet_plugin_call_duration_seconds", Help: "How long calls to a plugin took.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}), perCall),
		errors: promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
			Name: "kernlet_plugin_call_errors_total", Help: "Calls to a plugin that failed.",
		}, perCall),
		restarts: prometheus.NewDesc("kernlet_plugin_restarts_total",
			"Plugin processes that died, froze or did not start.", perPlugin, nil),
		healthy: prometheus.NewDesc("kernlet_plugin_healthy", "Whether a plugin is running or dormant.", perPlugin, nil),
		gauge: prometheus.NewDesc("kernlet_plugin_gauge", "A figure that a plugin reports.",
			[]string{"kind", "plugin", "name"}, nil),
	}
	if registerer != nil {
		registerer.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { m.collect(instances(), out) }))
	}
	return m
}

func (m *metrics) observe(i *Instance, method string, took time.Duration, err error) {
	labels := []string{i.kind, i.name, path.Base(method)}
	m.durations.WithLabelValues(labels...).Observe(took.Seconds())
	if failures := m.errors.WithLabelValues(labels...); err != nil {
		failures.Inc()
	}
}

func (m *metrics) forget(i *Instance) {
	labels := prometheus.Labels{"kind": i.kind, "plugin": i.name}
	m.durations.DeletePartialMatch(labels)
	m.errors.DeletePartialMatch(labels)
}

func (m *metrics) collect(instances []*Instance, out chan<- prometheus.Metric) {
	var asking sync.WaitGroup
	replies := make([]*pluginv1.GaugesResponse, len(instances))
	for n, i := range instances {
		status, healthy := i.status(), 0.0
		if status.Healthy {
			healthy = 1
		}
		out <- prometheus.MustNewConstMetric(m.restarts, prometheus.CounterValue, float64(status.Restarts), i.kind, i.name)
		out <- prometheus.MustNewConstMetric(m.healthy, prometheus.GaugeValue, healthy, i.kind, i.name)
		if p := i.process(); p != nil {
			asking.Go(func() { replies[n] = p.gauges() })
		}
	}
	asking.Wait()
	families := map[string]*pluginv1.Metric{}
	for n, i := range instances {
		if reply := replies[n]; reply != nil {
			i.Warn("some of its metrics are left out",
				m.collectGauges(i, reply, out), collectCustom(i, reply.GetMetrics(), families, out))
		}
	}
}

func (p *process) gauges() *pluginv1.GaugesResponse {
	ctx, cancel := context.WithTimeout(context.Background(), slowCall)
	defer cancel()
	reply, err := pluginv1.NewPluginServiceClient(p.conn).Gauges(ctx, &pluginv1.GaugesRequest{})
	if err != nil {
		p.checkDue.Notify()
	}
	return reply
}

func (m *metrics) collectGauges(i *Instance, reply *pluginv1.GaugesResponse, out chan<- prometheus.Metric) error {
	gauges, err := reply.ValidGauges()
	for _, gauge := range gauges {
		out <- prometheus.MustNewConstMetric(m.gauge, prometheus.GaugeValue, gauge.GetValue(),
			i.kind, i.name, gauge.GetName())
	}
	return err
}

// collectCustom leaves out whatever would fail the whole scrape. families has the first metric of each name,
// whose type and help all plugins must share.
func collectCustom(
	i *Instance, custom []*pluginv1.Metric, families map[string]*pluginv1.Metric, out chan<- prometheus.Metric,
) error {
	var problems []error
	seen, cost := map[string]bool{}, 0
	for _, metric := range custom {
		name, added := metric.GetName(), metric.SeriesCost()*len(metric.GetSeries())
		first := cmp.Or(families[name], metric)
		err := metric.Check()
		switch {
		case err != nil:
		case seen[name] || first.GetType() != metric.GetType():
			err = fmt.Errorf("metric %q: it is defined twice, or by another plugin with another type", name)
		case cost+added > pluginv1.MaxSeries:
			err = fmt.Errorf("metric %q: it takes the plugin over the limit of %d series", name, pluginv1.MaxSeries)
		}
		if err != nil {
			problems = append(problems, err)
			continue
		}
		families[name], seen[name], cost = first, true, cost+added
		desc := prometheus.NewDesc(customPrefix+name, first.GetHelp(), metric.GetLabelNames(),
			prometheus.Labels{"kind": i.kind, "plugin": i.name})
		for _, series := range metric.GetSeries() {
			if sample, err := sampleOf(desc, metric, series); err == nil {
				out <- sample
			} else {
				problems = append(problems, err)
			}
		}
	}
	return errors.Join(problems...)
}

func sampleOf(desc *prometheus.Desc, metric *pluginv1.Metric, series *pluginv1.Series) (prometheus.Metric, error) {
	switch metric.GetType() {
	case pluginv1.MetricType_METRIC_TYPE_COUNTER:
		return prometheus.NewConstMetric(desc, prometheus.CounterValue, series.GetValue(), series.GetLabelValues()...)
	case pluginv1.MetricType_METRIC_TYPE_GAUGE:
		return prometheus.NewConstMetric(desc, prometheus.GaugeValue, series.GetValue(), series.GetLabelValues()...)
	}
	buckets := map[float64]uint64{}
	for n, bound := range metric.GetBuckets() {
		buckets[bound] = series.GetBucketCounts()[n]
	}
	return prometheus.NewConstHistogram(desc, series.GetCount(), series.GetValue(), buckets, series.GetLabelValues()...)
}
