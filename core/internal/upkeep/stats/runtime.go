package stats

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/runtime/cri"
)

// listing has the runtime's figures for containers, by ID.
type listing map[string]Container

// addRuntimeFigures gives each container its writable layer and its rate of CPU use, and its usage if its cgroup gave
// none. It asks the runtime unless the sample has figures for all of them.
func (m *Meter) addRuntimeFigures(ctx context.Context, s *sample, pods []*Pod) (err error) {
	listed := s.listing.Load()
	if listed == nil || slices.ContainsFunc(pods, listed.lacksSomeOf) {
		listed = &listing{}
		if err = m.listEach(ctx, pods, *listed); err == nil {
			s.listing.Store(listed)
		}
	}
	for _, pod := range pods {
		pod.Containers = listed.complete(pod.Containers)
	}
	return err
}

func (l listing) lacksSomeOf(pod *Pod) bool {
	return slices.ContainsFunc(pod.Containers, func(c Container) bool { return !l[c.ID].Listed })
}

// complete leaves out a container of which nothing is known.
func (l listing) complete(containers []Container) (known []Container) {
	for _, c := range containers {
		figures := l[c.ID]
		c.Listed, c.Layer, c.NanoCores = figures.Listed, figures.Layer, figures.NanoCores
		if !c.measured() {
			c.Usage = figures.Usage
		}
		if c.Listed || c.measured() {
			known = append(known, c)
		}
	}
	return known
}

func (m *Meter) listEach(ctx context.Context, pods []*Pod, into listing) error {
	var only *v1.Pod
	if len(pods) == 1 {
		only = pods[0].Pod
	}
	err := m.list(ctx, only, into)
	if err != nil && only == nil {
		// One broken container can fail the whole list.
		for _, pod := range pods {
			if ctx.Err() == nil && m.list(ctx, pod.Pod, into) == nil {
				err = nil
			}
		}
	}
	return err
}

// list asks about all containers if only is nil.
func (m *Meter) list(ctx context.Context, only *v1.Pod, into listing) error {
	request := &runtimeapi.ListContainerStatsRequest{}
	if only != nil {
		labels := map[string]string{cri.LabelPodUID: string(only.UID)}
		request.Filter = &runtimeapi.ContainerStatsFilter{LabelSelector: labels}
	}
	reply, err := m.options.Runtime.ListContainerStats(ctx, request)
	if err != nil {
		return fmt.Errorf("reading the runtime's container stats: %w", err)
	}
	for _, container := range reply.GetStats() {
		into[container.GetAttributes().GetId()] = fromRuntime(container)
	}
	return nil
}

func fromRuntime(stats *runtimeapi.ContainerStats) Container {
	cpu, memory, layer := stats.GetCpu(), stats.GetMemory(), stats.GetWritableLayer()
	c := Container{
		Listed: true,
		Layer:  Space{layer.GetUsedBytes().GetValue(), layer.GetInodesUsed().GetValue()},
		Usage: Usage{
			CPU: time.Duration(cpu.GetUsageCoreNanoSeconds().GetValue()), WorkingSet: memory.GetWorkingSetBytes().GetValue(),
			Memory: memory.GetUsageBytes().GetValue(), RSS: memory.GetRssBytes().GetValue(),
			Swap:       stats.GetSwap().GetSwapUsageBytes().GetValue(),
			PageFaults: memory.GetPageFaults().GetValue(), MajorFaults: memory.GetMajorPageFaults().GetValue(),
		},
	}
	if cpu.GetTimestamp() != 0 {
		c.Usage.Time = time.Unix(0, cpu.GetTimestamp())
	}
	if available := memory.GetAvailableBytes().GetValue(); available > 0 {
		c.Usage.MemoryLimit = available + c.Usage.WorkingSet
	}
	if available := stats.GetSwap().GetSwapAvailableBytes(); available != nil {
		c.Usage.SwapLimit = new(available.GetValue() + c.Usage.Swap)
	}
	if cores := cpu.GetUsageNanoCores(); cores != nil {
		c.NanoCores = new(cores.GetValue())
	}
	return c
}
