package agent

import (
	"net/http"
	"testing"
	"testing/synctest"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kernlet/kernlet/core/internal/cluster/kube/kubetest"
)

func TestFeaturesAreWithdrawnOnlyForAnOlderKubelet(t *testing.T) {
	for version, want := range map[string]bool{"v1.34.3": true, "v1.36.0": false} {
		synctest.Test(t, func(t *testing.T) {
			reported, patched := "v1.37.0+kernlet.1", false
			api := kubetest.Server(func(r kubetest.Request) (runtime.Object, error) {
				stored := &v1.Node{Status: v1.NodeStatus{DeclaredFeatures: []string{"A"}}}
				stored.Status.NodeInfo.KubeletVersion, reported = reported, version
				patched = patched || r.Method == http.MethodPatch
				return stored, nil
			})
			if err := WithdrawFeatures(t.Context(), api.Client(t), "node"); err != nil || patched != want {
				t.Errorf("%s: patched: %v; %v", version, patched, err)
			}
		})
	}
}
