// Package localgrpc is the gRPC server behind each of the kubelet's APIs on a local socket.
package localgrpc

import (
	"context"
	"fmt"
	"net"

	"google.golang.org/grpc"

	"github.com/kernlet/kernlet/core/internal/sys/endpoint"
)

const (
	// A request holds a few names at most.
	maxRequestSize = 64 << 10
	// maxStreams bounds the calls that one connection can have open.
	maxStreams = 128
)

// Server serves the services that are registered with it.
type Server struct {
	grpc.ServiceRegistrar
	name     string
	listener net.Listener
	grpc     *grpc.Server
}

// Listen opens a unix:// or npipe:// URL. Errors begin with the API's name.
func Listen(ctx context.Context, name, url string, options ...grpc.ServerOption) (*Server, error) {
	listener, err := endpoint.Listen(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	server := grpc.NewServer(
		append(options, grpc.MaxRecvMsgSize(maxRequestSize), grpc.MaxConcurrentStreams(maxStreams))...)
	return &Server{ServiceRegistrar: server, name: name, listener: listener, grpc: server}, nil
}

// Serve answers calls until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	if err := s.grpc.Serve(s.listener); ctx.Err() == nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}
