package handover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/internal/source"
	"github.com/kernlet/kernlet/core/podspec"
)

// Casualty is a pod that would not go on as it is under the kubelet.
type Casualty struct {
	Pod, Cause string
}

// Casualties changes nothing, and the agent may be running.
func (n Node) Casualties(ctx context.Context, runtimeEndpoint string) ([]Casualty, error) {
	runtime, err := cri.Dial(runtimeEndpoint, runtimeEndpoint, runtimeTimeout, n.Log)
	if err != nil {
		return nil, err
	}
	defer runtime.Close()
	live, err := runtime.Survey(ctx)
	devices, devicesErr := n.devices().Native()
	holders, _ := n.devices().Holders() // it fails as Native does
	claims, claimsErr := n.claims().Native()
	inheritance, _ := source.LoadInheritance(n.inheritance(), nil) // without it, more pods are named
	var all []Casualty
	for _, pod := range live {
		harm := func(format string, name string) {
			all = append(all, Casualty{pod.Namespace + "/" + pod.Name, fmt.Sprintf(format, name)})
		}
		if pod.Source == podspec.File && !pod.FromKubelet && !pod.FixedUID && !inheritance.Has(pod.UID) {
			harm("it will be replaced, since the kubelet gives this static pod another UID than %s", string(pod.UID))
		}
		for _, ctr := range pod.Running {
			if podspec.IsVersion1Hash(ctr.Hash) {
				harm("container %s will restart, since an earlier release of kernlet started it", ctr.Name)
			}
			if copies := n.volumesOf(pod.UID).copies(ctr.Name); len(copies) > 0 && !ctr.FromKubelet {
				harm("volume %s has another mount inside it, and will lose its files until the container restarts",
					strings.Join(copies, ", "))
			}
		}
		if foreign := n.volumesOf(pod.UID).foreign(); len(foreign) > 0 && !pod.FromKubelet {
			harm("volume %s comes from a kernlet plugin, and the kubelet may fail to use or remove it",
				strings.Join(foreign, ", "))
		}
		if plugin, has := devices[pod.UID]; has {
			harm("its devices come from the kernlet plugin %s, which the kubelet cannot use", plugin)
		} else if idle := idleHolders(pod, holders); len(idle) > 0 {
			harm("it may be rejected, since container %s has devices and is not running", strings.Join(idle, ", "))
		}
		if plugin, has := claims[pod.UID]; has {
			harm("its claim comes from the kernlet plugin %s, so the kubelet cannot finish deleting it", plugin)
		}
	}
	slices.SortStableFunc(all, func(a, b Casualty) int { return strings.Compare(a.Pod, b.Pod) })
	return all, errors.Join(err, devicesErr, claimsErr)
}
