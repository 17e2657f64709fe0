// Package podresources serves the kubelet's podresources API, which tells monitoring agents which pod has which device.
package podresources

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/kernlet/kernlet/core/internal/plugin/claims"
	"github.com/kernlet/kernlet/core/internal/plugin/devices"
	"github.com/kernlet/kernlet/core/internal/plugin/placement"
	"github.com/kernlet/kernlet/core/internal/serve/localgrpc"
)

// Devices knows the devices of device plugins.
type Devices interface {
	Of(pod types.UID, container string) []devices.Device
	Allocatable() []devices.Device
}

// Placement knows the exclusive CPUs, and the memory that is set aside.
type Placement interface {
	Of(pod types.UID, container string) placement.Resources
	Allocatable() placement.Resources
}

// Claims knows the prepared claims.
type Claims interface {
	Uses(pod *v1.Pod, container *v1.Container) []claims.Use
}

// Options configures the server.
type Options struct {
	// Endpoint is a unix:// or npipe:// URL.
	Endpoint string
	// QPS and Burst limit the calls of all clients together.
	QPS   float64
	Burst int
	// Pods returns the node's pods with their status.
	Pods      func() []*v1.Pod
	Devices   Devices
	Claims    Claims
	Placement Placement
	Metrics   prometheus.Registerer
}

// Listen opens the endpoint.
func Listen(ctx context.Context, options Options) (*localgrpc.Server, error) {
	server, err := localgrpc.Listen(ctx, "podresources", options.Endpoint, grpc.UnaryInterceptor(limit(options)))
	if err != nil {
		return nil, err
	}
	api.RegisterPodResourcesListerServer(server, &lister{options: options})
	return server, nil
}

// limit refuses excess calls before they take any lock that a pod's start needs.
func limit(options Options) grpc.UnaryServerInterceptor {
	metrics := promauto.With(options.Metrics)
	requests := metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "kubelet_pod_resources_endpoint_requests_total", Help: "Calls to the podresources API that were served.",
	}, []string{"server_api_version"}).WithLabelValues("v1")
	rejected := metrics.NewCounter(prometheus.CounterOpts{
		Name: "kernlet_podresources_rate_limited_total", Help: "Calls to the podresources API that the rate limit refused.",
	})
	limiter := rate.NewLimiter(rate.Limit(options.QPS), options.Burst)
	refusal := status.Error(codes.ResourceExhausted, "rejected by rate limit")
	return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if !limiter.Allow() {
			rejected.Inc()
			return nil, refusal
		}
		requests.Inc()
		return handler(ctx, request)
	}
}
