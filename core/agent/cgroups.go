package agent

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/internal/sys/cgroup"
)

func (a *agent) newCgroups(ctx context.Context, cluster clusterParts, clients pluginClients) (*cgroup.Tree, error) {
	options := cgroupOptions(a.config, cluster.node.Node().Status.Capacity)
	options.Exclusive, options.Metrics = clients.placement.AnyExclusive, a.metrics
	if a.config.Pods.Swap == "limited" && !options.Kernel.LimitsSwap {
		a.log.Warn("pods.swap is not in force: it needs cgroup v2 with swap accounting")
	}
	if a.config.Pods.ProtectMemory && !options.ProtectMemory {
		a.log.Warn("pods.protect_memory is not in force: it needs cgroup v2")
	}
	if a.config.Pods.MemoryThrottlingFactor > 0 && options.Throttling == 0 {
		a.log.Warn("pods.memory_throttling_factor is not in force: it needs cgroup v2")
	}
	if options.Enabled || len(options.Reservations) > 0 {
		driver, err := a.runtime.CgroupDriver(ctx, a.config.Node.CgroupDriver, a.log)
		if err != nil {
			return nil, err
		}
		options.Systemd = driver == "systemd"
	}
	tree, err := cgroup.NewTree(options)
	a.loop(func(ctx context.Context) { tree.Run(ctx, a.log) })
	return tree, err
}

func cgroupOptions(c *config.Config, capacity v1.ResourceList) cgroup.Options {
	options := cgroup.Options{
		Enabled: c.Node.CgroupsPerQOS, Root: c.Node.CgroupRoot, Systemd: c.Node.CgroupDriver == "systemd",
		PodPIDs: c.Pods.PIDLimit, AllPods: cgroup.AllPodsLimit(capacity), Kernel: cgroup.ReadKernel(),
	}
	if options.Kernel.Unified {
		options.ProtectMemory, options.Throttling = c.Pods.ProtectMemory, cgroup.Throttling(c.Pods.MemoryThrottlingFactor)
	}
	if c.Node.EnforceAllocatable {
		options.AllPods = cgroup.AllPodsLimit(capacity, c.Node.SystemReserved, c.Node.KubeReserved)
	}
	if c.Pods.CPUCFSQuota {
		options.CFSPeriod = c.Pods.CPUCFSQuotaPeriod
	}
	reserve := func(enforce, name string, amounts v1.ResourceList) {
		if enforce != "none" {
			options.Reservations = append(options.Reservations,
				cgroup.Reservation{Cgroup: name, Amounts: amounts, OnlyCPU: enforce == "compressible"})
		}
	}
	reserve(c.Node.EnforceSystemReserved, c.Node.SystemReservedCgroup, c.Node.SystemReserved)
	reserve(c.Node.EnforceKubeReserved, c.Node.KubeReservedCgroup, c.Node.KubeReserved)
	allocatable := cgroup.AllPodsLimit(capacity, c.Node.SystemReserved, c.Node.KubeReserved)
	options.QoSReserve = cgroup.QoSReserve{
		Percent: c.Node.QoSReserved[v1.ResourceMemory].Percent, Of: allocatable.Memory().Value(),
	}
	return options
}
