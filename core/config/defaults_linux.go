package config

import (
	"path/filepath"

	"k8s.io/apimachinery/pkg/api/resource"
)

// The folders that the kubelet uses.
const (
	DefaultRootDir = "/var/lib/kubelet"
	SystemLogDir   = "/var/log"
)

const (
	defaultRuntimeEndpoint = "unix:///run/containerd/containerd.sock"
	endpointScheme         = "unix://"
	hasCgroups             = true
)

func defaultPodResourcesEndpoint(root string) string {
	return endpointScheme + filepath.Join(root, "pod-resources", "kubelet.sock")
}

func defaultPodsAPIEndpoint(root string) string {
	return endpointScheme + filepath.Join(root, "pods-api", "pods-api.sock")
}

func defaultHardEviction() map[string]Threshold {
	return map[string]Threshold{
		"memory.available":   {Quantity: resource.MustParse("100Mi")},
		"nodefs.available":   {Percent: 10},
		"nodefs.inodesFree":  {Percent: 5},
		"imagefs.available":  {Percent: 15},
		"imagefs.inodesFree": {Percent: 5},
	}
}
