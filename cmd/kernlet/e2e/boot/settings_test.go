package boot

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

const settingSteps harness.Steps = "testdata/settings.sh"

const devicePlugin = "../deviceplugin"

// TestSettings passes with AGENT=kubelet too. The guest has CPUs 0-1 on one NUMA node, and 2-3 on the other.
func TestSettings(t *testing.T) {
	node := harness.Own(t, "settings", harness.Agent(), "NS=default", "GUEST_CPUS=4")
	t.Run("swap", func(t *testing.T) {
		node.For(t).Expect(settingSteps.Call("share_swap"), "burstable: its share\nfixed: 0\nbest-effort: 0")
	})
	t.Run("log query", func(t *testing.T) {
		node.For(t).Expect(settingSteps.Call("query_logs"), "two\nthree\nfrom a file\nlog not found for absent")
	})
	t.Run("reservations", func(t *testing.T) {
		node.For(t).Expect(settingSteps.Call("reserve"), `
kube.slice: cpu.weight=20 memory.max=419430400 pids.max=600
kept from burstable: 100Mi, from besteffort: 150Mi
the same after daemon-reload
the same after daemon-reexec`)
	})
	t.Run("placement", func(t *testing.T) {
		node.For(t).Expect(settingSteps.Call("place", node.Build(devicePlugin)), `
shared: cpus=0-3 mems=0-1
first: cpus=1 mems=0 max max
far-from-its-device: TopologyAffinityError
second: cpus=2 mems=1 max max
shared: cpus=0,3 mems=0-1
split: TopologyAffinityError
with-init: cpus=2-3 mems=1 max max
near-its-device: cpus=1 mems=0 max max
after a restart and a reload: cpus=2-3 mems=1
shared: cpus=0-3 mems=0-1`)
	})
}

// TestFleets starts the node as each fleet in cmd/kernlet/kubelet/testdata would start its kubelet.
func TestFleets(t *testing.T) {
	node := harness.Own(t, "fleets", "kernlet", "NS=default")
	node.Sh(settingSteps.Call("prepare_for_fleets"))
	paths, _ := filepath.Glob(filepath.Join(harness.Root(), "cmd/kernlet/kubelet/testdata/fleets/*.flags"))
	if len(paths) == 0 {
		t.Fatal("no fleets")
	}
	inForce := map[string]string{
		"gke":   "somaxconn=1024",
		"telco": "cpus=1\ncontainer: memory.min=33554432\nall pods: memory.min=33554432",
		"kubespray": `kube.slice: memory.max=536870912
system.slice: memory.max=1610612736 pids.max=1000
agent: 0::/kube.slice/kubelet.service`,
	}
	for _, path := range paths {
		stem := strings.TrimSuffix(path, ".flags")
		name := filepath.Base(stem)
		t.Run(name, func(t *testing.T) {
			node.For(t).Expect(settingSteps.Call("run_fleet", stem), strings.TrimSpace("a pod runs\n"+inForce[name]))
		})
	}
}
