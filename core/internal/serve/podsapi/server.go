// Package podsapi serves the kubelet's pods API, which tells programs on the node of its pods and their newest
// statuses without the API server.
package podsapi

import (
	"context"
	"fmt"
	"net"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	api "k8s.io/kubelet/pkg/apis/pods/v1alpha1"

	"github.com/kernlet/kernlet/core/internal/cluster/status"
	"github.com/kernlet/kernlet/core/internal/sys/endpoint"
)

const (
	// A request holds one UID at most.
	maxRequestSize = 64 << 10
	// maxStreams bounds the calls that one connection can have open.
	maxStreams = 128
	// The kubelet's limit on the lists and gets of all clients together.
	qps, burst = 100, 10
)

// Options configures a Server.
type Options struct {
	// Endpoint is a unix:// or npipe:// URL.
	Endpoint string
	Pods     *status.Manager
	// Ready says whether Pods has all of the node's pods yet.
	Ready   func() bool
	Metrics prometheus.Registerer
}

// Server serves the API.
type Server struct {
	listener net.Listener
	grpc     *grpc.Server
}

// Listen opens the endpoint.
func Listen(ctx context.Context, options Options) (*Server, error) {
	listener, err := endpoint.Listen(ctx, options.Endpoint)
	if err != nil {
		return nil, fmt.Errorf("pods API: %w", err)
	}
	counter := func(name, of string) *prometheus.CounterVec {
		return promauto.With(options.Metrics).NewCounterVec(
			prometheus.CounterOpts{Name: name, Help: "Finished " + of + " of the pods API."},
			[]string{"server_api_version", "status_code"},
		).MustCurryWith(prometheus.Labels{"server_api_version": "v1alpha1"})
	}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(maxRequestSize), grpc.MaxConcurrentStreams(maxStreams))
	api.RegisterPodsServer(server, &service{
		options: options, limiter: rate.NewLimiter(qps, burst),
		calls:   counter("kubelet_pod_requests_total", "calls"),
		lists:   counter("kubelet_pod_requests_list_total", "lists"),
		gets:    counter("kubelet_pod_requests_get_total", "gets"),
		watches: counter("kubelet_pod_requests_watch_total", "watches"),
	})
	return &Server{listener: listener, grpc: server}, nil
}

// Serve answers calls until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	if err := s.grpc.Serve(s.listener); ctx.Err() == nil {
		return fmt.Errorf("pods API: %w", err)
	}
	return nil
}
