package stats

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/plugin/volumes"
	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/podspec"
)

// Parts says what to measure besides CPU and memory.
type Parts int

// The parts.
const (
	// Network reads interface counters.
	Network Parts = 1 << iota
	// Storage measures logs and the volumes that count as ephemeral storage.
	Storage
	// AllVolumes widens Storage to every volume.
	AllVolumes
	// ContainerCgroups adds what the runtime does not report: throttling, cache, tasks and disk traffic.
	ContainerCgroups
	// ContainerPressure adds only the pressure stall information, where the kernel has it.
	ContainerPressure
	// PodsOnly leaves out the containers where pods have cgroups, since a runtime may be slow to report them.
	PodsOnly
)

// parallelPods keeps a volume that is slow to measure from using up the other pods' time.
const parallelPods = 8

// Pod is the measure of a pod.
type Pod struct {
	*v1.Pod
	Cgroup string
	// Usage has no time if the pod could not be measured.
	Usage Usage
	// Containers holds the running ones.
	Containers []Container
	Interfaces []Interface
	Volumes    []volumes.Usage
	// Logs includes those of containers that have ended.
	Logs Space
}

// Container is the measure of a running container.
type Container struct {
	Name, ID, Image, Cgroup string
	Started                 time.Time
	Usage                   Usage
	// NanoCores is the runtime's figure for the rate of CPU use, if it has one.
	NanoCores   *uint64
	Layer, Logs Space
}

// Layers is what the pod's containers have written outside of volumes.
func (p *Pod) Layers() (sum Space) {
	for _, c := range p.Containers {
		sum = sum.Plus(c.Layer)
	}
	return sum
}

// LocalFiles is the pod's ephemeral storage on the node's filesystem: its logs and local volumes.
func (p *Pod) LocalFiles() Space {
	sum := p.Logs
	for _, volume := range p.Volumes {
		if volume.Ephemeral {
			sum = sum.Plus(Space{volume.GetUsedBytes(), volume.GetUsedInodes()})
		}
	}
	return sum
}

// Active returns the pods that have not ended.
func (m *Meter) Active() []*v1.Pod { return m.options.Pods() }

// Measure returns one entry for each pod. If the runtime fails, the entries beside the error lack containers.
func (m *Meter) Measure(ctx context.Context, pods []*v1.Pod, parts Parts) ([]*Pod, error) {
	byID := map[string]*runtimeapi.ContainerStats{}
	var err error
	lacksCgroup := func(pod *v1.Pod) bool { return m.options.PodCgroup(pod) == "" }
	if parts&PodsOnly != 0 && !slices.ContainsFunc(pods, lacksCgroup) {
		// The caller still learns whether the runtime answers.
		_, err = m.options.Runtime.Version(ctx, &runtimeapi.VersionRequest{})
	} else if err = m.listStats(ctx, pods, byID); err != nil && len(pods) > 1 {
		// One broken container can fail the whole list.
		for i := range pods {
			if ctx.Err() == nil && m.listStats(ctx, pods[i:i+1], byID) == nil {
				err = nil
			}
		}
	}
	measured := make([]*Pod, len(pods))
	var all errgroup.Group
	all.SetLimit(parallelPods)
	for i, pod := range pods {
		all.Go(func() error {
			measured[i] = m.measurePod(ctx, pod, byID, parts)
			return nil
		})
	}
	_ = all.Wait()
	return measured, err
}

func (m *Meter) listStats(ctx context.Context, pods []*v1.Pod, into map[string]*runtimeapi.ContainerStats) error {
	request := &runtimeapi.ListContainerStatsRequest{}
	if len(pods) == 1 {
		labels := map[string]string{cri.LabelPodUID: string(pods[0].UID)}
		request.Filter = &runtimeapi.ContainerStatsFilter{LabelSelector: labels}
	}
	reply, err := m.options.Runtime.ListContainerStats(ctx, request)
	if err != nil {
		return fmt.Errorf("reading the runtime's container stats: %w", err)
	}
	for _, container := range reply.GetStats() {
		into[container.GetAttributes().GetId()] = container
	}
	return nil
}

// measurePod leaves out what it cannot read: a pod may be starting or ending at this moment.
func (m *Meter) measurePod(
	ctx context.Context, pod *v1.Pod, byID map[string]*runtimeapi.ContainerStats, parts Parts,
) *Pod {
	p := &Pod{Pod: pod, Cgroup: m.options.PodCgroup(pod)}
	var err error
	p.Usage, err = readCgroup(p.Cgroup, true)
	for _, status := range podspec.Statuses(&pod.Status) {
		_, id, _ := strings.Cut(status.ContainerID, "://")
		var logs Space
		if parts&Storage != 0 {
			logs = measureFolder(filepath.Join(m.options.LogDir(pod), status.Name))
			p.Logs = p.Logs.Plus(logs)
		}
		if status.State.Running == nil || byID[id] == nil {
			continue
		}
		c := fromRuntime(byID[id])
		c.Name, c.ID, c.Image, c.Started, c.Logs = status.Name, id, status.Image, status.State.Running.StartedAt.Time, logs
		if parts&ContainerCgroups != 0 {
			c.Cgroup = childCgroup(p.Cgroup, id)
			if usage, err := readCgroup(c.Cgroup, true); err == nil {
				c.Usage = usage
			}
		} else if parts&ContainerPressure != 0 && p.Usage.Pressure != (Pressure{}) {
			// Not every runtime reports it.
			usage, _ := readCgroup(childCgroup(p.Cgroup, id), true)
			c.Usage.Pressure = usage.Pressure
		}
		p.Containers = append(p.Containers, c)
	}
	if err != nil {
		p.Usage = sum(p.Containers)
	}
	if parts&Network != 0 {
		p.Interfaces = podInterfaces(p.Cgroup)
	}
	if names := volumesToMeasure(pod, parts); len(names) > 0 {
		if p.Volumes, err = m.options.VolumeUsage(ctx, pod.UID, names...); err != nil {
			m.options.Log.Debug("could not measure a pod's volumes", "pod", podspec.FullName(pod), "cause", err)
		}
	}
	return p
}

func volumesToMeasure(pod *v1.Pod, parts Parts) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if parts&AllVolumes != 0 || (parts&Storage != 0 && podspec.IsEphemeralStorage(&volume)) {
			names = append(names, volume.Name)
		}
	}
	return names
}

func fromRuntime(stats *runtimeapi.ContainerStats) Container {
	cpu, memory, layer := stats.GetCpu(), stats.GetMemory(), stats.GetWritableLayer()
	c := Container{
		Layer: Space{layer.GetUsedBytes().GetValue(), layer.GetInodesUsed().GetValue()},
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

// sum stands in for a pod's cgroup where it has none.
func sum(containers []Container) (total Usage) {
	for _, c := range containers {
		if c.Usage.Time.After(total.Time) {
			total.Time = c.Usage.Time
		}
		total.CPU += c.Usage.CPU
		total.WorkingSet += c.Usage.WorkingSet
		total.Memory += c.Usage.Memory
		total.RSS += c.Usage.RSS
		total.Swap += c.Usage.Swap
		total.PageFaults += c.Usage.PageFaults
		total.MajorFaults += c.Usage.MajorFaults
	}
	return total
}

func measureFolder(dir string) (space Space) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				space = space.Plus(Space{uint64(info.Size()), 1})
			}
		}
		return nil
	})
	return space
}
