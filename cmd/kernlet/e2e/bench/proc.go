package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// tickMillis is the unit of the times in /proc.
const tickMillis = 10

// read gives nothing for a file that is not there, since a process may end at any time.
func read(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

func entries(dir string) []string { return must(filepath.Glob(dir + "/*")) }

func withDescendants(pid int) []int {
	tree := []int{pid}
	for i := 0; i < len(tree); i++ {
		for _, task := range entries(fmt.Sprintf("/proc/%d/task", tree[i])) {
			for child := range strings.FieldsSeq(read(task + "/children")) {
				tree = append(tree, must(strconv.Atoi(child)))
			}
		}
	}
	return tree
}

// named lists the processes of those names, the twin runtime aside.
func named(names ...string) (pids []int) {
	for _, dir := range must(filepath.Glob("/proc/[0-9]*")) {
		if slices.Contains(names, read(dir+"/comm")) && !strings.Contains(read(dir+"/cmdline"), "twin") {
			pids = append(pids, must(strconv.Atoi(filepath.Base(dir))))
		}
	}
	return pids
}

// cpuMillis includes the time of children that have ended. A process's own comes from its CPU clock, because an idle
// agent uses only a tick or two.
func cpuMillis(pids []int) (total float64) {
	const childUser, childSystem, schedulerClock = 13, 14, 2
	for _, pid := range pids {
		var own unix.Timespec
		// This is how clock_getcpuclockid(3) makes the ID.
		_ = unix.ClockGettime(int32(^pid<<3|schedulerClock), &own)
		total += float64(own.Nano()) / 1e6
		stat := read(fmt.Sprintf("/proc/%d/stat", pid))
		if fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:]); len(fields) > childSystem {
			total += sumOfTicks(fields, childUser, childSystem)
		}
	}
	return total
}

// machineCPUMillis is the time that all CPUs have been busy.
func machineCPUMillis() float64 {
	const user, nice, system, irq, softIRQ = 1, 2, 3, 6, 7
	return sumOfTicks(strings.Fields(read("/proc/stat")), user, nice, system, irq, softIRQ)
}

func sumOfTicks(fields []string, columns ...int) (millis float64) {
	for _, column := range columns {
		millis += tickMillis * must(strconv.ParseFloat(fields[column], 64))
	}
	return millis
}

func pssMiB(pids []int, field string) (total float64) {
	for _, pid := range pids {
		fields := strings.Fields(read(fmt.Sprintf("/proc/%d/smaps_rollup", pid)))
		if i := slices.Index(fields, field); i >= 0 {
			total += must(strconv.ParseFloat(fields[i+1], 64)) / 1024
		}
	}
	return total
}
