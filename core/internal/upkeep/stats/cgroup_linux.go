package stats

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
)

// noLimit is below the value by which cgroup v1 says that there is none.
const noLimit = 1 << 62

// cgroupDir ignores the controller on cgroup v2.
func cgroupDir(controller, name string) string {
	if cgroups.IsCgroup2UnifiedMode() {
		controller = ""
	}
	return filepath.Join("/sys/fs/cgroup", controller, name)
}

// readCgroup reads memory, or everything. It opens only the files that Usage needs, which on cgroup v1 are a third
// of those that the library's Stats opens.
func readCgroup(name string, everything bool) (Usage, error) {
	if name == "" {
		return Usage{}, fs.ErrNotExist
	}
	files := cgroupFiles(func(file string) (string, error) {
		controller, _, _ := strings.Cut(file, ".")
		text, err := cgroups.ReadFile(cgroupDir(controller, name), file)
		if err != nil && strings.HasPrefix(controller, "cpu") && !cgroups.IsCgroup2UnifiedMode() {
			// These two may share a mount, with no link of their own to it.
			if mount, mountErr := cgroups.FindCgroupMountpoint("", controller); mountErr == nil {
				return cgroups.ReadFile(filepath.Join(mount, name), file)
			}
		}
		return text, err
	})
	read := files.usageV1
	if cgroups.IsCgroup2UnifiedMode() {
		read = files.usageV2
	}
	usage, err := read(everything)
	// The root of a cgroup namespace, as on a node that is itself a container, has all the files.
	if errors.Is(err, fs.ErrNotExist) && name == "/" && cgroups.IsCgroup2UnifiedMode() {
		usage, err = files.rootUsageV2(everything)
	}
	if err != nil {
		return Usage{}, fmt.Errorf("reading the cgroup %s: %w", name, err)
	}
	usage.Time = time.Now()
	return usage, nil
}

// cgroupFiles reads a file of one cgroup. Where its methods return no error, a file that is missing counts as zeros,
// since its controller may be off.
type cgroupFiles func(name string) (string, error)

func (read cgroupFiles) usageV1(everything bool) (Usage, error) {
	memory, err := read.memory("memory.usage_in_bytes", "memory.limit_in_bytes")
	if err != nil {
		return Usage{}, err
	}
	// The total_ keys count the cgroup's descendants.
	usage := memory.usage("total_", "rss", "cache")
	if usage.Swap = memory.stat.value("total_swap"); !everything {
		return usage, nil
	}
	// This version limits memory and swap together.
	if both := memory.stat.value("hierarchical_memsw_limit"); both > 0 && both < noLimit {
		usage.SwapLimit = new(minus(both, memory.stat.value("hierarchical_memory_limit")))
	}
	const tick = 10 * time.Millisecond
	ticks, cpu := read.keyed("cpuacct.stat"), read.keyed("cpu.stat")
	usage.CPU, usage.Tasks = time.Duration(read.number("cpuacct.usage")), read.number("pids.current")
	usage.UserCPU, usage.SystemCPU = ticks.time("user", tick), ticks.time("system", tick)
	usage.Periods, usage.ThrottledPeriods = cpu.value("nr_periods"), cpu.value("nr_throttled")
	usage.Throttled = cpu.time("throttled_time", time.Nanosecond)
	usage.Disks = read.disksV1()
	return usage, nil
}

func (read cgroupFiles) usageV2(everything bool) (Usage, error) {
	memory, err := read.memory("memory.current", "memory.max")
	if err != nil {
		return Usage{}, err
	}
	usage := memory.usage("", "anon", "file")
	if usage.Swap = read.number("memory.swap.current"); everything {
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(read.keyed("memory.swap.max"))), 10, 64); err == nil {
			usage.SwapLimit = &limit
		}
		read.addRestV2(&usage)
	}
	return usage, nil
}

// rootUsageV2 makes up for the files that the root lacks. Its sum is the one that cgroup v1's root reports.
func (read cgroupFiles) rootUsageV2(everything bool) (Usage, error) {
	stat, err := read("memory.stat")
	if err != nil {
		return Usage{}, err
	}
	memory := memoryFiles{stat: keyedFile(stat)}
	memory.used = memory.stat.value("anon") + memory.stat.value("file")
	usage := memory.usage("", "anon", "file")
	if machine := (unix.Sysinfo_t{}); unix.Sysinfo(&machine) == nil {
		usage.Swap = (machine.Totalswap - machine.Freeswap) * uint64(machine.Unit)
	}
	if everything {
		read.addRestV2(&usage)
	}
	return usage, nil
}

func (read cgroupFiles) addRestV2(usage *Usage) {
	cpu := read.keyed("cpu.stat")
	usage.CPU, usage.Tasks = cpu.time("usage_usec", time.Microsecond), read.number("pids.current")
	usage.UserCPU, usage.SystemCPU = cpu.time("user_usec", time.Microsecond), cpu.time("system_usec", time.Microsecond)
	usage.Periods, usage.ThrottledPeriods = cpu.value("nr_periods"), cpu.value("nr_throttled")
	usage.Throttled = cpu.time("throttled_usec", time.Microsecond)
	if usage.Tasks == 0 {
		// The root has no pids controller, and others may lack it.
		usage.Tasks = uint64(strings.Count(string(read.keyed("cgroup.threads")), "\n"))
	}
	usage.Pressure = Pressure{read.psi("cpu.pressure"), read.psi("memory.pressure"), read.psi("io.pressure")}
	usage.Disks = map[string]DiskIO{}
	for line := range strings.Lines(string(read.keyed("io.stat"))) {
		device, _, _ := strings.Cut(line, " ")
		count := func(key string) uint64 { return parseCount(assigned(line, key)) }
		if disk := (DiskIO{count("rios"), count("wios"), count("rbytes"), count("wbytes")}); disk != (DiskIO{}) {
			usage.Disks[device] = disk
		}
	}
}

type memoryFiles struct {
	used, limit uint64
	stat        keyedFile
}

// memory fails for a cgroup that is gone, so that eviction never takes it for an empty one.
func (read cgroupFiles) memory(usedFile, limitFile string) (memoryFiles, error) {
	var texts [3]string
	for i, name := range []string{"memory.stat", usedFile, limitFile} {
		var err error
		if texts[i], err = read(name); err != nil {
			return memoryFiles{}, err
		}
	}
	return memoryFiles{stat: keyedFile(texts[0]), used: parseCount(texts[1]), limit: parseCount(texts[2])}, nil
}

func (m memoryFiles) usage(prefix, anonKey, cacheKey string) Usage {
	count := func(key string) uint64 { return m.stat.value(prefix + key) }
	usage := Usage{
		Memory: m.used, WorkingSet: minus(m.used, count("inactive_file")), RSS: count(anonKey), Cache: count(cacheKey),
		PageFaults: count("pgfault"), MajorFaults: count("pgmajfault"),
	}
	if m.limit < noLimit {
		usage.MemoryLimit = m.limit
	}
	return usage
}

// disksV1 takes the first set of counters that is in use: that of BFQ, of CFQ, or of the throttle policy.
func (read cgroupFiles) disksV1() map[string]DiskIO {
	disks := map[string]DiskIO{}
	for _, pattern := range []string{"bfq.*_recursive", "*_recursive", "throttle.*_recursive", "throttle.*"} {
		counters := func(name string) keyedFile { return read.keyed("blkio." + strings.Replace(pattern, "*", name, 1)) }
		operations := counters("io_serviced")
		if operations.value("Total") == 0 {
			continue
		}
		bytes := counters("io_service_bytes")
		for line := range strings.Lines(string(operations)) {
			if device, total, isTotal := strings.Cut(line, " Total "); isTotal && parseCount(total) > 0 {
				reads, writes := device+" Read", device+" Write"
				disks[device] = DiskIO{operations.value(reads), operations.value(writes), bytes.value(reads), bytes.value(writes)}
			}
		}
		break
	}
	return disks
}

// psi is nil where the kernel has no pressure stall information.
func (read cgroupFiles) psi(name string) *statsapi.PSIStats {
	text, err := read(name)
	if err != nil {
		return nil
	}
	data := func(kind string) statsapi.PSIData {
		line := keyedFile(text).text(kind)
		average := func(key string) float64 {
			value, _ := strconv.ParseFloat(assigned(line, key), 64)
			return value
		}
		return statsapi.PSIData{
			Total: parseCount(assigned(line, "total")),
			Avg10: average("avg10"), Avg60: average("avg60"), Avg300: average("avg300"),
		}
	}
	return &statsapi.PSIStats{Some: data("some"), Full: data("full")}
}

func (read cgroupFiles) number(name string) uint64 { return parseCount(string(read.keyed(name))) }

func (read cgroupFiles) keyed(name string) keyedFile {
	text, _ := read(name)
	return keyedFile(text)
}

// keyedFile has lines that each begin with a key and a space.
type keyedFile string

func (f keyedFile) text(key string) string {
	for line := range strings.Lines(string(f)) {
		if rest, found := strings.CutPrefix(line, key); found && strings.HasPrefix(rest, " ") {
			return rest
		}
	}
	return ""
}

func (f keyedFile) value(key string) uint64 { return parseCount(f.text(key)) }

func (f keyedFile) time(key string, unit time.Duration) time.Duration {
	return time.Duration(f.value(key)) * unit
}

// assigned finds VALUE in a line that has KEY=VALUE after a space.
func assigned(line, key string) string {
	_, rest, _ := strings.Cut(line, " "+key+"=")
	value, _, _ := strings.Cut(rest, " ")
	return strings.TrimSpace(value)
}

// parseCount gives zero for "max".
func parseCount(text string) uint64 {
	count, _ := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	return count
}
