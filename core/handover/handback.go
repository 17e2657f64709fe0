package handover

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kernlet/kernlet/core/control"
	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/internal/sys/checkpoint"
	"github.com/kernlet/kernlet/core/internal/sys/endpoint"
	"github.com/kernlet/kernlet/core/podspec"
)

const runtimeTimeout = time.Minute

// HandBack makes the kubelet's records true of all pods, and removes what would get in its way. No agent may be
// running. An empty imageEndpoint is the runtime's.
func (n Node) HandBack(ctx context.Context, runtimeEndpoint, imageEndpoint string) error {
	if conn, err := endpoint.Dial(ctx, control.Endpoint(n.RootDir)); err == nil {
		return errors.Join(errors.New("kernlet is still running with the root folder "+n.RootDir), conn.Close())
	}
	if err := n.handBackImages(ctx, cmp.Or(imageEndpoint, runtimeEndpoint)); err != nil {
		// The node must not be left without an agent for that.
		n.Log.Warn("the kubelet will let any pod use the private images that kernlet pulled", "cause", err)
	}
	own, kubelets, err := n.dirs().ByOwner()
	if err != nil {
		return err
	}
	if own.Len() == 0 {
		return n.handBack(own, kubelets, nil)
	}
	runtime, err := cri.Dial(runtimeEndpoint, runtimeEndpoint, runtimeTimeout, n.Log)
	if err != nil {
		return err
	}
	defer runtime.Close()
	live, err := runtime.Survey(ctx)
	holders, holdersErr := n.devices().Holders()
	if err := errors.Join(err, holdersErr); err != nil {
		return err
	}
	if err := removeEarlierRuns(ctx, runtime.Runtime, live, holders); err != nil {
		// The node must not be left without an agent for that.
		n.Log.Warn("the kubelet may reject a pod that has devices", "cause", err)
	}
	return n.handBack(own, kubelets, live)
}

func (n Node) handBack(own, kubelets sets.Set[types.UID], live []cri.LivePod) error {
	if own.Len() > 0 {
		for _, kind := range n.allRecords(createdSizes(live)) {
			if err := kind.Export(n.kubelet(), own, kubelets); err != nil {
				return err
			}
		}
	}
	return n.leave(own, kubelets)
}

// Abandon is for a node whose kubelet has started without a hand-back, as after a reboot. The kubelet's records are
// then newer than kernlet's.
func (n Node) Abandon() error {
	own, kubelets, err := n.dirs().ByOwner()
	if err != nil || own.Len() == 0 {
		return err
	}
	return n.leave(own, kubelets)
}

func (n Node) leave(own, kubelets sets.Set[types.UID]) (err error) {
	for uid := range own {
		if err := n.dirs().Disown(uid); err != nil {
			return err
		}
	}
	for uid := range own.Union(kubelets) {
		err = errors.Join(err, n.dirs().RemoveRecords(uid), n.volumesOf(uid).handBack())
	}
	return errors.Join(err, n.devices().Forget(), n.claims().Forget(), n.placement().Forget(),
		checkpoint.Disk(nil).Remove(n.own("static-pods.json")))
}

func createdSizes(pods []cri.LivePod) map[types.UID]podspec.Sizes {
	sizes := map[types.UID]podspec.Sizes{}
	for _, pod := range pods {
		sizes[pod.UID] = podspec.Sizes{}
		for _, ctr := range pod.Running {
			if !ctr.FromKubelet {
				sizes[pod.UID][ctr.Name] = ctr.Resources
			}
		}
	}
	return sizes
}
