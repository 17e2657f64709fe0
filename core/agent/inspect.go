package agent

// This file lends the agent's own checks to a command that runs beside another agent. None of them changes anything.

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/internal/cluster/certs"
	"github.com/kernlet/kernlet/core/internal/cluster/kube"
	"github.com/kernlet/kernlet/core/internal/cluster/node"
	"github.com/kernlet/kernlet/core/internal/plugin/pluginhost"
	"github.com/kernlet/kernlet/core/internal/plugin/volumes"
	"github.com/kernlet/kernlet/core/internal/pod/admit"
	"github.com/kernlet/kernlet/core/internal/pod/userns"
	"github.com/kernlet/kernlet/core/internal/runtime/credentials"
	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/internal/source"
	"github.com/kernlet/kernlet/core/internal/source/manifest"
	"github.com/kernlet/kernlet/core/internal/sys/cgroup"
	"github.com/kernlet/kernlet/core/internal/sys/kernel"
	"github.com/kernlet/kernlet/core/textfile"
)

// OldestMinor is the oldest release of Kubernetes 1 that kernlet supports.
const OldestMinor = int(node.OldestLevel)

// InspectHost returns what would stop the agent on this machine, by the setting or feature that it concerns.
func InspectHost(c *config.Config) map[string]error {
	const proc kernel.Proc = "/proc"
	problems := map[string]error{}
	note := func(key string, err error) {
		if err != nil {
			problems[key] = err
		}
	}
	if c.Node.FailSwapOn {
		note("node.fail_swap_on", proc.CheckNoSwap())
	}
	if c.Node.FailCgroupV1 && cgroup.IsV1() {
		note("node.fail_cgroup_v1", errors.New("the machine uses cgroup v1"))
	}
	if c.Node.ProtectKernelDefaults {
		note("node.protect_kernel_defaults", proc.Tune(true))
	}
	_, err := credentials.New(credentialOptions(c))
	note("images.credential_provider_config", err)
	_, err = userns.HostPool()
	note("user namespaces", err)
	return problems
}

// InspectPlugins launches each plugin only to check its settings. It returns the volume types of those that answered.
func InspectPlugins(ctx context.Context, c *config.Config, pluginDir string) (volumeTypes []string, _ error) {
	specs, folderErr := pluginFolder(pluginDir, &config.PluginSecrets{}).Read()
	options := pluginOptions(c, hclog.NewNullLogger(), prometheus.NewRegistry())
	provided, err := pluginhost.Validate(ctx, options, append(pluginSpecs(c.Plugins), specs...))
	return provided[pluginhost.Volume], errors.Join(folderErr, err)
}

// Runtime is what a container runtime says of itself.
type Runtime struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// CgroupDriver is empty if the runtime does not say.
	CgroupDriver string `json:"cgroupDriver,omitempty"`
}

// InspectRuntime asks the configured runtime, and does not wait for one that is away.
func InspectRuntime(ctx context.Context, c config.Runtime) (Runtime, error) {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client, err := cri.Dial(c.Endpoint, c.ImageEndpoint, patience, hclog.NewNullLogger())
	if err != nil {
		return Runtime{}, err
	}
	defer client.Close()
	if err := client.Greet(ctx); err != nil {
		return Runtime{}, errors.New(cri.Message(err))
	}
	driver, err := client.CgroupDriver(ctx, "", hclog.NewNullLogger())
	return Runtime{Name: client.Facts().Name, Version: client.Facts().Version, CgroupDriver: driver}, err
}

// Manifest is a file of static pods.
type Manifest struct {
	Path string
	Pods []*v1.Pod
	Err  error
}

// InspectManifests reads the files at static_pods.path. clashes tells of pods that several of them define.
func InspectManifests(c *config.Config) (files []Manifest, clashes error) {
	paths, err := source.Manifests(c.StaticPods.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // the agent waits for its folder to appear
	} else if err != nil {
		return []Manifest{{Path: c.StaticPods.Path, Err: err}}, nil //nolint:nilerr // it is the folder's own finding
	}
	defined := map[string][]manifest.Pod{}
	for _, path := range paths {
		text, err := textfile.Read(path, manifest.MaxBytes)
		if err == nil {
			defined[path], err = manifest.Parse(path, text, c.Node.Name)
		}
		file := Manifest{Path: path, Err: err}
		for _, pod := range defined[path] {
			file.Pods = append(file.Pods, pod.Pod)
		}
		files = append(files, file)
	}
	return files, source.Clashes(defined)
}

// HostObjection returns a function that says why this machine would reject a pod, or gives the empty text.
func HostObjection(c *config.Config) func(*v1.Pod) string {
	return admit.HostRules(c.Pods.AllowedUnsafeSysctls).Objection
}

// AnyHostObjection is HostObjection without what depends on a machine's kernel and settings.
func AnyHostObjection(pod *v1.Pod) string { return admit.AnyHostRules(pod).Objection(pod) }

// VolumeTypes returns those that a volume needs a plugin for. A claim needs that of its PersistentVolume instead.
func VolumeTypes(volume v1.Volume) (needed []string) {
	_ = volumes.CheckTypes(&v1.Pod{Spec: v1.PodSpec{Volumes: []v1.Volume{volume}}}, func(volumeType string) bool {
		needed = append(needed, volumeType)
		return true
	})
	return needed
}

// OpenAPI connects with the credentials that an agent would start with, and neither bootstraps nor rotates.
func OpenAPI(kubeconfig, certDir string) (*kube.Client, error) {
	settings, err := certs.Current(kubeconfig, certDir)
	if err != nil {
		return nil, err
	}
	settings.QPS, settings.Burst, settings.UserAgent = 20, 40, "kernlet-preflight ("+runtime.GOOS+")"
	return kube.New(settings)
}
