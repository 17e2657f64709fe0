package stats

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/kernlet/kernlet/core/internal/sys/boot"
)

const (
	// scrapeTimeout is under the 10 s that Prometheus and metrics-server wait by default.
	scrapeTimeout = 8 * time.Second
	// shortestRate is the least time over which a rate of CPU use means something.
	shortestRate = time.Second
)

// ServeSummary answers /stats/summary.
func (m *Meter) ServeSummary(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), scrapeTimeout)
	defer cancel()
	cpuAndMemory, _ := strconv.ParseBool(r.URL.Query().Get("only_cpu_and_memory"))
	summary, err := m.summary(ctx, cpuAndMemory)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(summary)
}

// rate is a CPU reading, with the rate that led up to it.
type rate struct {
	at        time.Time
	used      time.Duration
	nanoCores uint64
}

// next takes a new reading. Too soon after the last, it keeps that one.
func (r rate) next(usage Usage) rate {
	elapsed := usage.Time.Sub(r.at)
	if elapsed < shortestRate {
		return r
	}
	return rate{usage.Time, usage.CPU, uint64(max(usage.CPU-r.used, 0).Seconds() / elapsed.Seconds() * 1e9)}
}

// summarizer builds one summary.
type summarizer struct {
	now                 metav1.Time
	cpuAndMemory        bool
	nodeFS, containerFS Filesystem
	before, after       map[string]rate
}

func (m *Meter) summary(ctx context.Context, cpuAndMemory bool) (*statsapi.Summary, error) {
	sample := m.scrapeSample()
	node, err := m.withNodeLimits(sample.node())
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	s := &summarizer{now: metav1.Now(), cpuAndMemory: cpuAndMemory, before: m.rates, after: map[string]rate{}}
	m.mu.Unlock()

	booted := boot.Time()
	summary := &statsapi.Summary{Pods: []statsapi.PodStats{}, Node: statsapi.NodeStats{
		NodeName: m.options.Node().Name, StartTime: metav1.NewTime(booted),
		CPU: s.cpu("/", node, booted), Memory: memoryStats(node), IO: s.io(node),
	}}
	for _, system := range []struct{ name, cgroup string }{
		{statsapi.SystemContainerPods, m.options.AllPodsCgroup},
		{statsapi.SystemContainerKubelet, m.options.AgentCgroup},
		{statsapi.SystemContainerRuntime, m.options.RuntimeCgroup},
	} {
		if usage, err := sample.cgroup(system.cgroup); err == nil {
			summary.Node.SystemContainers = append(summary.Node.SystemContainers, statsapi.ContainerStats{
				Name: system.name, StartTime: summary.Node.StartTime,
				CPU: s.cpu(system.name, usage, booted), Memory: memoryStats(usage), IO: s.io(usage),
			})
		}
	}
	parts := RuntimeFigures
	if !cpuAndMemory {
		parts |= Network | Storage | AllVolumes
		m.addNodeDetails(ctx, s, &summary.Node, node)
	}
	pods, err := m.measure(ctx, sample, m.Active(), parts)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		if !pod.Usage.Time.IsZero() {
			summary.Pods = append(summary.Pods, s.pod(pod))
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rates = s.after
	return summary, nil
}

func (m *Meter) addNodeDetails(ctx context.Context, s *summarizer, node *statsapi.NodeStats, usage Usage) {
	node.Network, node.Swap = s.network(nodeInterfaces()), swapStats(usage)
	var err error
	if s.nodeFS, err = m.NodeFS(); err == nil {
		node.Fs = s.files(s.nodeFS, Space{s.nodeFS.Used, minus(s.nodeFS.Inodes, s.nodeFS.FreeInodes)})
	}
	if stores, err := m.askStores(ctx); err == nil {
		files := func(on Filesystem, store *runtimeapi.FilesystemUsage) *statsapi.FsStats {
			if on.ID == "" {
				return nil
			}
			return s.files(on, Space{store.GetUsedBytes().GetValue(), store.GetInodesUsed().GetValue()})
		}
		var imageFS Filesystem
		imageFS, s.containerFS, _ = stores.measure()
		node.Runtime = &statsapi.RuntimeStats{
			ImageFs: files(imageFS, stores.images), ContainerFs: files(s.containerFS, stores.containers),
		}
	}
	if used, capacity, err := readPIDs(); err == nil && capacity > 0 {
		node.Rlimit = &statsapi.RlimitStats{
			Time: s.now, MaxPID: new(int64(capacity)), NumOfRunningProcesses: new(int64(used)),
		}
	}
}

func (s *summarizer) pod(p *Pod) statsapi.PodStats {
	started := p.CreationTimestamp
	if p.Status.StartTime != nil {
		started = *p.Status.StartTime
	}
	stats := statsapi.PodStats{
		PodRef: statsapi.PodReference{Name: p.Name, Namespace: p.Namespace, UID: string(p.UID)}, StartTime: started,
		CPU: s.cpu(string(p.UID), p.Usage, started.Time), Memory: memoryStats(p.Usage), IO: s.io(p.Usage),
		Containers: []statsapi.ContainerStats{},
	}
	for _, c := range p.Containers {
		container := statsapi.ContainerStats{Name: c.Name, StartTime: metav1.NewTime(c.Started)}
		if c.measured() {
			container.CPU, container.Memory = s.cpu(c.ID, c.Usage, c.Started), memoryStats(c.Usage)
			container.CPU.UsageNanoCores = cmp.Or(c.NanoCores, container.CPU.UsageNanoCores)
		}
		if !s.cpuAndMemory {
			container.Logs, container.Swap, container.IO = s.files(s.nodeFS, c.Logs), swapStats(c.Usage), s.io(c.Usage)
			if c.Listed {
				container.Rootfs = s.files(s.containerFS, c.Layer)
			}
		}
		stats.Containers = append(stats.Containers, container)
	}
	if s.cpuAndMemory {
		return stats
	}
	stats.Network, stats.Swap = s.network(p.Interfaces), swapStats(p.Usage)
	stats.EphemeralStorage = s.files(s.nodeFS, p.LocalFiles().Plus(p.Layers()))
	stats.ProcessStats = &statsapi.ProcessStats{ProcessCount: &p.Usage.Tasks}
	for _, v := range p.Volumes {
		filesystem := Filesystem{
			Capacity: v.GetCapacityBytes(), Available: v.GetAvailableBytes(),
			Inodes: v.GetInodes(), FreeInodes: v.GetFreeInodes(),
		}
		used := Space{v.GetUsedBytes(), v.GetUsedInodes()}
		volume := statsapi.VolumeStats{Name: v.Name, FsStats: *s.files(filesystem, used)}
		if v.Claim != "" {
			volume.PVCRef = &statsapi.PVCReference{Name: v.Claim, Namespace: p.Namespace}
		}
		stats.VolumeStats = append(stats.VolumeStats, volume)
	}
	return stats
}

// cpu gives the rate since the last summary or, in the first, since the start.
func (s *summarizer) cpu(key string, usage Usage, started time.Time) *statsapi.CPUStats {
	last, known := s.before[key]
	if !known {
		last = rate{at: started}
	}
	s.after[key] = last.next(usage)
	return &statsapi.CPUStats{
		Time: metav1.NewTime(usage.Time), UsageCoreNanoSeconds: new(uint64(usage.CPU)),
		UsageNanoCores: new(s.after[key].nanoCores), PSI: usage.Pressure.CPU,
	}
}

func (s *summarizer) io(usage Usage) *statsapi.IOStats {
	if s.cpuAndMemory || usage.Pressure.IO == nil {
		return nil
	}
	return &statsapi.IOStats{Time: s.now, PSI: usage.Pressure.IO}
}

func memoryStats(usage Usage) *statsapi.MemoryStats {
	stats := &statsapi.MemoryStats{
		Time: metav1.NewTime(usage.Time), UsageBytes: &usage.Memory, WorkingSetBytes: &usage.WorkingSet,
		RSSBytes: &usage.RSS, PageFaults: &usage.PageFaults, MajorPageFaults: &usage.MajorFaults,
		PSI: usage.Pressure.Memory,
	}
	if usage.MemoryLimit > 0 {
		stats.AvailableBytes = new(minus(usage.MemoryLimit, usage.WorkingSet))
	}
	return stats
}

func swapStats(usage Usage) *statsapi.SwapStats {
	stats := &statsapi.SwapStats{Time: metav1.NewTime(usage.Time), SwapUsageBytes: &usage.Swap}
	if usage.SwapLimit != nil {
		stats.SwapAvailableBytes = new(minus(*usage.SwapLimit, usage.Swap))
	}
	return stats
}

func (s *summarizer) files(on Filesystem, used Space) *statsapi.FsStats {
	return &statsapi.FsStats{
		Time: s.now, CapacityBytes: &on.Capacity, AvailableBytes: &on.Available, UsedBytes: &used.Bytes,
		Inodes: &on.Inodes, InodesFree: &on.FreeInodes, InodesUsed: &used.Inodes,
	}
}

func (s *summarizer) network(interfaces []Interface) *statsapi.NetworkStats {
	if len(interfaces) == 0 {
		return nil
	}
	stats := &statsapi.NetworkStats{Time: s.now}
	for _, i := range interfaces {
		entry := statsapi.InterfaceStats{
			Name: i.Name, RxBytes: &i.Received.Bytes, RxErrors: &i.Received.Errors,
			TxBytes: &i.Transmitted.Bytes, TxErrors: &i.Transmitted.Errors,
		}
		if stats.Interfaces = append(stats.Interfaces, entry); i.Name == "eth0" {
			stats.InterfaceStats = entry
		}
	}
	return stats
}
