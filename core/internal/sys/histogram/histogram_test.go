package histogram

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestClassicBucketsStay(t *testing.T) {
	for classic, buckets := range map[int][]float64{len(prometheus.DefBuckets): nil, 2: {1, 2}} {
		h, registry := prometheus.NewHistogram(WithNative(prometheus.HistogramOpts{Name: "h", Buckets: buckets})),
			prometheus.NewRegistry()
		registry.MustRegister(h)
		h.Observe(1.5)
		families, err := registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		got := families[0].GetMetric()[0].GetHistogram()
		if len(got.GetBucket()) != classic || got.GetSchema() != 3 || len(got.GetPositiveDelta()) != 1 {
			t.Errorf("got %v", got)
		}
	}
}
