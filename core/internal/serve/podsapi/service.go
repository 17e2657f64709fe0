package podsapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/kubelet/pkg/apis/pods/v1alpha1"
)

type service struct {
	api.UnimplementedPodsServer
	options Options
	limiter *rate.Limiter

	calls, lists, gets, watches *prometheus.CounterVec
}

func (s *service) ListPods(context.Context, *api.ListPodsRequest) (_ *api.ListPodsResponse, err error) {
	defer func() { s.count(s.lists, err) }()
	if err := s.admit(); err != nil {
		return nil, err
	}
	response := &api.ListPodsResponse{}
	for _, pod := range s.sorted() {
		response.Pods = append(response.Pods, encode(pod))
	}
	return response, nil
}

func (s *service) GetPod(_ context.Context, request *api.GetPodRequest) (_ *api.GetPodResponse, err error) {
	defer func() { s.count(s.gets, err) }()
	if err := s.admit(); err != nil {
		return nil, err
	}
	pod, found := s.options.Pods.Get(types.UID(request.GetPodUID()))
	if !found {
		return nil, status.Errorf(codes.NotFound, "no pod on this node has the UID %q", request.GetPodUID())
	}
	return &api.GetPodResponse{Pod: encode(pod)}, nil
}

// admit refuses excess calls before they take any lock that a pod's start needs.
func (s *service) admit() error {
	if !s.limiter.Allow() {
		return status.Error(codes.ResourceExhausted, "rejected by rate limit")
	}
	return s.ready()
}

func (s *service) ready() error {
	if !s.options.Ready() {
		return status.Error(codes.FailedPrecondition, "the agent has not yet heard from every source of pods")
	}
	return nil
}

func (s *service) count(method *prometheus.CounterVec, err error) {
	code := status.Code(err).String()
	s.calls.WithLabelValues(code).Inc()
	method.WithLabelValues(code).Inc()
}

func (s *service) sorted() []*v1.Pod {
	pods := s.options.Pods.List()
	slices.SortFunc(pods, func(a, b *v1.Pod) int { return cmp.Compare(a.UID, b.UID) })
	return pods
}

func encode(pod *v1.Pod) []byte {
	wire, _ := pod.Marshal() // no field of a pod can fail to marshal
	return wire
}
