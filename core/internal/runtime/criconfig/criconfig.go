// Package criconfig translates a pod's spec into the runtime's sandbox and container configs.
package criconfig

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/internal/sys/cgroup"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/podspec/envvars"
	"github.com/kernlet/kernlet/core/worker"
)

// Builder makes configs. Its fields are what they depend on of the node and its settings.
type Builder struct {
	ClusterDomain string
	CPUs          int
	MemoryBytes   int64
	// CFSPeriod is zero where CPU limits are not enforced.
	CFSPeriod time.Duration
	// HugePageSizes are as cgroups name them, such as 2MB.
	HugePageSizes []string
	// Unified holds cgroup v2 settings for every container.
	Unified map[string]string
	// SwapBytes is the swap that Burstable containers share, and ProtectMemory that of cgroup.Options.
	// Both are zero where the kernel cannot do it.
	SwapBytes     int64
	ProtectMemory bool
	// Throttling takes AllocatableBytes for the limit of a container that has none.
	Throttling       cgroup.Throttling
	AllocatableBytes int64
	cgroupV2         bool
	// Exclusive, if set, says whether a container has CPUs of its own.
	Exclusive func(pod types.UID, container string) bool
	// ThermalPaths are the CPUs' throttle counters, which are hidden since they leak what other pods do.
	ThermalPaths   []string
	SeccompDir     string
	SeccompDefault bool
	DefaultSysctls map[string]string
}

// OnThisMachine returns the builder with the fields set that follow from the CPUs and the kernel.
func (b Builder) OnThisMachine(kernel cgroup.Kernel, singleProcessOOMKill bool) Builder {
	b.CPUs, b.HugePageSizes, b.Unified = runtime.NumCPU(), kernel.HugePageSizes, map[string]string{}
	b.cgroupV2 = kernel.Unified
	b.ThermalPaths, _ = filepath.Glob("/sys/devices/system/cpu/cpu*/thermal_throttle")
	if kernel.Unified && !singleProcessOOMKill {
		b.Unified["memory.oom.group"] = "1"
	}
	if kernel.LimitsSwap {
		b.Unified["memory.swap.max"] = "0"
	} else {
		b.SwapBytes = 0
	}
	return b
}

// Sandbox is what was found or made for one sandbox.
type Sandbox struct {
	Attempt      uint32
	LogDir       string
	CgroupParent string
	DNS          *runtimeapi.DNSConfig
	// Users maps the pod's users and groups to the node's, if it has a user namespace.
	Users *runtimeapi.IDMapping
}

// Container is what was found or made for one run of a container.
type Container struct {
	podspec.Container
	Attempt uint32
	Crashes int
	Round   int
	Images  worker.Images
	Env     envvars.Variables
	Mounts  []*runtimeapi.Mount
	Devices []*runtimeapi.Device
	CDI     []string
	// Groups are added to those in the spec.
	Groups []int64
	// TargetID is the ID of the container whose processes it sees.
	TargetID string
	Users    *runtimeapi.IDMapping
	// Edits have the last word on the finished config.
	Edits []func(*runtimeapi.ContainerConfig) error
}

func podLabels(pod *v1.Pod) map[string]string {
	return map[string]string{
		cri.LabelPodName: pod.Name, cri.LabelPodNamespace: pod.Namespace, cri.LabelPodUID: string(pod.UID),
	}
}

// Identity is the part of a sandbox's config that only says whose it is, which is what a pull needs.
func Identity(pod *v1.Pod, attempt uint32) *runtimeapi.PodSandboxConfig {
	config := &runtimeapi.PodSandboxConfig{
		Metadata: &runtimeapi.PodSandboxMetadata{
			Name: pod.Name, Namespace: pod.Namespace, Uid: string(pod.UID), Attempt: attempt,
		},
		Labels:      map[string]string{},
		Annotations: map[string]string{},
	}
	maps.Copy(config.Labels, pod.Labels)
	maps.Copy(config.Labels, podLabels(pod))
	maps.Copy(config.Annotations, pod.Annotations)
	config.Annotations[cri.AnnotationFormat] = cri.Format
	return config
}

// Sandbox returns a sandbox's config.
func (b Builder) Sandbox(pod *v1.Pod, sandbox Sandbox) (*runtimeapi.PodSandboxConfig, error) {
	config := Identity(pod, sandbox.Attempt)
	config.LogDirectory, config.DnsConfig = sandbox.LogDir, sandbox.DNS
	if !pod.Spec.HostNetwork {
		var err error
		if config.Hostname, err = podspec.Hostname(pod, b.ClusterDomain); err != nil {
			return nil, err
		}
	}
	for _, c := range podspec.Containers(pod) {
		for _, port := range c.Ports {
			if c.Role == podspec.App || c.Role == podspec.Sidecar {
				config.PortMappings = append(config.PortMappings, &runtimeapi.PortMapping{
					Protocol:      runtimeapi.Protocol(runtimeapi.Protocol_value[string(port.Protocol)]),
					ContainerPort: port.ContainerPort, HostPort: port.HostPort, HostIp: port.HostIP,
				})
			}
		}
	}
	b.completeSandbox(config, pod, sandbox)
	return config, nil
}

// LogName is a container's log file, below its pod's log folder.
func LogName(container string, attempt uint32) string {
	return filepath.Join(container, strconv.FormatUint(uint64(attempt), 10)+".log")
}

// Container returns a container's config.
func (b Builder) Container(pod *v1.Pod, c Container) (*runtimeapi.ContainerConfig, error) {
	config := &runtimeapi.ContainerConfig{
		Metadata: &runtimeapi.ContainerMetadata{Name: c.Name, Attempt: c.Attempt},
		Image:    &runtimeapi.ImageSpec{Image: c.Images.Ref, UserSpecifiedImage: c.Image},
		Command:  c.Env.ExpandAll(c.Command), Args: c.Env.ExpandAll(c.Args), WorkingDir: c.WorkingDir,
		Mounts: c.Mounts, Devices: c.Devices, Labels: podLabels(pod), Annotations: annotations(pod, c),
		LogPath: LogName(c.Name, c.Attempt), Stdin: c.Stdin, StdinOnce: c.StdinOnce, Tty: c.TTY,
	}
	config.Labels[cri.LabelContainerName] = c.Name
	for _, name := range c.Env.Names() {
		config.Envs = append(config.Envs, &runtimeapi.KeyValue{Key: name, Value: []byte(c.Env[name])})
	}
	for _, name := range c.CDI {
		config.CDIDevices = append(config.CDIDevices, &runtimeapi.CDIDevice{Name: name})
	}
	if c.Lifecycle != nil && c.Lifecycle.StopSignal != nil {
		name := strings.NewReplacer("+", "PLUS", "-", "MINUS").Replace(string(*c.Lifecycle.StopSignal))
		config.StopSignal = runtimeapi.Signal(runtimeapi.Signal_value["SIGNAL_"+name])
	}
	err := b.completeContainer(config, pod, c)
	for _, edit := range c.Edits {
		if err == nil {
			err = edit(config)
		}
	}
	return config, err
}

func annotations(pod *v1.Pod, c Container) map[string]string {
	all := map[string]string{
		cri.AnnotationFormat:        cri.Format,
		cri.AnnotationHash:          c.Hash(),
		cri.AnnotationRestartCount:  strconv.FormatUint(uint64(c.Attempt), 10),
		cri.AnnotationCrashes:       strconv.Itoa(c.Crashes),
		cri.AnnotationMessagePath:   c.TerminationMessagePath,
		cri.AnnotationMessagePolicy: string(c.TerminationMessagePolicy),
		cri.AnnotationResources: asJSON(v1.ResourceRequirements{
			Requests: c.Resources.Requests, Limits: c.Resources.Limits,
		}),
	}
	if pod.Spec.Resources != nil {
		limits := v1.ResourceList{} // an empty one says more than null
		maps.Copy(limits, pod.Spec.Resources.Limits)
		all[cri.AnnotationPodLimits] = asJSON(limits)
	}
	if c.Round > 0 {
		all[cri.AnnotationRound] = strconv.Itoa(c.Round)
	}
	if grace := pod.Spec.TerminationGracePeriodSeconds; grace != nil {
		all[cri.AnnotationGrace] = strconv.FormatInt(*grace, 10)
	}
	if grace := pod.DeletionGracePeriodSeconds; grace != nil {
		all[cri.AnnotationDeletionGrace] = strconv.FormatInt(*grace, 10)
	}
	if c.Lifecycle != nil && c.Lifecycle.PreStop != nil {
		all[cri.AnnotationPreStop] = asJSON(c.Lifecycle.PreStop)
	}
	if len(c.Ports) > 0 {
		all[cri.AnnotationPorts] = asJSON(c.Ports)
	}
	return all
}

// asJSON takes only types that always marshal.
func asJSON[T v1.ResourceRequirements | v1.ResourceList | *v1.LifecycleHandler | []v1.ContainerPort](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func isSet(flag *bool) bool { return flag != nil && *flag }
