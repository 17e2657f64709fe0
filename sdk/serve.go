package sdk

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pluginv1 "github.com/kernlet/kernlet/proto/kernlet/plugin/v1"
)

// bufferSize replaces gRPC's 32 KiB buffers, which suit bulk transfers and not a process that mostly idles.
const bufferSize = 4 << 10

// A fixed window spares the pings with which gRPC would measure a local socket.
const window = 1 << 20

// Serve runs the plugin until the host stops it. Nothing may be printed to standard output before it.
//
// With KERNLET_PLUGIN_DEBUG set to the path of a socket, the plugin can be started by hand or by a debugger.
// It then waits there for an agent to attach, and runs until it is interrupted.
func Serve(p Plugin) {
	level := hclog.LevelFromString(os.Getenv("KERNLET_LOG_LEVEL"))
	debugSocket := os.Getenv(debugVariable)
	log := hclog.New(&hclog.LoggerOptions{Level: level, Output: os.Stderr, JSONFormat: debugSocket == ""})
	lifetime, stop := context.WithCancel(context.Background())
	events := &Events{log: log, queue: make(chan *pluginv1.EventsResponse, maxQueuedEvents)}
	base := &baseServer{plugin: p, log: log, lifetime: lifetime, events: events}

	config := &plugin.ServeConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			ProtocolVersion:  pluginv1.ProtocolVersion,
			MagicCookieKey:   pluginv1.CookieKey,
			MagicCookieValue: pluginv1.CookieValue,
		},
		Plugins: plugin.PluginSet{pluginv1.DispenseName: &adapter{base: base}},
		Logger:  log,
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options,
				grpc.MaxRecvMsgSize(pluginv1.MaxMessageSize),
				grpc.ReadBufferSize(bufferSize), grpc.WriteBufferSize(bufferSize),
				grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
				grpc.UnaryInterceptor(base.gateCall), grpc.StreamInterceptor(base.gateStream))...)
		},
	}
	if debugSocket == "" {
		config.TLSProvider = mutualTLS
		plugin.Serve(config)
	} else if err := serveAttachable(config, debugSocket); err != nil {
		log.Error(debugVariable+" cannot be used", "error", err)
	}

	stop()
	if started := base.started.Load(); started != nil {
		if err := started.Close(); err != nil {
			log.Warn("stopping failed", "error", err)
		}
	}
}

// adapter is the plugin as go-plugin sees it.
type adapter struct {
	plugin.NetRPCUnsupportedPlugin
	base *baseServer
}

func (a *adapter) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	a.base.build = a.base.plugin.prepare(server)
	pluginv1.RegisterPluginServiceServer(server, a.base)
	pluginv1.RegisterEventServiceServer(server, a.base)
	return nil
}

func (*adapter) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.ErrUnsupported
}

// gate keeps calls from the kind's service until Start has succeeded.
func (s *baseServer) gate(method string) error {
	ofKind := strings.HasPrefix(method, "/kernlet.") && !strings.HasPrefix(method, "/kernlet.plugin.")
	if ofKind && s.started.Load() == nil {
		return status.Error(codes.FailedPrecondition, "the plugin has not been started")
	}
	return nil
}

func (s *baseServer) gateCall(
	ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (any, error) {
	if err := s.gate(info.FullMethod); err != nil {
		return nil, err
	}
	return handler(ctx, request)
}

func (s *baseServer) gateStream(
	server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler,
) error {
	if err := s.gate(info.FullMethod); err != nil {
		return err
	}
	return handler(server, stream)
}
