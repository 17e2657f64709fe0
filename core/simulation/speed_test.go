package simulation

import (
	"os"
	"runtime/debug"
	"testing"
)

// collectLate is for tests that keep a megabyte or two alive and allocate gigabytes,
// on which the collector's default pace spends a third of the time.
func collectLate(t *testing.T) {
	was := debug.SetGCPercent(800)
	t.Cleanup(func() { debug.SetGCPercent(was) })
}

// scratch prefers memory: the pod folders are real, and a disk would set the pace.
func scratch(tb testing.TB) string {
	tb.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "simulation") //nolint:usetesting // see above
	if err != nil {
		return tb.TempDir()
	}
	tb.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
