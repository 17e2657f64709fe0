// Package boot tests what only a whole machine shows: the agent's units, power-offs, reboots and power cuts.
// Each test has a guest of its own, in which systemd restarts the agent as its unit says. See docs/testing.md.
package boot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

const (
	steps     harness.Steps = "testdata/boot.sh"
	joinSteps harness.Steps = "testdata/join.sh"
	fullSteps harness.Steps = "testdata/full.sh"
)

func TestMain(m *testing.M) {
	err := errors.New("they need a guest; run them with make test-vm")
	if harness.InGuest() {
		err = errors.Join(harness.Prepare(context.Background()), harness.InstallCrictl(context.Background()),
			harness.BuildPrograms(context.Background(), devicePlugin))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "the boot tests cannot run:", err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// recovered is what show_recovery prints if every pod is back with its data, and nothing else is left.
const recovered = `
static-node1 Running
users Running
web Running
job Succeeded, run 1 time
files: config secret kept web
limits: memory.max=67108864 cpu.max=20000 100000
back-offs: 0
stored files that do not open: none
left over: folders=0 mounts=0 slices=0 sandboxes=0 addresses=0`

func TestOwnUnit(t *testing.T) {
	node := harness.Own(t, "unit", harness.Agent(), "NS=default", "RESTART=1")
	node.Sh(steps.Call("start_workload"))
	t.Run("reboot", func(t *testing.T) {
		node := node.For(t)
		node.Outside().Sh("lab guest reboot")
		node.Expect(steps.Call("show_recovery"), recovered)
	})
	for _, moment := range []string{"at_rest", "while_starting", "while_deleting", "while_booting"} {
		t.Run("power cut "+moment, func(t *testing.T) {
			node := node.For(t)
			node.Outside().Sh(steps.Call("cut_" + moment))
			node.Outside().Sh("lab guest start")
			node.Expect(steps.Call("show_recovery"), recovered)
			if moment == "at_rest" {
				node.Expect(steps.Call("show_interrupted_job"), "run 1 time")
			}
		})
	}
	t.Run("reload and watchdog", func(t *testing.T) {
		node.For(t).Expect(steps.Call("show_unit"), "notify: fed\nreloaded by the same process\nnothing restarted")
	})
	t.Run("stuck agent", func(t *testing.T) {
		node.For(t).Expect(steps.Call("freeze_agent"), "the watchdog restarted the agent, and no container")
	})
	t.Run("swap refused", func(t *testing.T) {
		node.For(t).Expect(steps.Call("start_with_swap"), `
node.fail_swap_on: swap is on at /dev/vdb; run swapoff -a, or set this to false
exit status 1`)
	})
	t.Run("lock file", func(t *testing.T) {
		node.For(t).Expect(steps.Call("hand_over_lock"), `
without the lock: activating
with it: active, and nothing restarted`)
	})
	t.Run("OOM kill that the runtime misses", func(t *testing.T) {
		node.For(t).Expect(steps.Call("miss_oom_kill"), `
the runtime: Error 137
the status: OOMKilled 137
after an agent restart: OOMKilled 137
a signal in the same pod: Error 137`)
	})
	testKill(t, node)
	node.Sh(steps.Call("allow_shutdown"))
	testPoweroff(t, node)
}

func TestKubeadmUnit(t *testing.T) {
	node := harness.Own(t, "kubeadm", "none", "NS=default", "RESTART=1",
		"CONTROLLER_FLAGS=--controllers=*,bootstrapsigner")
	command := node.Outside().Sh(joinSteps.Call("invite"))
	node.Expect(joinSteps.Call("join_cluster", harness.Agent(), command), "KillMode=control-group\nType=simple")
	node.Sh(steps.Call("start_workload"))
	testKill(t, node)
	t.Run("reboot", func(t *testing.T) {
		node := node.For(t)
		node.Outside().Sh("lab guest reboot")
		node.Expect(steps.Call("show_recovery"), recovered)
	})
	node.Sh(joinSteps.Call("allow_shutdown"))
	testPoweroff(t, node)
}

func testKill(t *testing.T, node *harness.Shell) {
	t.Run("killed during a start", func(t *testing.T) {
		node.For(t).Expect(steps.Call("kill_during_start"), "0 aborted\n0\nheld-job")
	})
}

func testPoweroff(t *testing.T, node *harness.Shell) {
	t.Run("poweroff", func(t *testing.T) {
		node := node.For(t)
		node.Sh(steps.Call("start_ranked_pods"))
		node.Outside().Expect(steps.Call("power_off"), `
low: Succeeded 0 Terminated TerminationByKubelet
stubborn: Failed 137 Terminated TerminationByKubelet
high: Succeeded 0 Terminated TerminationByKubelet
critical: Succeeded 0 Terminated TerminationByKubelet
last: Failed 137 Terminated TerminationByKubelet
killed after its period
Pod was terminated in response to imminent node shutdown.
node is shutting down`)
		node.Outside().Sh("lab guest start")
		node.Expect(steps.Call("show_order"), "low high critical\nFailed Succeeded Succeeded Succeeded")
	})
}

// TestFullNode takes long, so only make test-vm-full runs it.
func TestFullNode(t *testing.T) {
	node := harness.Own(t, "full", harness.Agent(), "NS=default", "RESTART=1", "GUEST_MEMORY=8")
	node.Expect(fullSteps.Call("fill"), "110 ready")
	node.Expect(fullSteps.Call("restart_agent"), "110 unchanged")
	node.Expect(fullSteps.Call("drain"), "left over: folders=0 mounts=0 slices=0 sandboxes=0 addresses=0")
}
