package stats

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

//nolint:gosec // the calls fill the structs
func readNode(bool) (Usage, error) {
	kernel := windows.NewLazySystemDLL("kernel32.dll")
	// MEMORYSTATUSEX
	memory := struct {
		length, _        uint32
		total, available uint64
		_                [5]uint64
	}{length: 64}
	if ok, _, err := kernel.NewProc("GlobalMemoryStatusEx").Call(uintptr(unsafe.Pointer(&memory))); ok == 0 {
		return Usage{}, fmt.Errorf("GlobalMemoryStatusEx: %w", err)
	}
	// In units of 100 ns. The kernel's time includes the idle time.
	var idle, system, user uint64
	if ok, _, err := kernel.NewProc("GetSystemTimes").Call(
		uintptr(unsafe.Pointer(&idle)), uintptr(unsafe.Pointer(&system)), uintptr(unsafe.Pointer(&user))); ok == 0 {
		return Usage{}, fmt.Errorf("GetSystemTimes: %w", err)
	}
	used := memory.total - memory.available
	return Usage{Time: time.Now(), CPU: time.Duration(minus(system+user, idle) * 100), Memory: used, WorkingSet: used}, nil
}

func readFilesystem(dir string) (Filesystem, error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return Filesystem{}, err
	}
	var available, capacity, free uint64
	if err := windows.GetDiskFreeSpaceEx(name, &available, &capacity, &free); err != nil {
		return Filesystem{}, &os.PathError{Op: "measuring", Path: dir, Err: err}
	}
	return Filesystem{ID: filepath.VolumeName(dir), Capacity: capacity, Available: available, Used: capacity - free}, nil
}

// Windows has no cgroups, no limit on process IDs to speak of, and no network counters by pod.

func readCgroup(string, bool) (Usage, error)     { return Usage{}, errors.ErrUnsupported }
func childCgroup(_, _ string) (string, error)    { return "", errors.ErrUnsupported }
func deviceName(id string) string                { return id }
func podInterfaces(string) ([]Interface, error)  { return nil, errors.ErrUnsupported }
func nodeInterfaces() []Interface                { return nil }
func readPIDs() (used, capacity uint64, _ error) { return 0, 0, nil }
