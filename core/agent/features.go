package agent

import (
	"context"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kernlet/kernlet/core/internal/cluster/kube"
	"github.com/kernlet/kernlet/core/internal/cluster/node"
)

// declaringLevel is the first at which a kubelet writes declaredFeatures by default.
const declaringLevel node.Level = 36

// WithdrawFeatures clears the Node's declaredFeatures, once an older kubelet has written its status. That one would
// leave kernlet's there, and be sent pods and streams that it cannot handle.
func WithdrawFeatures(ctx context.Context, client *kube.Client, name string) error {
	var status v1.NodeStatus
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		stored, err := client.Nodes().Get(ctx, name)
		if err != nil {
			return false, err
		}
		status = stored.Status
		return len(status.DeclaredFeatures) == 0 || !strings.Contains(status.NodeInfo.KubeletVersion, "+kernlet"), nil
	})
	if err != nil || len(status.DeclaredFeatures) == 0 ||
		node.ParseLevel(strings.TrimPrefix(status.NodeInfo.KubeletVersion, "v")) >= declaringLevel {
		return err
	}
	patch := []byte(`{"status":{"declaredFeatures":null}}`)
	_, err = client.Nodes().Patch(ctx, name, types.MergePatchType, patch, "status")
	return err
}
