package stats

import (
	"cmp"
	"context"
	"net/http"
	"time"

	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/kernlet/kernlet/core/internal/sys/cgroup"
	"github.com/kernlet/kernlet/core/podspec"
)

// ServeCadvisor answers /metrics/cadvisor with the series that the common dashboards and alerts use.
func (m *Meter) ServeCadvisor(w http.ResponseWriter, r *http.Request) {
	serve(w, r, func(ctx context.Context, p *page) {
		capacity := m.options.Node().Status.Capacity
		p.gauge("machine_cpu_cores", "Logical CPUs of the machine.", float64(capacity.Cpu().Value()))
		p.gauge("machine_memory_bytes", "Memory of the machine.", float64(capacity.Memory().Value()))
		sample := m.scrapeSample()
		nodeErr := m.nodeSeries(ctx, sample, p)
		pods, err := m.measure(ctx, sample, m.Active(), Network|RuntimeFigures)
		_, containerFS, _ := m.RuntimeFS(ctx)
		for _, pod := range newestOfEach(pods, func(pod *Pod) string { return podspec.FullName(pod.Pod) + pod.Cgroup }) {
			m.podSeries(p, pod, containerFS)
		}
		p.failure("container_scrape_error", cmp.Or(nodeErr, err))
	})
}

func identify(p *page, id, namespace, pod string, c Container) *page {
	return p.with("id", id, "namespace", namespace, "pod", pod, "container", c.Name, "name", c.ID, "image", c.Image)
}

func (m *Meter) nodeSeries(ctx context.Context, sample *sample, p *page) error {
	root := identify(p, "/", "", "", Container{})
	node, err := m.withNodeLimits(sample.node())
	node.MemoryLimit = uint64(m.options.Node().Status.Capacity.Memory().Value()) // with the huge pages
	usageSeries(root, node)
	networkSeries(root, nodeInterfaces())
	nodeFS, _ := m.NodeFS()
	images, layers, _ := m.RuntimeFS(ctx)
	for id, filesystem := range map[string]Filesystem{nodeFS.ID: nodeFS, images.ID: images, layers.ID: layers} {
		if id != "" {
			filesystemSeries(root, filesystem, filesystem.Used)
		}
	}
	if all, err := sample.cgroup(m.options.AllPodsCgroup); err == nil {
		usageSeries(identify(p, m.options.AllPodsCgroup, "", "", Container{}), all)
	}
	return err
}

func (m *Meter) podSeries(p *page, pod *Pod, containerFS Filesystem) {
	usageSeries(identify(p, pod.Cgroup, pod.Namespace, pod.Name, Container{}), pod.Usage)
	// Queries tell a sandbox's series from those of its pod's cgroup by their having a name and an image.
	sandbox := Container{ID: string(pod.UID), Image: "sandbox"}
	networkSeries(identify(p, pod.Cgroup, pod.Namespace, pod.Name, sandbox), pod.Interfaces)
	for _, c := range pod.Containers {
		of := identify(p, c.Cgroup, pod.Namespace, pod.Name, c)
		usageSeries(of, c.Usage)
		if c.Listed {
			filesystemSeries(of, containerFS, c.Layer.Bytes)
		}
		startTimeSeries(of, c)
		spec, found := podspec.Find(pod.Pod, c.Name)
		if !found {
			continue
		}
		shares, period := cgroup.Shares(spec.Resources.Requests.Cpu().MilliValue()), m.options.CFSPeriod
		of.gauge("container_spec_cpu_shares", "CPU weight, at 1024 to a core.", float64(shares))
		of.gauge("container_spec_cpu_period", "Period of the CPU limit, in microseconds.", float64(period.Microseconds()))
		if quota := cgroup.Quota(spec.Resources.Limits.Cpu().MilliValue(), period); quota > 0 {
			of.gauge("container_spec_cpu_quota", "CPU time allowed in each period, in microseconds.", float64(quota))
		}
	}
}

func startTimeSeries(p *page, c Container) {
	p.gauge("container_start_time_seconds", "When the container started, in Unix time.", float64(c.Started.Unix()))
}

func usageSeries(p *page, u Usage) {
	if u.Time.IsZero() {
		return
	}
	p.gauge("container_spec_memory_limit_bytes", "Memory limit, or 0 for none.", float64(u.MemoryLimit))
	p = p.timed(u.Time)
	p.gauge("container_last_seen", "When this was measured, in Unix time.", float64(time.Now().Unix()))
	p.with("cpu", "total").counter("container_cpu_usage_seconds_total", "CPU time used.", u.CPU.Seconds())
	p.counter("container_cpu_user_seconds_total", "CPU time used in user mode.", u.UserCPU.Seconds())
	p.counter("container_cpu_system_seconds_total", "CPU time used in the kernel.", u.SystemCPU.Seconds())
	if u.Periods > 0 {
		p.counter("container_cpu_cfs_periods_total", "Periods of the CPU limit that have passed.", float64(u.Periods))
		p.counter("container_cpu_cfs_throttled_periods_total", "Periods in which the CPU limit was reached.",
			float64(u.ThrottledPeriods))
		p.counter("container_cpu_cfs_throttled_seconds_total", "Time spent held back by the CPU limit.",
			u.Throttled.Seconds())
	}
	p.gauge("container_memory_usage_bytes", "Memory used, with all of the page cache.", float64(u.Memory))
	p.gauge("container_memory_working_set_bytes", "Memory that cannot be reclaimed.", float64(u.WorkingSet))
	p.gauge("container_memory_rss", "Anonymous memory, in bytes.", float64(u.RSS))
	p.gauge("container_memory_cache", "Page cache, in bytes.", float64(u.Cache))
	p.gauge("container_memory_swap", "Swap used, in bytes.", float64(u.Swap))
	for failure, count := range map[string]uint64{"pgfault": u.PageFaults, "pgmajfault": u.MajorFaults} {
		p.with("scope", "container", "failure_type", failure).
			counter("container_memory_failures_total", "Page faults.", float64(count))
	}
	p.gauge("container_threads", "Threads that exist.", float64(u.Tasks))
	pressureSeries(p, "cpu", u.Pressure.CPU)
	pressureSeries(p, "memory", u.Pressure.Memory)
	pressureSeries(p, "io", u.Pressure.IO)
	for number, disk := range u.Disks {
		of := p.with("device", deviceName(number))
		of.counter("container_fs_reads_total", "Reads from the device.", float64(disk.Reads))
		of.counter("container_fs_writes_total", "Writes to the device.", float64(disk.Writes))
		of.counter("container_fs_reads_bytes_total", "Bytes read from the device.", float64(disk.ReadBytes))
		of.counter("container_fs_writes_bytes_total", "Bytes written to the device.", float64(disk.WriteBytes))
	}
}

func pressureSeries(p *page, resource string, psi *statsapi.PSIStats) {
	if psi == nil {
		return
	}
	prefix := "container_pressure_" + resource
	p.counter(prefix+"_waiting_seconds_total", "Time in which some tasks waited for it.", float64(psi.Some.Total)/1e6)
	p.counter(prefix+"_stalled_seconds_total", "Time in which all tasks waited for it.", float64(psi.Full.Total)/1e6)
}

func filesystemSeries(p *page, filesystem Filesystem, used uint64) {
	p = p.with("device", deviceName(filesystem.ID))
	p.gauge("container_fs_usage_bytes", "Space used on the filesystem.", float64(used))
	p.gauge("container_fs_limit_bytes", "Size of the filesystem.", float64(filesystem.Capacity))
}

func networkSeries(p *page, interfaces []Interface) {
	for _, i := range interfaces {
		of := p.with("interface", i.Name)
		for direction, traffic := range map[string]Traffic{"receive": i.Received, "transmit": i.Transmitted} {
			prefix := "container_network_" + direction
			of.counter(prefix+"_bytes_total", "Bytes through the interface.", float64(traffic.Bytes))
			of.counter(prefix+"_packets_total", "Packets through the interface.", float64(traffic.Packets))
			of.counter(prefix+"_packets_dropped_total", "Packets that were dropped.", float64(traffic.Dropped))
			of.counter(prefix+"_errors_total", "Packets with errors.", float64(traffic.Errors))
		}
	}
}
