package config

import "k8s.io/apimachinery/pkg/api/resource"

// The folders that the kubelet uses.
const (
	DefaultRootDir = `C:\var\lib\kubelet`
	SystemLogDir   = `C:\var\log`
)

const (
	defaultRuntimeEndpoint = "npipe:////./pipe/containerd-containerd"
	endpointScheme         = "npipe://"
	hasCgroups             = false
)

func defaultPodResourcesEndpoint(string) string { return "npipe:////./pipe/kubelet-pod-resources" }

func defaultPodsAPIEndpoint(string) string { return "npipe:////./pipe/kubelet-pods-api" }

func defaultHardEviction() map[string]Threshold {
	return map[string]Threshold{
		"memory.available":  {Quantity: resource.MustParse("500Mi")},
		"nodefs.available":  {Percent: 10},
		"imagefs.available": {Percent: 15},
	}
}
