package node

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const attachDetachAnnotation = "volumes.kubernetes.io/controller-managed-attach-detach"

// facts is all that this node knows of itself. A nil list is not known yet, and leaves the stored one alone.
type facts struct {
	// New sets these, and they never change.
	identity              Identity
	info                  v1.NodeSystemInfo
	capacity, allocatable v1.ResourceList
	// readLevel sets level.
	level Level
	// watchRuntime sets runtime, and watchImages images.
	runtime runtimeState
	images  []v1.ContainerImage
	// watchAddresses sets addressing, the plugin's answer for a node whose addresses were addressedFrom.
	addressing      *Addressing
	addressedFrom   []v1.NodeAddress
	addressingFails bool
	// SetDevices, SetPressure and SetShuttingDown set these.
	devices      map[v1.ResourceName]deviceCount
	pressure     []v1.NodeConditionType
	shuttingDown bool
}

type deviceCount struct{ all, healthy int64 }

// compose returns the node as it should be. Without a stored node that is the one to register,
// and its conditions' times carry on from previous.
func (f *facts) compose(stored, previous *v1.Node, now time.Time) *v1.Node {
	node := stored.DeepCopy()
	if stored == nil {
		node = f.unregistered()
		if previous != nil {
			node.Status.Conditions = slices.Clone(previous.Status.Conditions)
		}
	}
	if len(node.Spec.PodCIDRs) == 0 && len(f.identity.PodCIDRs) > 0 {
		node.Spec.PodCIDR, node.Spec.PodCIDRs = f.identity.PodCIDRs[0], f.identity.PodCIDRs
	}
	node.Labels = merged(node.Labels, map[string]string{
		v1.LabelOSStable: runtime.GOOS, v1.LabelArchStable: runtime.GOARCH,
		"beta.kubernetes.io/os": runtime.GOOS, "beta.kubernetes.io/arch": runtime.GOARCH,
	})
	node.Labels = merged(node.Labels, osLabels(f.info))
	node.Annotations = merged(node.Annotations, f.identity.Annotations)
	node.Annotations[attachDetachAnnotation] = "true"
	status := &node.Status
	if a := f.addressing; a != nil {
		maps.Copy(node.Labels, a.Labels)
		maps.Copy(node.Annotations, a.Annotations)
		maps.DeleteFunc(node.Annotations, func(key, _ string) bool { return slices.Contains(a.RemoveAnnotations, key) })
		// Addresses that a cloud controller has written since stay until the plugin has seen them.
		if len(status.Addresses) == 0 || slices.Equal(status.Addresses, f.addressedFrom) {
			status.Addresses = a.Addresses
		}
	}
	f.composeResources(status)
	status.DaemonEndpoints.KubeletEndpoint.Port = f.identity.Port
	version := cmp.Or(f.runtime.version, status.NodeInfo.ContainerRuntimeVersion)
	status.NodeInfo = f.info
	status.NodeInfo.KubeletVersion, status.NodeInfo.ContainerRuntimeVersion = f.level.Version(f.identity.Release), version
	status.DeclaredFeatures = f.identity.DeclaredFeatures
	if f.runtime.version != "" {
		status.RuntimeHandlers, status.Features = f.runtime.handlers, f.runtime.features
	}
	if f.images != nil {
		status.Images = f.images
	}
	f.composeConditions(status, metav1.NewTime(now.Truncate(time.Second)))
	return node
}

func (f *facts) unregistered() *v1.Node {
	id := f.identity
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: id.Name, Labels: merged(map[string]string{v1.LabelHostname: id.Name}, id.Labels)},
		Spec:       v1.NodeSpec{Taints: slices.Clone(id.Taints), ProviderID: id.ProviderID},
	}
	if f.addressing != nil {
		node.Spec.ProviderID = cmp.Or(id.ProviderID, f.addressing.ProviderID)
		for _, taint := range f.addressing.Taints {
			if !slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.MatchTaint(&taint) }) {
				node.Spec.Taints = append(node.Spec.Taints, taint)
			}
		}
	}
	return node
}

// composeResources keeps the extended resources that an operator has patched into the capacity.
func (f *facts) composeResources(status *v1.NodeStatus) {
	maps.DeleteFunc(status.Capacity, func(name v1.ResourceName, _ resource.Quantity) bool { return !isExtended(name) })
	status.Allocatable = merged(maps.Clone(status.Capacity), f.allocatable)
	status.Capacity = merged(status.Capacity, f.capacity)
	for name, count := range f.devices {
		status.Capacity[name] = *resource.NewQuantity(count.all, resource.DecimalSI)
		status.Allocatable[name] = *resource.NewQuantity(count.healthy, resource.DecimalSI)
	}
}

// differs reports whether the parts that a status write carries differ.
func differs(a, b *v1.Node) bool {
	return !maps.Equal(a.Labels, b.Labels) || !maps.Equal(a.Annotations, b.Annotations) ||
		!equality.Semantic.DeepEqual(a.Status, b.Status)
}

func merged[M ~map[K]V, K comparable, V any](into, from M) M {
	if into == nil {
		into = M{}
	}
	maps.Copy(into, from)
	return into
}
