package agent

import (
	"context"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/trace"
	v1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kubelet/config/v1"

	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/internal/pod/admit"
	"github.com/kernlet/kernlet/core/internal/pod/env"
	"github.com/kernlet/kernlet/core/internal/pod/hooks"
	"github.com/kernlet/kernlet/core/internal/pod/poddir"
	"github.com/kernlet/kernlet/core/internal/pod/probe"
	"github.com/kernlet/kernlet/core/internal/pod/runner"
	"github.com/kernlet/kernlet/core/internal/pod/userns"
	"github.com/kernlet/kernlet/core/internal/runtime/credentials"
	"github.com/kernlet/kernlet/core/internal/runtime/criconfig"
	"github.com/kernlet/kernlet/core/internal/runtime/images"
	"github.com/kernlet/kernlet/core/internal/source/manifest"
	"github.com/kernlet/kernlet/core/internal/sys/cgroup"
	"github.com/kernlet/kernlet/core/internal/sys/tracing"
)

// podHooks lists what each pod holds while it runs.
func (a *agent) podHooks(cgroups *cgroup.Tree, userIDs userns.Range, clients pluginClients) hooks.List {
	return hooks.List{
		hooks.Cgroup(cgroups),
		hooks.UserNamespace(userns.New(podDirs(a.config).Pods, userIDs, uint32(a.config.Pods.UserNamespaceIDs))),
		hooks.Placement(clients.placement, clients.cpusets),
		hooks.Devices(clients.devices),
		hooks.Claims(clients.claims),
		hooks.Volumes(clients.volumes),
	}
}

func (a *agent) newRunners(
	ctx context.Context, front frontend, cgroups *cgroup.Tree, upkeep upkeepParts,
) (*runner.Factory, error) {
	cluster, clients := front.cluster, front.clients
	c, logins := a.config, credentialOptions(a.config)
	logins.Objects, logins.Events, logins.Log = cluster.objects, cluster.events, a.log
	keyring, err := credentials.New(logins)
	if err != nil {
		return nil, err
	}
	userIDs, err := userns.HostPool()
	if err != nil {
		return nil, err
	}
	tracer, err := a.openTracer(ctx)
	if err != nil {
		return nil, err
	}
	probes, services := prometheus.NewRegistry(), env.NewServices()
	front.server.Handle("/metrics/probes", promhttp.HandlerFor(probes, promhttp.HandlerOpts{}))
	if cluster.client != nil {
		a.loop(func(ctx context.Context) { services.Follow(ctx, cluster.client) })
	}
	admitter := admit.New(admit.Options{
		Rules: admit.HostRules(c.Pods.AllowedUnsafeSysctls), Checks: upkeep.checks,
		Node: cluster.node, Terminate: front.pods.pool.Terminate,
	})
	a.loop(func(ctx context.Context) { cluster.node.Watch(ctx, func(*v1.Node) { admitter.NodeChanged() }) })
	a.measureTable("admitted", admitter.Len)

	return runner.New(runner.Options{
		Runtime: a.runtime, Dirs: podDirs(c), Admitter: admitter, Hooks: a.podHooks(cgroups, userIDs, clients),
		Cgroups: cgroups,
		Config: criconfig.Builder{
			ClusterDomain: c.Cluster.Domain, MemoryBytes: cluster.node.Node().Status.Capacity.Memory().Value(),
			SeccompDir: filepath.Join(c.Node.RootDir, "seccomp"), SeccompDefault: c.Pods.SeccompDefault,
			CFSPeriod: cgroups.CFSPeriod, DefaultSysctls: c.Pods.DefaultSysctls,
			SwapBytes: a.podSwap(cluster.node.Node()), ProtectMemory: cgroups.ProtectMemory,
			Throttling: cgroups.Throttling, AllocatableBytes: cluster.node.Node().Status.Allocatable.Memory().Value(),
			Exclusive: clients.placement.Exclusive,
		}.OnThisMachine(cgroups.Kernel, c.Pods.SingleProcessOOMKill),
		Images: images.New(images.Options{
			Store: a.runtime.Images, Credentials: keyring.For, Events: cluster.events, Pulled: cluster.node.ImagesChanged,
			MaxParallel: c.Images.MaxParallelPulls, QPS: c.Images.PullQPS, Burst: c.Images.PullBurst,
			Verification: verification(c.Images), Records: upkeep.pulls, Runtime: a.runtime.Runtime,
		}),
		Prober: probe.Prober{
			Runtime: a.runtime.Runtime, Events: cluster.events, Metrics: probe.NewMetrics(probes),
			Level: func() string { return cluster.node.Level().String() }, Epoch: time.Now(),
		},
		Machine: cluster.node, DNS: clients.dns, Client: cluster.client, Objects: cluster.objects, Services: services.For,
		VolumePath: clients.volumes.Path, Events: cluster.events, Metrics: a.metrics,
		Tracer: tracer, Log: a.log.Named("pods"),
	}), nil
}

// openTracer returns nil on a node without tracing.
func (a *agent) openTracer(ctx context.Context) (trace.Tracer, error) {
	c := a.config
	if c.Tracing.Endpoint == "" {
		return nil, nil
	}
	tracer, flush, err := tracing.Open(ctx, tracing.Options{
		Endpoint: c.Tracing.Endpoint, PerMillion: c.Tracing.PodsPerMillion, Node: c.Node.Name, Log: a.log.Named("tracing"),
	})
	a.loop(func(ctx context.Context) { <-ctx.Done(); flush() })
	return tracer, err
}

func (a *agent) podSwap(node *v1.Node) int64 {
	if swap := node.Status.NodeInfo.Swap; swap != nil && a.config.Pods.Swap == "limited" {
		return *swap.Capacity
	}
	return 0
}

func podDirs(c *config.Config) poddir.Layout {
	return poddir.Layout{
		Pods: filepath.Join(c.Node.RootDir, "pods"), Logs: c.ContainerLogs.Dir, Links: c.ContainerLogs.LinkDir,
	}
}

func verification(c config.Images) images.Verification {
	return images.Verification{
		Pulled:    c.CredentialsVerification != "never_verify",
		Preloaded: c.CredentialsVerification != "never_verify_preloaded", Allowlist: c.VerificationAllowlist,
	}
}

func credentialOptions(c *config.Config) credentials.Options {
	return credentials.Options{
		DockerConfigs: credentials.DockerConfigs(c.Node.RootDir), Decode: manifest.Decode[configv1.CredentialProviderConfig],
		ProviderConfig: c.Images.CredentialProviderConfig, ProviderBinDir: c.Images.CredentialProviderBinDir,
	}
}
