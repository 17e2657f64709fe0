package stats

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/plugin/volumes"
	"github.com/kernlet/kernlet/core/podspec"
)

// Parts says what to measure besides CPU and memory.
type Parts int

// The parts.
const (
	// Network reads interface counters.
	Network Parts = 1 << iota
	// Storage measures writable layers, logs and the volumes that count as ephemeral storage.
	Storage
	// AllVolumes widens Storage to every volume.
	AllVolumes
	// RuntimeFigures adds what no cgroup shows: a container's writable layer, and its recent rate of CPU use.
	RuntimeFigures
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
	// Listed is set if the runtime has given figures. Without them, Layer is not known.
	Listed bool
}

func (c *Container) measured() bool { return !c.Usage.Time.IsZero() }

func (p *Pod) hasUnmeasuredContainer() bool {
	return slices.ContainsFunc(p.Containers, func(c Container) bool { return !c.measured() })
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

// Measure returns one entry for each pod, from new readings. If the runtime fails, the entries beside the error lack
// what only it knows.
func (m *Meter) Measure(ctx context.Context, pods []*v1.Pod, parts Parts) ([]*Pod, error) {
	return m.measure(ctx, &sample{}, pods, parts)
}

func (m *Meter) measure(ctx context.Context, s *sample, pods []*v1.Pod, parts Parts) ([]*Pod, error) {
	measured := make([]*Pod, len(pods))
	for i, pod := range pods {
		measured[i] = m.readCgroups(s, pod, parts)
	}
	var err error
	switch {
	case parts&(RuntimeFigures|Storage) != 0 || slices.ContainsFunc(measured, (*Pod).hasUnmeasuredContainer):
		err = m.addRuntimeFigures(ctx, s, measured)
	case parts&PodsOnly != 0:
		// The caller still learns whether the runtime answers.
		_, err = m.options.Runtime.Version(ctx, &runtimeapi.VersionRequest{})
	}
	var all errgroup.Group
	all.SetLimit(parallelPods)
	for _, pod := range measured {
		if pod.Usage.Time.IsZero() {
			pod.Usage = sum(pod.Containers)
		}
		if parts&Storage != 0 {
			all.Go(func() error {
				m.addStorage(ctx, pod, parts)
				return nil
			})
		}
	}
	_ = all.Wait()
	return measured, err
}

// readCgroups leaves out what it cannot read: a pod may be starting or ending at this moment.
func (m *Meter) readCgroups(s *sample, pod *v1.Pod, parts Parts) *Pod {
	p := &Pod{Pod: pod, Cgroup: m.options.PodCgroup(pod)}
	p.Usage, _ = s.cgroup(p.Cgroup)
	if parts&Network != 0 {
		p.Interfaces = s.podInterfaces(p.Cgroup)
	}
	if parts&PodsOnly != 0 && p.Cgroup != "" {
		return p
	}
	for _, status := range podspec.Statuses(&pod.Status) {
		if running := status.State.Running; running != nil {
			_, id, _ := strings.Cut(status.ContainerID, "://")
			c := Container{Name: status.Name, ID: id, Image: status.Image, Started: running.StartedAt.Time}
			c.Cgroup = s.containerCgroup(p.Cgroup, id)
			// A runtime with a kernel of its own may make a cgroup in which nothing ever runs.
			if usage, err := s.cgroup(c.Cgroup); err == nil && usage.CPU > 0 {
				c.Usage = usage
			}
			p.Containers = append(p.Containers, c)
		}
	}
	return p
}

func (m *Meter) addStorage(ctx context.Context, p *Pod, parts Parts) {
	logs := map[string]Space{}
	for _, status := range podspec.Statuses(&p.Status) {
		logs[status.Name] = measureFolder(filepath.Join(m.options.LogDir(p.Pod), status.Name))
		p.Logs = p.Logs.Plus(logs[status.Name])
	}
	for i, c := range p.Containers {
		p.Containers[i].Logs = logs[c.Name]
	}
	if names := volumesToMeasure(p.Pod, parts); len(names) > 0 {
		var err error
		if p.Volumes, err = m.options.VolumeUsage(ctx, p.UID, names...); err != nil {
			m.options.Log.Debug("could not measure a pod's volumes", "pod", podspec.FullName(p.Pod), "cause", err)
		}
	}
}

func volumesToMeasure(pod *v1.Pod, parts Parts) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if parts&AllVolumes != 0 || podspec.IsEphemeralStorage(&volume) {
			names = append(names, volume.Name)
		}
	}
	return names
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
