package stats

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	dto "github.com/prometheus/client_model/go"
	"google.golang.org/grpc"
	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// listingRuntime says that each of its containers has used 7 ns of CPU and written 9 bytes.
type listingRuntime struct {
	runtimeapi.RuntimeServiceClient
	ids   []string
	err   error
	lists int
}

func (r *listingRuntime) ListContainerStats(
	context.Context, *runtimeapi.ListContainerStatsRequest, ...grpc.CallOption,
) (*runtimeapi.ListContainerStatsResponse, error) {
	r.lists++
	reply := &runtimeapi.ListContainerStatsResponse{}
	for _, id := range r.ids {
		reply.Stats = append(reply.Stats, &runtimeapi.ContainerStats{
			Attributes:    &runtimeapi.ContainerAttributes{Id: id},
			Cpu:           &runtimeapi.CpuUsage{Timestamp: 1, UsageCoreNanoSeconds: &runtimeapi.UInt64Value{Value: 7}},
			WritableLayer: &runtimeapi.FilesystemUsage{UsedBytes: &runtimeapi.UInt64Value{Value: 9}},
		})
	}
	return reply, r.err
}

func (r *listingRuntime) meter() *Meter {
	return New(Options{Runtime: r, PodCgroup: func(*v1.Pod) string { return "/absent" }})
}

func podRunning(ids ...string) []*v1.Pod {
	pod := &v1.Pod{}
	for _, id := range ids {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses,
			v1.ContainerStatus{ContainerID: "cri://" + id, State: v1.ContainerState{Running: &v1.ContainerStateRunning{}}})
	}
	return []*v1.Pod{pod}
}

func TestAContainersUsageComesFromItsCgroupIfItRunsThere(t *testing.T) {
	type result struct {
		cpu   time.Duration
		layer uint64
		lists int
	}
	for name, c := range map[string]struct {
		inCgroup time.Duration
		parts    Parts
		failure  error
		want     result
	}{
		"only CPU and memory": {inCgroup: 5, want: result{cpu: 5}},
		"with the layer":      {inCgroup: 5, parts: RuntimeFigures, want: result{5, 9, 1}},
		"a failed list":       {inCgroup: 5, parts: RuntimeFigures, failure: errors.New("down"), want: result{5, 0, 1}},
		"an empty cgroup":     {want: result{7, 9, 1}},
	} {
		runtime, s := &listingRuntime{ids: []string{"a"}, err: c.failure}, &sample{}
		s.containerCgroups.values.Store("a", "/absent/a")
		s.cgroups.values.Store("/absent/a", Usage{Time: time.Now(), CPU: c.inCgroup})
		pods, err := runtime.meter().measure(t.Context(), s, podRunning("a"), c.parts)
		container := pods[0].Containers[0]
		if got := (result{container.Usage.CPU, container.Layer.Bytes, runtime.lists}); got != c.want ||
			!errors.Is(err, c.failure) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestScrapesShareAListingWhileItIsNewAndWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := &listingRuntime{}
		m := runtime.meter()
		for i, step := range []struct {
			after             time.Duration
			ids               []string
			failure           error
			lists, containers int
		}{
			{0, []string{"a"}, errors.New("down"), 1, 0},
			{0, []string{"a"}, nil, 2, 1},
			{sampleLifetime / 2, []string{"a"}, nil, 2, 1},
			{0, []string{"a", "b"}, nil, 3, 2},
			{0, []string{"b"}, nil, 3, 1},
			{sampleLifetime / 2, []string{"b"}, nil, 4, 1},
		} {
			time.Sleep(step.after)
			runtime.ids, runtime.err = step.ids, step.failure
			pods, _ := m.measure(t.Context(), m.scrapeSample(), podRunning(step.ids...), RuntimeFigures)
			if runtime.lists != step.lists || len(pods[0].Containers) != step.containers {
				t.Errorf("step %d: %d lists gave %v", i, runtime.lists, pods[0].Containers)
			}
		}
		if _, _ = m.Measure(t.Context(), podRunning("b"), RuntimeFigures); runtime.lists != 5 {
			t.Error("eviction was given an old listing")
		}
	})
}

func TestAReadingIsKeptUnlessItFailed(t *testing.T) {
	var kept readings[int]
	for i, step := range []struct {
		failure error
		want    int
	}{{errors.New("not there yet"), 0}, {nil, 1}, {nil, 1}} {
		if got, err := kept.once("key", func() (int, error) { return i, step.failure }); got != step.want ||
			!errors.Is(err, step.failure) {
			t.Errorf("reading %d: got %d, %v", i, got, err)
		}
	}
}

func TestALayerThatIsNotKnownIsNotGivenAsEmpty(t *testing.T) {
	for _, listed := range []bool{false, true} {
		pod := &Pod{Pod: &v1.Pod{}, Containers: []Container{{Usage: Usage{Time: time.Now()}, Listed: listed}}}
		series := &page{families: map[string]*dto.MetricFamily{}}
		(&Meter{}).podSeries(series, pod, Filesystem{})
		inSeries := series.families["container_fs_usage_bytes"] != nil
		inSummary := (&summarizer{after: map[string]rate{}}).pod(pod).Containers[0].Rootfs != nil
		if inSeries != listed || inSummary != listed {
			t.Errorf("listed %v: in the series %v, in the summary %v", listed, inSeries, inSummary)
		}
	}
}
