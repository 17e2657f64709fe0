package devices

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	kubeletapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/kernlet/kernlet/core/internal/sys/kubeletstate"
)

// Records is the manager's folder, for use while no manager runs.
type Records struct {
	Dir string
	// Bridge is the name of the plugin that serves the kubelet's device plugins.
	Bridge string
}

// Import copies what the kubelet has granted those pods.
func (r Records) Import(kubelet kubeletstate.Root, pods sets.Set[types.UID]) error {
	theirs, err := kubelet.Devices()
	if err != nil {
		return err
	}
	grants, known := map[types.UID][]grant{}, inventory{}
	for name, ids := range theirs.RegisteredDevices {
		known[v1.ResourceName(name)] = map[string]device{}
		for _, id := range ids {
			known[v1.ResourceName(name)][id] = device{Healthy: true}
		}
	}
	for _, entry := range theirs.PodDeviceEntries {
		g, err := r.grantFrom(entry)
		if err != nil {
			return fmt.Errorf("the kubelet's devices of the pod with UID %s: %w", entry.PodUID, err)
		}
		if uid := types.UID(entry.PodUID); pods.Has(uid) && !g.incomplete() {
			grants[uid] = append(grants[uid], g)
		}
		noteNodes(known[g.Resource], entry.DeviceIDs)
	}
	files := store{r.Dir}
	for uid, held := range grants {
		err = errors.Join(err, files.saveGrants(uid, held))
	}
	if _, missing := os.Stat(files.inventoryPath()); missing != nil && len(known) > 0 {
		err = errors.Join(err, files.saveInventory(known))
	}
	return err
}

func noteNodes(devices map[string]device, granted kubeletstate.IDsByNode) {
	for _, node := range slices.Sorted(maps.Keys(granted)) {
		for _, id := range granted[node] {
			if d, listed := devices[id]; listed && node != kubeletstate.NoNode && !slices.Contains(d.NUMANodes, node) {
				d.NUMANodes = append(d.NUMANodes, node)
				devices[id] = d
			}
		}
	}
}

func (r Records) grantFrom(entry kubeletstate.DeviceGrant) (grant, error) {
	var reply kubeletapi.ContainerAllocateResponse
	err := proto.Unmarshal(entry.AllocResp, &reply)
	g := grant{
		Container: entry.ContainerName, Resource: v1.ResourceName(entry.ResourceName), Plugin: r.Bridge,
		IDs: sets.List(sets.New(slices.Concat(slices.Collect(maps.Values(entry.DeviceIDs))...)...)),
		Env: reply.GetEnvs(), Annotations: reply.GetAnnotations(),
		// The kubelet does not record this. The bridge passes the call on only to a plugin that wants it.
		PreStart: true,
	}
	for _, m := range reply.GetMounts() {
		g.Mounts = append(g.Mounts, mount{m.GetHostPath(), m.GetContainerPath(), m.GetReadOnly()})
	}
	for _, n := range reply.GetDevices() {
		g.Nodes = append(g.Nodes, deviceSpec{n.GetHostPath(), n.GetContainerPath(), n.GetPermissions()})
	}
	for _, cdi := range reply.GetCdiDevices() {
		g.CDIIDs = append(g.CDIIDs, cdi.GetName())
	}
	return g, err
}

// Export writes the kubelet's entries for those pods, and keeps only those of the kubelet's own.
func (r Records) Export(kubelet kubeletstate.Root, pods, kubelets sets.Set[types.UID]) error {
	theirs, err := kubelet.Devices()
	grants, _, grantsErr := store{r.Dir}.loadGrants()
	resources, inventoryErr := store{r.Dir}.loadInventory()
	if err := errors.Join(err, grantsErr, inventoryErr); err != nil {
		return err
	}
	if len(grants)+len(resources)+len(theirs.PodDeviceEntries) == 0 {
		return nil
	}
	theirs.PodDeviceEntries = slices.DeleteFunc(theirs.PodDeviceEntries, func(entry kubeletstate.DeviceGrant) bool {
		return !kubelets.Has(types.UID(entry.PodUID))
	})
	if theirs.RegisteredDevices == nil {
		theirs.RegisteredDevices = map[string][]string{}
	}
	for name, known := range resources {
		theirs.RegisteredDevices[string(name)] = slices.Sorted(maps.Keys(known.devices))
	}
	for _, uid := range sets.List(pods) {
		for _, g := range grants[uid] {
			entry, err := g.forKubelet(uid, resources[g.Resource])
			if err != nil {
				return err
			}
			theirs.PodDeviceEntries = append(theirs.PodDeviceEntries, entry)
		}
	}
	return kubelet.SaveDevices(theirs)
}

func (g grant) forKubelet(pod types.UID, known *resource) (kubeletstate.DeviceGrant, error) {
	reply := &kubeletapi.ContainerAllocateResponse{Envs: g.Env, Annotations: g.Annotations}
	for _, m := range g.Mounts {
		reply.Mounts = append(reply.Mounts,
			&kubeletapi.Mount{HostPath: m.Host, ContainerPath: m.Container, ReadOnly: m.ReadOnly})
	}
	for _, n := range g.Nodes {
		reply.Devices = append(reply.Devices,
			&kubeletapi.DeviceSpec{HostPath: n.Host, ContainerPath: n.Container, Permissions: n.Permissions})
	}
	for _, name := range g.CDIIDs {
		reply.CdiDevices = append(reply.CdiDevices, &kubeletapi.CDIDevice{Name: name})
	}
	ids := kubeletstate.IDsByNode{}
	for _, id := range g.IDs {
		nodes := []int64{kubeletstate.NoNode}
		if known != nil && len(known.devices[id].NUMANodes) > 0 {
			nodes = known.devices[id].NUMANodes
		}
		for _, node := range nodes {
			ids[node] = append(ids[node], id)
		}
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(reply)
	return kubeletstate.DeviceGrant{
		PodUID: string(pod), ContainerName: g.Container, ResourceName: string(g.Resource), DeviceIDs: ids,
		AllocResp: encoded,
	}, err
}

// Native returns, by pod, a plugin that has granted it devices and that the kubelet cannot use.
func (r Records) Native() (map[types.UID]string, error) {
	grants, _, err := store{r.Dir}.loadGrants()
	plugins := map[types.UID]string{}
	for uid, held := range grants {
		for _, g := range held {
			if g.Plugin != r.Bridge {
				plugins[uid] = g.Plugin
			}
		}
	}
	return plugins, err
}

// Holders returns the names of each pod's containers that have devices.
func (r Records) Holders() (map[types.UID]sets.Set[string], error) {
	grants, _, err := store{r.Dir}.loadGrants()
	holders := map[types.UID]sets.Set[string]{}
	for uid, held := range grants {
		holders[uid] = sets.New[string]()
		for _, g := range held {
			holders[uid].Insert(g.Container)
		}
	}
	return holders, err
}

// Forget removes the records, which the kubelet is about to outdate.
func (r Records) Forget() error { return os.RemoveAll(r.Dir) }
