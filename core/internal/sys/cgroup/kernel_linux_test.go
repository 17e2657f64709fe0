package cgroup

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The library's v2 manager writes into a plain folder here, so this runs on a machine with v1 too.
func TestUnifiedFiles(t *testing.T) {
	cgroups.TestMode = true //nolint:reassign // the library's own switch for this
	dir := t.TempDir()
	controllers := []byte("cpu memory pids hugetlb")
	if err := os.WriteFile(filepath.Join(dir, "cgroup.controllers"), controllers, 0o600); err != nil {
		t.Fatal(err)
	}
	resources := Options{CFSPeriod: 100 * time.Millisecond}.resources(
		limits{1024, 50000, 1 << 20, 9, map[string]uint64{"2MB": 4 << 20}, nil}, []string{"2MB", "1GB"})
	group, err := fs2.NewManager(&cgroups.Cgroup{Resources: resources}, dir)
	if err == nil {
		err = group.Set(resources)
	}
	if err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		"cpu.weight": "39", "cpu.max": "50000 100000", "memory.max": "1048576", "pids.max": "9",
		"hugetlb.2MB.max": "4194304", "hugetlb.1GB.max": "0",
	} {
		if got, _ := os.ReadFile(filepath.Join(dir, file)); string(got) != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
}

func TestKnownHierarchiesGiveThePathsThatTheLibraryFinds(t *testing.T) {
	known := Options{Root: "/root", Kernel: ReadKernel()}
	if known.Kernel.Hierarchies == nil {
		t.Skip("this machine has no cgroup v1")
	}
	for _, uid := range []types.UID{"a", "/../../../../../outside"} {
		p, resources := known.pod(v1.PodQOSBurstable, uid), &cgroups.Resources{SkipDevices: true}
		got, err := known.manager(p, resources)
		want, wantErr := Options{Root: known.Root}.manager(p, resources)
		if err != nil || wantErr != nil {
			t.Fatal(err, wantErr)
		}
		if !maps.Equal(got.GetPaths(), want.GetPaths()) {
			t.Errorf("%s: got %v, want %v", uid, got.GetPaths(), want.GetPaths())
		}
	}
}

func TestKillsInContainersThatStillRunAreLeftOut(t *testing.T) {
	cgroups.TestMode = true //nolint:reassign // the library's own switch for this
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{
		"memory.events":         {Data: []byte("oom 9\noom_kill 7\noom_group_kill 1\n")},
		"running/memory.events": {Data: []byte("oom_kill 4\n")},
		"running/cgroup.events": {Data: []byte("populated 1\n")},
		"ended/memory.events":   {Data: []byte("oom_kill 2\n")},
		"ended/cgroup.events":   {Data: []byte("populated 0\n")},
	}); err != nil {
		t.Fatal(err)
	}
	if got := killsInEmptiedChildren(dir); got != 3 {
		t.Errorf("got %d kills, want 3", got)
	}
}
