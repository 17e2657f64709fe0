package cri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/sys/boot"
	"github.com/kernlet/kernlet/core/internal/sys/endpoint"
	"github.com/kernlet/kernlet/core/internal/sys/tracing"
)

const largestReply = 16 << 20

// Dial returns a client that connects, and reconnects, by itself.
// The timeout holds for each call whose context has no deadline, pulls aside.
func Dial(runtimeEndpoint, imageEndpoint string, timeout time.Duration, log hclog.Logger) (*Client, error) {
	c := &Client{keepalive: newKeepalive(log), bootTime: boot.Time}
	var errs []error
	dial := func(address string, connected func(net.Conn)) *grpc.ClientConn {
		conn, err := c.newConn(address, timeout, connected)
		if err != nil {
			errs = append(errs, fmt.Errorf("container runtime at %s: %w", address, err))
			return nil
		}
		c.conns = append(c.conns, conn)
		return conn
	}
	runtime := router{dial(runtimeEndpoint, func(net.Conn) {}), dial(runtimeEndpoint, c.keepalive.attach), &c.keepalive}
	images := runtime.ClientConn
	if imageEndpoint != runtimeEndpoint {
		images = dial(imageEndpoint, func(net.Conn) {})
	}
	if errs != nil {
		return nil, errors.Join(append(errs, c.Close())...)
	}
	c.Runtime, c.Images = runtimeapi.NewRuntimeServiceClient(runtime), runtimeapi.NewImageServiceClient(images)
	return c, nil
}

func (c *Client) newConn(address string, timeout time.Duration, connected func(net.Conn)) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := endpoint.Dial(ctx, address)
			if err == nil {
				connected(conn)
			}
			return conn, err
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(largestReply)),
		grpc.WithChainUnaryInterceptor(c.measure, withTimeout(timeout)),
		// A fixed window spares the pings with which gRPC would measure a local socket.
		grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(4<<20),
		grpc.WithIdleTimeout(0), grpc.WithDisableRetry(), grpc.WithDisableServiceConfig(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},

			MinConnectTimeout: 5 * time.Second,
		}))
}

// router gives the calls that must outlast the agent a connection of their own.
// On the event stream's, the runtime would stall behind events that nobody reads.
type router struct {
	*grpc.ClientConn
	keptAlive *grpc.ClientConn
	keepalive *keepalive
}

func (r router) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	switch method {
	case runtimeapi.RuntimeService_RunPodSandbox_FullMethodName, runtimeapi.RuntimeService_CreateContainer_FullMethodName,
		runtimeapi.RuntimeService_StartContainer_FullMethodName:
		defer r.keepalive.coverCall()()
		return r.keptAlive.Invoke(ctx, method, request, reply, options...)
	}
	return r.ClientConn.Invoke(ctx, method, request, reply, options...)
}

func withTimeout(timeout time.Duration) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		if _, bounded := ctx.Deadline(); !bounded && method != runtimeapi.ImageService_PullImage_FullMethodName {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		ctx, end := tracing.Call(ctx, method)
		err := invoke(ctx, method, request, reply, conn, options...)
		end(err)
		return err
	}
}

// Close ends the connections, and with them all calls.
func (c *Client) Close() error {
	var errs []error
	for _, conn := range c.conns {
		errs = append(errs, conn.Close())
	}
	c.keepalive.release()
	return errors.Join(errs...)
}
