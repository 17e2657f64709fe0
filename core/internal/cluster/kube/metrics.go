package kube

import (
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kernlet/kernlet/core/internal/sys/histogram"
)

// requestMetrics measure requests, under client-go's names.
type requestMetrics struct {
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

func newRequestMetrics(registry prometheus.Registerer) requestMetrics {
	return requestMetrics{
		requests: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "rest_client_requests_total", Help: "Requests to the API server.",
		}, []string{"code", "method", "host"}),
		durations: promauto.With(registry).NewHistogramVec(histogram.WithNative(prometheus.HistogramOpts{
			Name: "rest_client_request_duration_seconds", Help: "How long requests to the API server took, watches aside.",
			Buckets: []float64{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60},
		}), []string{"verb", "host"}),
	}
}

func (m requestMetrics) wrap(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
		began := time.Now()
		ended := func() {
			if !request.URL.Query().Has("watch") {
				m.durations.WithLabelValues(request.Method, request.URL.Host).Observe(time.Since(began).Seconds())
			}
		}
		response, err := next.RoundTrip(request)
		if err != nil {
			m.requests.WithLabelValues("<error>", request.Method, request.URL.Host).Inc()
			ended()
			return nil, err
		}
		m.requests.WithLabelValues(strconv.Itoa(response.StatusCode), request.Method, request.URL.Host).Inc()
		response.Body = timedBody{response.Body, sync.OnceFunc(ended)}
		return response, nil
	})
}

// timedBody makes the reading of a long list part of its request's time.
type timedBody struct {
	io.ReadCloser
	ended func()
}

func (b timedBody) Close() error {
	b.ended()
	return b.ReadCloser.Close()
}
