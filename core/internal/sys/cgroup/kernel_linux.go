package cgroup

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"github.com/opencontainers/cgroups/manager"
)

const mountPoint = "/sys/fs/cgroup"

func (o Options) manager(p place, resources *cgroups.Resources) (cgroups.Manager, error) {
	config := &cgroups.Cgroup{Path: o.path(p), Resources: resources}
	if o.Systemd {
		parent, name := path.Split(o.path(p))
		config = &cgroups.Cgroup{Systemd: true, Parent: "-.slice", Name: name, Resources: resources}
		if parent != "/" {
			config.Parent = path.Base(parent)
		}
	} else if o.Kernel.Hierarchies != nil {
		// The library would look for each mount point again.
		dirs := make(map[string]string, len(o.Kernel.Hierarchies))
		for controller, mount := range o.Kernel.Hierarchies {
			dirs[controller] = path.Join(mount, path.Clean(config.Path))
		}
		return manager.NewWithPaths(config, dirs)
	}
	return manager.New(config)
}

func (o Options) resources(l limits, hugePageSizes []string) *cgroups.Resources {
	resources := &cgroups.Resources{
		SkipDevices: true, SkipFreezeOnSet: true,
		CpuShares: uint64(l.shares), CpuWeight: weight(l.shares),
		// A resize cannot take a limit away, so one that is absent was never set.
		CpuQuota: l.quota, Memory: l.memory, Unified: l.unified,
	}
	if l.quota > 0 {
		resources.CpuPeriod = uint64(o.CFSPeriod.Microseconds())
	}
	if l.pids > 0 {
		resources.PidsLimit = &l.pids
	}
	if l.hugePages != nil {
		for _, size := range hugePageSizes {
			limit := &cgroups.HugepageLimit{Pagesize: size, Limit: l.hugePages[size]}
			resources.HugetlbLimit = append(resources.HugetlbLimit, limit)
		}
	}
	return resources
}

// weight maps cgroup v1's range of shares onto v2's in a straight line, as the kubelet does. The library's curve, which
// runtimes use for containers, would give a pod that asks for twice the CPU less than twice the weight.
func weight(shares int64) uint64 {
	if shares == 0 {
		return 0
	}
	return uint64(1 + (shares-leastShares)*9999/(mostShares-leastShares))
}

func (t *Tree) apply(p place, l limits) error {
	resources := t.resources(l, t.Kernel.HugePageSizes)
	group, err := t.manager(p, resources)
	if err != nil {
		return err
	}
	const noProcess = -1
	if err := group.Apply(noProcess); err != nil {
		return err
	}
	return group.Set(resources)
}

// update changes a cgroup that exists.
func (t *Tree) update(p place, l limits) error {
	resources := t.resources(l, nil)
	group, err := t.manager(p, resources)
	if err != nil {
		return err
	}
	return group.Set(resources)
}

// memory returns zeros if it cannot be read.
func (t *Tree) memory(p place) (used int64, limited bool) {
	group, err := t.manager(p, &cgroups.Resources{SkipDevices: true})
	if err != nil {
		return 0, false
	}
	stats, err := group.Stats(&cgroups.StatsOptions{Controllers: cgroups.Memory})
	if err != nil {
		return 0, false
	}
	const noLimit = 1 << 62 // either version of cgroups says so with a larger number
	usage := stats.MemoryStats.Usage
	return int64(usage.Usage), usage.Limit > 0 && usage.Limit < noLimit
}

func (t *Tree) pastOOMKills(p place) int64 {
	return killsInEmptiedChildren(filepath.Join(mountPoint, t.path(p)))
}

// killsInEmptiedChildren takes a cgroup that cannot be read for one that is gone.
func killsInEmptiedChildren(dir string) int64 {
	value := func(dir, file, key string) int64 {
		n, _ := fscommon.GetValueByKey(dir, file, key)
		return int64(n)
	}
	kills := value(dir, "memory.events", "oom_kill")
	if kills == 0 {
		return 0
	}
	children, _ := os.ReadDir(dir)
	for _, entry := range children {
		if child := filepath.Join(dir, entry.Name()); entry.IsDir() && value(child, "cgroup.events", "populated") > 0 {
			kills -= value(child, "memory.events", "oom_kill")
		}
	}
	return kills
}

// Join moves this process into a cgroup, which it creates if need be.
func Join(name string) error {
	group, err := manager.New(&cgroups.Cgroup{Path: name, Resources: &cgroups.Resources{SkipDevices: true}})
	if err != nil {
		return err
	}
	return group.Apply(os.Getpid())
}

// IsV1 is true unless the machine has cgroup v2 alone, or no cgroups.
func IsV1() bool { return !cgroups.IsCgroup2UnifiedMode() }

func (t *Tree) destroy(p place) error {
	group, err := t.manager(p, &cgroups.Resources{SkipDevices: true})
	if err != nil {
		return err
	}
	// With hostPID, a container's children outlive it.
	pids, _ := group.GetAllPids()
	for _, pid := range pids {
		// One in a namespace that we cannot see is listed as 0, which kill takes for our own group.
		if pid > 0 {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	return group.Destroy()
}

// ReadKernel finds out what the kernel's cgroups can do.
func ReadKernel() Kernel {
	kernel := Kernel{Unified: cgroups.IsCgroup2UnifiedMode()}
	exists := func(pattern string) bool {
		matches, _ := filepath.Glob(filepath.Join(mountPoint, pattern))
		return len(matches) > 0
	}
	// On a fresh boot no cgroup has hugetlb's files yet, since systemd does not turn that controller on.
	controllers, _ := os.ReadFile(filepath.Join(mountPoint, "cgroup.controllers"))
	if exists("hugetlb/hugetlb.*") || slices.Contains(strings.Fields(string(controllers)), "hugetlb") {
		kernel.HugePageSizes = cgroups.HugePageSizes()
	}
	root, err := manager.New(&cgroups.Cgroup{Path: "/", Resources: &cgroups.Resources{SkipDevices: true}})
	if err == nil && !kernel.Unified {
		kernel.Hierarchies = root.GetPaths()
	}
	kernel.LimitsSwap = kernel.Unified && exists("*/memory.swap.max")
	return kernel
}
