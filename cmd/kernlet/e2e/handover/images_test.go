package handover

import (
	"testing"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

const imageSteps harness.Steps = "testdata/images.sh"

// The 1.34 kubelet keeps no records of pulls, so this test always has a 1.37 lab.
func TestPrivateImagesStayPrivate(t *testing.T) {
	node := harness.Own(t, "images", "kubelet", "NS=default", "K8S=1.37")
	node.Sh(imageSteps.Call("pull_privately", "kubelets"))
	node.Sh("kernlet takeover")
	node.Expect(imageSteps.Call("try_images", "kubelets"), "kubelets: Completed ErrImageNeverPull")
	node.Sh(imageSteps.Call("pull_privately", "kernlets"))
	node.Sh("kernlet rollback")
	node.Expect(imageSteps.Call("try_images", "kubelets", "kernlets"),
		"kubelets: Completed ErrImageNeverPull\nkernlets: Completed ErrImageNeverPull")
}
