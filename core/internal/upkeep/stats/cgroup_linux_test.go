package stats

import (
	"io/fs"
	"maps"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func filesOf(texts map[string]string) cgroupFiles {
	return func(name string) (string, error) {
		if text, exists := texts[name]; exists {
			return text, nil
		}
		return "", fs.ErrNotExist
	}
}

func TestBothCgroupVersionsReadAlike(t *testing.T) {
	want := Usage{
		Memory: 100, WorkingSet: 70, RSS: 50, Cache: 45, Swap: 7, PageFaults: 9, MajorFaults: 1, Tasks: 4,
		CPU: 51 * time.Millisecond, UserCPU: 30 * time.Millisecond, SystemCPU: 20 * time.Millisecond,
		Periods: 6, ThrottledPeriods: 5, Throttled: 8 * time.Microsecond,
		Disks:     map[string]DiskIO{"8:0": {Reads: 2, Writes: 1, ReadBytes: 1024, WriteBytes: 512}},
		SwapLimit: new(uint64(8192)),
	}
	for version, cgroup := range map[string]struct {
		usage     func(cgroupFiles, bool) (Usage, error)
		limitFile string
		files     map[string]string
	}{
		"v1": {cgroupFiles.usageV1, "memory.limit_in_bytes", map[string]string{
			"memory.usage_in_bytes": "100\n", "memory.limit_in_bytes": "9223372036854771712\n", "pids.current": "4\n",
			"memory.stat": "rss 1\ninactive_file 1\npgfault 1\ntotal_cache 45\ntotal_rss_huge 3\ntotal_rss 50\n" +
				"total_swapcached 2\ntotal_swap 7\ntotal_pgfault 9\ntotal_pgmajfault 1\ntotal_inactive_file 30\n" +
				"hierarchical_memory_limit 4096\nhierarchical_memsw_limit 12288\n",
			"cpuacct.usage": "51000000\n", "cpuacct.stat": "user 3\nsystem 2\n",
			"cpu.stat":                        "nr_periods 6\nnr_throttled 5\nthrottled_time 8000\n",
			"blkio.bfq.io_serviced_recursive": "Total 0\n",
			"blkio.throttle.io_serviced_recursive": "18:0 Read 0\n18:0 Total 0\n" +
				"8:0 Read 2\n8:0 Write 1\n8:0 Sync 3\n8:0 Total 3\nTotal 3\n",
			"blkio.throttle.io_service_bytes_recursive": "8:0 Read 1024\n8:0 Write 512\n8:0 Total 1536\nTotal 1536\n",
		}},
		"v2": {cgroupFiles.usageV2, "memory.max", map[string]string{
			"memory.current": "100\n", "memory.max": "max\n", "memory.swap.current": "7\n", "pids.current": "4\n",
			"memory.swap.max": "8192\n",
			"memory.stat":     "anon_thp 3\nanon 50\nfile_mapped 2\nfile 45\ninactive_file 30\npgfault 9\npgmajfault 1\n",
			"cpu.stat": "usage_usec 51000\nuser_usec 30000\nsystem_usec 20000\nnr_periods 6\nnr_throttled 5\n" +
				"throttled_usec 8\n",
			"io.stat": "7:0 \n8:0 rbytes=1024 wbytes=512 rios=2 wios=1 dbytes=0 dios=0\n",
		}},
	} {
		got, err := cgroup.usage(filesOf(cgroup.files), true)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v %s", version, err, diff)
		}
		files := maps.Clone(cgroup.files)
		files[cgroup.limitFile] = "4096\n"
		if got, _ := cgroup.usage(filesOf(files), false); got.MemoryLimit != 4096 || got.CPU != 0 {
			t.Errorf("%s: with a limit, and only memory: %+v", version, got)
		}
		delete(files, cgroup.limitFile)
		if got, err := cgroup.usage(filesOf(files), false); err == nil {
			t.Errorf("%s: a cgroup that vanished while it was read gave %+v", version, got)
		}
	}
}

func TestTheRootOfCgroupV2SumsItsMemory(t *testing.T) {
	got, err := filesOf(map[string]string{"memory.stat": "anon 50\nfile 45\ninactive_file 30\n"}).rootUsageV2(true)
	if got.Memory != 95 || got.WorkingSet != 65 || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAvailableSwapIsWhatALimitLeaves(t *testing.T) {
	for limit, want := range map[string]*uint64{"max\n": nil, "10\n": new(uint64(3)), "0\n": new(uint64(0))} {
		usage, _ := filesOf(map[string]string{
			"memory.stat": "", "memory.current": "1", "memory.max": "max", "memory.swap.current": "7", "memory.swap.max": limit,
		}).usageV2(true)
		if diff := cmp.Diff(want, swapStats(usage).SwapAvailableBytes); diff != "" {
			t.Errorf("%q: %s", limit, diff)
		}
	}
}
