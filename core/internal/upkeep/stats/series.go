package stats

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// serve answers with series that are known only once it has measured. It goes around the registry, whose sorting and
// checking of every series would cost more than the measuring.
func serve(w http.ResponseWriter, r *http.Request, measure func(context.Context, *page)) {
	ctx, cancel := context.WithTimeout(r.Context(), scrapeTimeout)
	defer cancel()
	families := map[string]*dto.MetricFamily{}
	measure(ctx, &page{families: families})
	promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		return slices.SortedFunc(maps.Values(families), byName), nil
	}), promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

func byName[T interface{ GetName() string }](a, b T) int {
	return strings.Compare(a.GetName(), b.GetName())
}

// newestOfEach drops a pod that is still stopping if its series would have the same labels as its successor's.
func newestOfEach(pods []*Pod, labels func(*Pod) string) []*Pod {
	slices.SortFunc(pods, func(a, b *Pod) int {
		return cmp.Or(strings.Compare(labels(a), labels(b)), b.CreationTimestamp.Compare(a.CreationTimestamp.Time))
	})
	return slices.CompactFunc(pods, func(a, b *Pod) bool { return labels(a) == labels(b) })
}

// page adds series that share their labels and, unless it is nil, a time.
type page struct {
	// families is nil if the series are to be dropped.
	families map[string]*dto.MetricFamily
	labels   []*dto.LabelPair
	millis   *int64
}

// with adds labels, given as names and values by turns.
func (p *page) with(pairs ...string) *page {
	next := *p
	next.labels = slices.Clone(p.labels)
	for pair := range slices.Chunk(pairs, 2) {
		next.labels = append(next.labels, &dto.LabelPair{Name: &pair[0], Value: &pair[1]})
		// A pod can name its interfaces, and one bad label would make Prometheus refuse the whole scrape.
		if !utf8.ValidString(pair[1]) {
			next.families = nil
		}
	}
	slices.SortFunc(next.labels, byName)
	return &next
}

func (p *page) timed(at time.Time) *page {
	next := *p
	next.millis = new(at.UnixMilli())
	return &next
}

func (p *page) gauge(name, help string, value float64) {
	p.add(dto.MetricType_GAUGE, name, help, &dto.Metric{Gauge: &dto.Gauge{Value: &value}})
}

func (p *page) counter(name, help string, value float64) {
	p.add(dto.MetricType_COUNTER, name, help, &dto.Metric{Counter: &dto.Counter{Value: &value}})
}

func (p *page) add(kind dto.MetricType, name, help string, series *dto.Metric) {
	if p.families == nil {
		return
	}
	family := p.families[name]
	if family == nil {
		family = &dto.MetricFamily{Name: new(name), Help: new(help), Type: new(kind)}
		p.families[name] = family
	}
	series.Label, series.TimestampMs = p.labels, p.millis
	family.Metric = append(family.Metric, series)
}

func (p *page) failure(name string, err error) {
	value := 0.0
	if err != nil {
		value = 1
	}
	p.gauge(name, "1 if something could not be measured, or else 0.", value)
}
