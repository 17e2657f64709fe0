// Package podsapi serves the kubelet's pods API, which tells programs on the node of its pods and their newest
// statuses without the API server.
package podsapi

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	api "k8s.io/kubelet/pkg/apis/pods/v1alpha1"

	"github.com/kernlet/kernlet/core/internal/cluster/status"
	"github.com/kernlet/kernlet/core/internal/serve/localgrpc"
)

// The kubelet's limit on the lists and gets of all clients together.
const qps, burst = 100, 10

// Options configures the server.
type Options struct {
	// Endpoint is a unix:// or npipe:// URL.
	Endpoint string
	Pods     *status.Manager
	// Ready says whether Pods has all of the node's pods yet.
	Ready   func() bool
	Metrics prometheus.Registerer
}

// Listen opens the endpoint.
func Listen(ctx context.Context, options Options) (*localgrpc.Server, error) {
	server, err := localgrpc.Listen(ctx, "pods API", options.Endpoint)
	if err != nil {
		return nil, err
	}
	counter := func(name, of string) *prometheus.CounterVec {
		return promauto.With(options.Metrics).NewCounterVec(
			prometheus.CounterOpts{Name: name, Help: "Finished " + of + " of the pods API."},
			[]string{"server_api_version", "status_code"},
		).MustCurryWith(prometheus.Labels{"server_api_version": "v1alpha1"})
	}
	api.RegisterPodsServer(server, &service{
		options: options, limiter: rate.NewLimiter(qps, burst),
		calls:   counter("kubelet_pod_requests_total", "calls"),
		lists:   counter("kubelet_pod_requests_list_total", "lists"),
		gets:    counter("kubelet_pod_requests_get_total", "gets"),
		watches: counter("kubelet_pod_requests_watch_total", "watches"),
	})
	return server, nil
}
