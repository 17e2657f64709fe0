// Package server is the kubelet's HTTPS API, which the API server and monitoring call, and its plain ports.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Limits on what one client, known or not, can make the server hold.
const (
	maxConnections = 4096
	maxHeaderBytes = 1 << 20 // a command for exec travels in the URL
	maxBodyBytes   = 1 << 20
	headerTimeout  = 30 * time.Second
	idleTimeout    = 90 * time.Second
)

// Pods gives the node's pods, each with its current status.
type Pods interface {
	List() []*v1.Pod
	Find(namespace, name string) (*v1.Pod, bool)
}

// Options configures a Server.
type Options struct {
	// Each address is HOST:PORT. An empty one turns its listener off.
	Address, HealthzAddress, ReadOnlyAddress string
	// TLS supplies the serving certificate, and perhaps versions and cipher suites.
	TLS    *tls.Config
	Access Access

	// Debugging serves logs, exec, attach, port-forward, run and /runningpods.
	Debugging bool
	// CheckpointDir takes the archives that /checkpoint asks for.
	CheckpointDir string
	// SystemLogDir, if set, is served under /logs/ beside those.
	SystemLogDir string
	// Journalctl, if set, is the program that answers queries under /logs/.
	Journalctl string
	Profiling  bool
	// StreamIdleTimeout, if set, closes an exec, attach or port-forward stream on which no byte has passed.
	StreamIdleTimeout time.Duration

	// Starting, if set, says why the agent is not running yet, and gives nil once it is.
	Starting func() error

	Pods    Pods
	Runtime runtimeapi.RuntimeServiceClient
	// RuntimeTimeout bounds each call to the runtime.
	RuntimeTimeout time.Duration
	// Configz returns the body of /configz.
	Configz func() json.RawMessage
	// Flags is served as /flagz, and Version in /statusz.
	Flags   map[string]string
	Version func() string
	// Metrics is served as /metrics, and takes the server's own.
	Metrics *prometheus.Registry
	Log     hclog.Logger
}

// Server answers on all three ports.
type Server struct {
	options               Options
	began                 time.Time
	mux                   *http.ServeMux
	auth                  *authFilter
	streams               *http.Transport
	requests              *prometheus.CounterVec
	slis                  slis
	api, health, readOnly net.Listener
}

// New builds a server that does not listen yet.
func New(options Options) (*Server, error) {
	auth, err := newAuthFilter(options.Access)
	if err != nil {
		return nil, err
	}
	s := &Server{
		options: options, began: time.Now(), mux: http.NewServeMux(), auth: auth,
		streams: &http.Transport{
			DisableKeepAlives: true, ResponseHeaderTimeout: options.RuntimeTimeout,
			DialContext: idleDialer(options.StreamIdleTimeout).dial,
		},
		requests: promauto.With(options.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "kubelet_http_requests_total", Help: "Authorised requests to the HTTPS API and the read-only port.",
		}, []string{"method", "path"}),
	}
	s.slis = newSLIs(s.began)
	s.mux.Handle("GET /metrics/slis", s.slis)
	s.mux.Handle("GET /healthz", handler(s.healthz))
	s.mux.Handle("GET /healthz/ping", handler(s.healthz))
	lenient := promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}
	s.mux.Handle("GET /metrics", promhttp.HandlerFor(options.Metrics, lenient))
	s.mux.Handle("GET /configz",
		handler(func(w http.ResponseWriter, _ *http.Request) error { return writeJSON(w, options.Configz()) }))
	s.mux.Handle("GET /statusz", handler(s.statusz))
	s.mux.Handle("GET /flagz", handler(s.flagz))
	s.mux.Handle("GET /pods", handler(s.pods))
	s.mux.Handle("GET /pods/{$}", handler(s.pods))
	s.routeDebugging()
	return s, nil
}

// Handle adds an endpoint behind authentication and authorisation. The pattern is http.ServeMux's.
func (s *Server) Handle(pattern string, handler http.Handler) { s.mux.Handle(pattern, handler) }

// Listen opens the ports, so that one which is taken stops the agent before it touches a pod.
func (s *Server) Listen(ctx context.Context) error {
	var errs [3]error
	s.api, errs[0] = listen(ctx, s.options.Address)
	s.health, errs[1] = listen(ctx, s.options.HealthzAddress)
	s.readOnly, errs[2] = listen(ctx, s.options.ReadOnlyAddress)
	err := cmp.Or(errs[:]...)
	for _, listener := range []net.Listener{s.api, s.health, s.readOnly} {
		if err != nil && listener != nil {
			_ = listener.Close()
		}
	}
	return err
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; is a kubelet or another kernlet running?", err)
	}
	return netutil.LimitListener(listener, maxConnections), nil
}

// Serve answers until ctx ends, and then drops the open requests.
func (s *Server) Serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	serve := func(handler http.Handler, run func(*http.Server) error) {
		server := &http.Server{
			Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
			BaseContext: func(net.Listener) context.Context { return ctx },
			// Mostly failed handshakes, which any port scanner causes.
			ErrorLog: s.options.Log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
		}
		context.AfterFunc(ctx, func() { _ = server.Close() })
		group.Go(func() error { return run(server) })
	}
	if s.api != nil {
		serve(http.MaxBytesHandler(handler(s.dispatch), maxBodyBytes), func(server *http.Server) error {
			server.TLSConfig = s.options.TLS.Clone()
			server.TLSConfig.ClientAuth = tls.RequestClientCert // authFilter verifies it, so that a bad one gets a 401
			return server.ServeTLS(s.api, "", "")
		})
	}
	if s.health != nil {
		mux := http.NewServeMux()
		mux.Handle("GET /healthz", handler(s.healthz))
		mux.Handle("GET /healthz/ping", handler(s.healthz))
		serve(mux, func(server *http.Server) error { return server.Serve(s.health) })
	}
	if s.readOnly != nil {
		s.options.Log.Warn("the read-only port shows every pod's spec to anyone, without authentication or TLS",
			"address", s.options.ReadOnlyAddress)
		serve(http.MaxBytesHandler(handler(s.dispatchReadOnly), maxBodyBytes),
			func(server *http.Server) error { return server.Serve(s.readOnly) })
	}
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) dispatch(w http.ResponseWriter, r *http.Request) error {
	if err := s.auth.check(r); err != nil {
		return err
	}
	return s.route(w, r)
}

// dispatchReadOnly goes by the route that the request would take, however its path is spelt.
func (s *Server) dispatchReadOnly(w http.ResponseWriter, r *http.Request) error {
	_, pattern := s.mux.Handler(r)
	_, route, _ := strings.Cut(pattern, "/")
	if !slices.Contains([]string{"healthz", "pods", "stats", "metrics"}, firstSegment(route)) {
		return refuse(http.StatusNotFound, "the read-only port serves only /healthz, /pods, /stats and /metrics")
	}
	return s.route(w, r)
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) error {
	// Until the pods are known, most answers would wrongly say that there are none.
	early := slices.Contains([]string{"/healthz", "/healthz/ping", "/metrics", "/metrics/slis", "/configz"}, r.URL.Path)
	if err := s.started(); err != nil && !early {
		return err
	}
	// Only known routes become labels, so a client cannot add series.
	if _, pattern := s.mux.Handler(r); pattern != "" && (r.Method == http.MethodGet || r.Method == http.MethodPost) {
		_, route, _ := strings.Cut(pattern, "/")
		s.requests.WithLabelValues(r.Method, firstSegment(route)).Inc()
	}
	s.mux.ServeHTTP(w, r)
	return nil
}

func (s *Server) healthz(w http.ResponseWriter, _ *http.Request) error {
	err := s.started()
	if s.slis.checked(err); err != nil {
		return err
	}
	_, _ = io.WriteString(w, "ok") // a client that has left needs no answer
	return nil
}

func (s *Server) started() error {
	if s.options.Starting == nil {
		return nil
	}
	if err := s.options.Starting(); err != nil {
		return refuse(http.StatusServiceUnavailable, "%v", err)
	}
	return nil
}

// handler answers with the error that it returns.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		refusal, _ := errors.AsType[*statusError](err)
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Length", strconv.Itoa(len(err.Error())))
		w.WriteHeader(cmp.Or(refusal, &statusError{code: http.StatusInternalServerError}).code)
		_, _ = io.WriteString(w, err.Error()) //nolint:gosec // plain text, as the headers say
	}
}

type statusError struct {
	code    int
	message string
}

func (e *statusError) Error() string { return e.message }

func refuse(code int, format string, args ...any) error {
	return &statusError{code, fmt.Sprintf(format, args...)}
}

func writeJSON[T any](w http.ResponseWriter, body T) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(data, '\n')) // a client that has left needs no answer
	return nil
}
