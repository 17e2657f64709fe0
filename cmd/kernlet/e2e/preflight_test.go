package e2e

import (
	"testing"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

const preflightSteps harness.Steps = "testdata/preflight.sh"

func TestPreflight(t *testing.T) {
	n := harness.Alone(t)
	n.Expect(preflightSteps.Call("check_without_kubelet"), `
1 no kubelet is running on this machine; give its flags after --, or check a cluster with --kubeconfig
0
2
--no-such-flag: unknown flag
--runonce: not supported: kernlet has no run-once mode
1 The check is incomplete`)
	driver := "cgroupfs"
	if harness.InGuest() {
		driver = "systemd"
	}
	n.Expect(preflightSteps.Call("check_real_kubelet"), `
2
kubelet false containerd `+driver+` /etc/kubernetes/kubelet.yaml dropins/10-sync.conf
refused: /etc/kubernetes/manifests/typo.yaml:1
refused: no volume plugin serves the type fc: PersistentVolume NS
refused: no volume plugin serves the type iscsi: Pod NS/disks
note: dropins/10-sync.conf:3: syncFrequency has no effect
nothing changed`)
	n.Expect(preflightSteps.Call("check_cluster"), `
2
no volume plugin serves the type fc: PersistentVolume NS
no volume plugin serves the type gitRepo: CronJob NS/w, DaemonSet NS/w, Deployment NS/w, Job NS/w, StatefulSet NS/w
no volume plugin serves the type iscsi: Pod NS/disks
1 could not check Deployments`)
	n.Expect(preflightSteps.Call("check_kernlet_as_kubelet"), "true")
}
