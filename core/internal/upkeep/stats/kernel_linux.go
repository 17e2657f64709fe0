package stats

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

func readNode(everything bool) (Usage, error) { return readCgroup("/", everything) }

// deviceName turns MAJOR:MINOR into a path such as /dev/sda.
func deviceName(number string) string {
	if target, err := os.Readlink("/sys/dev/block/" + number); err == nil {
		return "/dev/" + filepath.Base(target)
	}
	return number
}

// childCgroup finds a container's cgroup, which each runtime and driver names in its own way.
func childCgroup(parent, id string) (string, error) {
	if parent == "" {
		return "", fs.ErrNotExist
	}
	children, _ := os.ReadDir(cgroupDir("memory", parent))
	for _, child := range children {
		if name := child.Name(); strings.Contains(name, id) && !strings.Contains(name, "conmon") {
			return path.Join(parent, name), nil
		}
	}
	return "", fs.ErrNotExist
}

// podInterfaces looks through a process of the pod's. It passes over those of the runtime's helpers,
// which some runtimes put in the pod's cgroup but leave on the host's network, unless there are no others.
func podInterfaces(cgroup string) ([]Interface, error) {
	if cgroup == "" {
		return nil, fs.ErrNotExist
	}
	dir := cgroupDir("memory", cgroup)
	// Listing every cgroup's files is slow, and most runtimes put the processes one level down.
	var pids []int
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		if child.IsDir() {
			own, _ := cgroups.GetPids(filepath.Join(dir, child.Name()))
			pids = append(pids, own...)
		}
	}
	pid, found := oldestInOwnNetwork(pids)
	if !found {
		pids, _ = cgroups.GetAllPids(dir)
		pid, found = oldestInOwnNetwork(pids)
	}
	switch {
	case found:
		return interfacesOf(pid), nil
	case len(pids) > 0:
		return nodeInterfaces(), nil
	}
	return nil, fs.ErrNotExist
}

func oldestInOwnNetwork(pids []int) (pid int, found bool) {
	host, _ := os.Readlink("/proc/self/ns/net")
	for _, pid := range slices.Sorted(slices.Values(pids)) {
		if namespace, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid)); err == nil && namespace != host {
			return pid, true
		}
	}
	return 0, false
}

func nodeInterfaces() []Interface { return interfacesOf(os.Getpid()) }

func interfacesOf(pid int) []Interface {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	devices, _ := process.NetDev()
	var interfaces []Interface
	for _, name := range slices.Sorted(maps.Keys(devices)) {
		// The host's ends of pods' links would repeat the pods' own figures, under ever new names.
		if d := devices[name]; name != "lo" && !strings.HasPrefix(name, "veth") {
			received := Traffic{d.RxBytes, d.RxPackets, d.RxErrors, d.RxDropped}
			transmitted := Traffic{d.TxBytes, d.TxPackets, d.TxErrors, d.TxDropped}
			interfaces = append(interfaces, Interface{name, received, transmitted})
		}
	}
	return interfaces
}

func readFilesystem(dir string) (Filesystem, error) {
	var stat unix.Statfs_t
	var file unix.Stat_t
	if err := cmp.Or(unix.Statfs(dir, &stat), unix.Stat(dir, &file)); err != nil {
		return Filesystem{}, &os.PathError{Op: "measuring", Path: dir, Err: err}
	}
	block := uint64(stat.Frsize)
	return Filesystem{
		ID:       fmt.Sprintf("%d:%d", unix.Major(file.Dev), unix.Minor(file.Dev)),
		Capacity: stat.Blocks * block, Available: stat.Bavail * block, Used: (stat.Blocks - stat.Bfree) * block,
		Inodes: stat.Files, FreeInodes: stat.Ffree,
	}, nil
}

func readPIDs() (used, capacity uint64, err error) {
	// sysinfo(2) has only 16 bits for the count.
	load, err := os.ReadFile("/proc/loadavg")
	if err != nil {
		return 0, 0, err
	}
	if used, err = parseTaskCount(string(load)); err != nil {
		return 0, 0, fmt.Errorf("/proc/loadavg: %w", err)
	}
	for _, file := range []string{"/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"} {
		text, _ := os.ReadFile(file)
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			capacity = min(cmp.Or(capacity, limit), limit)
		}
	}
	return used, capacity, nil
}

// parseTaskCount finds TASKS in "LOAD LOAD LOAD RUNNABLE/TASKS LASTPID".
func parseTaskCount(loadavg string) (uint64, error) {
	_, rest, _ := strings.Cut(loadavg, "/")
	tasks, _, _ := strings.Cut(rest, " ")
	return strconv.ParseUint(tasks, 10, 64)
}
