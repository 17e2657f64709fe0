package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	maxOutput    = 10 << 10
	maxRedirects = 10
)

// insecureTLS is how Kubernetes probes over TLS: a pod's certificate names neither its address nor a known signer.
func insecureTLS() *tls.Config {
	return &tls.Config{InsecureSkipVerify: true} //nolint:gosec // see above
}

func (t Target) address(host string, port intstr.IntOrString) (string, error) {
	number, err := t.Container.Port(port)
	if host = cmp.Or(host, t.IP); host == "" && err == nil {
		err = errors.New("the pod has no address yet")
	}
	return net.JoinHostPort(host, strconv.Itoa(number)), err
}

func dial(ctx context.Context, _, address string) (net.Conn, error) {
	return (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", address)
}

func tcpProbe(ctx context.Context, target Target, action *v1.TCPSocketAction) reply {
	address, err := target.address(action.Host, action.Port)
	if err != nil {
		return reply{outcome: errored, output: err.Error()}
	}
	conn, err := dial(ctx, "", address)
	if err != nil {
		return reply{outcome: failed, output: err.Error()}
	}
	_ = conn.Close()
	return reply{outcome: passed}
}

func newRequest(ctx context.Context, target Target, action *v1.HTTPGetAction, agent string) (*http.Request, error) {
	address, err := target.address(action.Host, action.Port)
	if err != nil {
		return nil, err
	}
	// The path may carry a query, but never decides where the request goes.
	location, err := url.Parse(action.Path)
	if err != nil {
		location = &url.URL{Path: action.Path}
	}
	location.Scheme, location.Host = strings.ToLower(string(cmp.Or(action.Scheme, v1.URISchemeHTTP))), address
	location.User, location.Opaque = nil, ""
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), nil)
	if err != nil {
		return nil, err
	}
	for _, header := range action.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	if _, given := request.Header["User-Agent"]; !given {
		request.Header.Set("User-Agent", agent)
	}
	if _, given := request.Header["Accept"]; !given {
		request.Header.Set("Accept", "*/*")
	} else if request.Header.Get("Accept") == "" {
		request.Header.Del("Accept")
	}
	request.Host = request.Header.Get("Host")
	return request, nil
}

// send uses a connection of its own and no proxy, and follows redirects only on the same host. Only a redirect's
// body is kept, since any other could put into an event what the pod's owner may not read.
func send(request *http.Request, protocol *v1.HTTPProtocol) (status int, redirect []byte, _ error) {
	transport := &transport{http2: protocol != nil && *protocol == v1.HTTPProtocolHTTP2}
	defer transport.close()
	client := http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if next.URL.Hostname() != via[0].URL.Hostname() {
			return http.ErrUseLastResponse
		}
		if len(via) >= maxRedirects {
			return fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body := io.LimitReader(response.Body, maxOutput)
	if response.StatusCode >= http.StatusMultipleChoices && response.StatusCode < http.StatusBadRequest {
		redirect, err = io.ReadAll(body)
	} else {
		_, err = io.Copy(io.Discard, body)
	}
	return response.StatusCode, redirect, err
}

func (p Prober) probeAgent() string { return "kube-probe/" + p.Level() }

func (p Prober) httpProbe(ctx context.Context, target Target, action *v1.HTTPGetAction) reply {
	request, err := newRequest(ctx, target, action, p.probeAgent())
	if err != nil {
		return reply{outcome: errored, output: err.Error()}
	}
	switch status, redirect, err := send(request, action.Protocol); {
	case err != nil:
		return reply{outcome: failed, output: err.Error()}
	case status < http.StatusOK || status >= http.StatusBadRequest:
		return reply{outcome: failed, output: fmt.Sprintf("HTTP probe failed with statuscode: %d", status)}
	case status >= http.StatusMultipleChoices:
		return reply{outcome: passed, warning: true, output: "Probe terminated redirects, Response body: " + string(redirect)}
	}
	return reply{outcome: passed}
}

func (p Prober) grpcProbe(ctx context.Context, target Target, action *v1.GRPCAction) reply {
	address, err := target.address("", intstr.FromInt32(action.Port))
	if err != nil {
		return reply{outcome: errored, output: err.Error()}
	}
	security := insecure.NewCredentials()
	if action.Mode != nil && *action.Mode == v1.GRPCProbeModeTLS {
		security = credentials.NewTLS(insecureTLS())
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security),
		grpc.WithUserAgent(p.probeAgent()),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return dial(ctx, "", address) }))
	if err != nil {
		return reply{outcome: errored, output: err.Error()}
	}
	defer conn.Close()
	request := &grpc_health_v1.HealthCheckRequest{Service: *cmp.Or(action.Service, new(""))}
	health, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, request)
	if err != nil {
		return reply{outcome: failed, output: fmt.Sprintf("health check of %s failed: %v", address, err)}
	}
	if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		return reply{outcome: failed, output: fmt.Sprintf("service unhealthy (responded with %q)", health.GetStatus())}
	}
	return reply{outcome: passed}
}
