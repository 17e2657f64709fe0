package stats

import (
	"cmp"
	"context"
	"net/http"

	"github.com/kernlet/kernlet/core/podspec"
)

// ServeResource answers /metrics/resource, which metrics-server reads.
func (m *Meter) ServeResource(w http.ResponseWriter, r *http.Request) {
	serve(w, r, func(ctx context.Context, p *page) {
		sample := m.scrapeSample()
		node, nodeErr := m.withNodeLimits(sample.node())
		resourceSeries(p, "node", node)
		pods, err := m.measure(ctx, sample, m.Active(), 0)
		for _, pod := range newestOfEach(pods, func(pod *Pod) string { return podspec.FullName(pod.Pod) }) {
			ofPod := p.with("namespace", pod.Namespace, "pod", pod.Name)
			resourceSeries(ofPod, "pod", pod.Usage)
			for _, c := range pod.Containers {
				ofContainer := ofPod.with("container", c.Name)
				resourceSeries(ofContainer, "container", c.Usage)
				startTimeSeries(ofContainer, c)
				if limit := c.Usage.SwapLimit; limit != nil && !c.Usage.Time.IsZero() {
					ofContainer.timed(c.Usage.Time).
						gauge("container_swap_limit_bytes", "Swap that the container may use.", float64(*limit))
				}
			}
		}
		p.failure("resource_scrape_error", cmp.Or(nodeErr, err))
	})
}

func resourceSeries(p *page, of string, usage Usage) {
	if p = p.timed(usage.Time); !usage.Time.IsZero() {
		p.counter(of+"_cpu_usage_seconds_total", "CPU time that the "+of+" has used.", usage.CPU.Seconds())
		p.gauge(of+"_memory_working_set_bytes", "Memory of the "+of+" that cannot be reclaimed.", float64(usage.WorkingSet))
		p.gauge(of+"_swap_usage_bytes", "Swap that the "+of+" uses.", float64(usage.Swap))
	}
}
