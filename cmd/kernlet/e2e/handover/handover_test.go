// Package handover tests that one agent follows another under running pods: kernlet and the kubelet in both
// directions, and this build after the last release. Each test has a lab of its own.
package handover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

const (
	steps harness.Steps = "testdata/handover.sh"
	// release is the commit whose stored formats every later build opens.
	release = "ee0c24f"

	devicePlugin  = "../deviceplugin"
	draDriver     = "../dradriver"
	stagingDriver = "../csi/staging"
)

func TestMain(m *testing.M) {
	ctx := context.Background()
	if err := errors.Join(harness.Prepare(ctx), harness.InstallCrictl(ctx),
		harness.BuildPrograms(ctx, devicePlugin, draDriver, stagingDriver)); err != nil {
		fmt.Fprintln(os.Stderr, "the handover tests cannot run:", err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func startDrivers(node *harness.Shell) {
	for _, program := range []string{devicePlugin, draDriver, stagingDriver} {
		node.Build(program)
	}
	node.Sh(steps.Call("start_drivers"))
}

const (
	undisturbed = "same containers, addresses and sizes\nthe connection is open"
	// keptHoldings is printed once containers have been killed, and have come back from the new agent's records.
	keptHoldings = "same volumes, claims, devices, CPUs and users"
	nothingLeft  = "left over: folders=0 mounts=0 loops=0 claims=0 in-use=0 staged=0"
)

func lines(all ...string) string { return strings.Join(all, "\n") }

// The pods of set a begin under the kubelet, and those of set b under kernlet. Each set ends under the other agent.
func TestTakeoverAndRollback(t *testing.T) {
	node := harness.Own(t, "takeover", "kubelet", "NS=default", "RESTART=1")
	node.Sh(steps.Call("configure_kubelet"))
	startDrivers(node)
	node.Sh(steps.Call("start_pods", "a", "pinned", "static"))
	node.Sh(steps.Call("start_leaving", "a"))

	node.Expect(steps.Call("take_over"), lines("kernlet runs this node", "kernlet already runs this node",
		undisturbed, "no pod has flapped"))
	node.Expect(steps.Call("finish_leaving", "a"), "csi-leaving-a\n2")
	node.Expect(steps.Call("restart_containers", "a"), lines(keptHoldings, "last words: bye", "the ConfigMap follows"))

	node.Sh(steps.Call("remove_pods", "pinned-a"))
	node.Sh(steps.Call("start_pods", "b", "pinned"))
	node.Sh(steps.Call("start_leaving", "b"))
	node.Expect(steps.Call("roll_back"), lines("default/static-late-node1: it will be replaced",
		"default/misplaced: it will be rejected", "nothing has changed",
		"The kubelet runs this node", "The kubelet already runs this node", undisturbed))
	node.Expect(steps.Call("finish_leaving", "b"), "csi-leaving-b\n2")
	node.Expect(steps.Call("restart_containers", "b"), lines(keptHoldings, "last words: bye", "the ConfigMap follows"))
	node.Expect(steps.Call("restart_kubelet"), undisturbed)
	node.Sh(steps.Call("remove_set", "b"))

	node.Expect(steps.Call("interrupt_both"), lines(undisturbed, "kernlet runs"))
	node.Expect(steps.Call("edit_static_pod"), "it has a new UID")
	node.Sh(steps.Call("remove_set", "a"))
	node.Expect(steps.Call("show_leftovers"), nothingLeft)
}

// kubeadm's etcd and API server are static pods, so the agent that takes them over depends on them.
func TestControlPlane(t *testing.T) {
	node := harness.Own(t, "control", "bare", "NS=kube-system")
	node.Sh(steps.Call("init_cluster"))
	node.Expect(steps.Call("take_over"), lines("kernlet runs this node", "kernlet already runs this node",
		undisturbed, "no pod has flapped"))
	node.Expect(steps.Call("roll_back_unasked"), lines("The kubelet runs this node", undisturbed))
}

func TestUpgradeFromTheRelease(t *testing.T) {
	old := harness.NewShell(t)
	old.Timeout *= 5
	programs := old.Sh(harness.Script("build-release") + " " + release)
	node := harness.Own(t, "upgrade", "kernlet", "NS=default", "KERNLET_BIN="+programs)
	startDrivers(node)
	node.Sh(steps.Call("start_pods", "a", "static"))

	t.Log("the released plugins run under this agent, as a vendor's would")
	node.Sh("mkdir mixed; cp " + harness.Bin() + "/kernlet " + programs + "/kernlet-plugins mixed")
	node.Expect(steps.Call("upgrade", node.Dir+"/mixed"), lines(undisturbed, "no pod has flapped"))
	node.Sh(steps.Call("start_pods", "b"))

	node.Expect(steps.Call("upgrade", harness.Bin()), lines(undisturbed, "no pod has flapped"))
	node.Expect(steps.Call("restart_containers", "a"), lines(keptHoldings, "last words: bye", "the ConfigMap follows"))
	node.Sh(steps.Call("remove_set", "a"))
	node.Sh(steps.Call("remove_set", "b"))
	node.Expect(steps.Call("show_leftovers"), nothingLeft)
}
