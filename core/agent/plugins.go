package agent

import (
	"context"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/internal/cluster/events"
	"github.com/kernlet/kernlet/core/internal/plugin/claims"
	"github.com/kernlet/kernlet/core/internal/plugin/devices"
	"github.com/kernlet/kernlet/core/internal/plugin/dns"
	"github.com/kernlet/kernlet/core/internal/plugin/placement"
	"github.com/kernlet/kernlet/core/internal/plugin/volumes"
	"github.com/kernlet/kernlet/core/internal/runtime/cpusets"
	"github.com/kernlet/kernlet/core/internal/serve/podresources"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/worker"
)

type pluginClients struct {
	dns       *dns.Resolver
	volumes   *volumes.Manager
	claims    *claims.Manager
	devices   *devices.Manager
	placement *placement.Manager
	cpusets   *cpusets.Keeper
}

// newPluginClients comes before the plugins start, so that each client hears of its own.
func (a *agent) newPluginClients(
	ctx context.Context, cluster clusterParts, pods podParts,
) (clients pluginClients, err error) {
	if err := a.takeRecords(); err != nil {
		return clients, err
	}
	c, dir := a.config, filepath.Join(a.config.Node.RootDir, "kernlet")
	clients.dns = dns.New(dns.Options{
		Plugins: a.plugins, ClusterDNS: c.Cluster.DNS, ClusterDomain: c.Cluster.Domain,
		Node: events.Node(c.Node.Name), NodeIPs: cluster.node.HostIPs, Events: cluster.events,
	})
	clients.volumes = volumes.New(a.plugins, volumes.Options{
		RootDir: c.Node.RootDir, Client: cluster.client, Objects: cluster.objects, SELinuxMount: c.Pods.SELinuxMount,
		Node: cluster.node.Node, WatchNode: cluster.node.Watch,
		Events: cluster.events, Log: a.log.Named("volumes"), Metrics: a.metrics,
		Reject: func(uid types.UID, reason, message string) {
			pods.pool.Terminate(uid, worker.Termination{Reason: reason, Message: message})
		},
	})
	if clients.claims, err = claims.New(claims.Options{
		Dir: filepath.Join(dir, "claims"), Plugins: a.plugins, Client: cluster.client, Node: cluster.node.Node,
		Changed: pods.pool.Retry, Log: a.log.Named("claims"),
	}); err != nil {
		return clients, err
	}
	if clients.devices, err = devices.New(devices.Options{
		Dir: filepath.Join(dir, "devices"), Plugins: a.plugins, Publish: cluster.node.SetDevices,
		Changed: pods.pool.Retry, Log: a.log.Named("devices"),
	}); err != nil {
		return clients, err
	}
	log, changed := a.log.Named("placement"), &notify.Signal{}
	if clients.placement, err = placement.New(placement.Options{
		Dir: filepath.Join(dir, "placement"), Plugins: a.plugins, Devices: clients.devices,
		System:           os.DirFS("/sys/devices/system"),
		ReservedMilliCPU: c.Node.SystemReserved.Cpu().MilliValue() + c.Node.KubeReserved.Cpu().MilliValue(),
		Changed:          changed.Notify, Retry: pods.pool.Retry, Events: cluster.events, Log: log,
	}); err != nil {
		return clients, err
	}
	clients.placement.RegisterMetrics(a.metrics)
	clients.cpusets = &cpusets.Keeper{Runtime: a.runtime.Runtime, Source: clients.placement, Changed: changed, Log: log}
	server, err := podresources.Listen(ctx, podresources.Options{
		Endpoint: c.PodResources.Endpoint, QPS: c.PodResources.QPS, Burst: c.PodResources.Burst,
		Pods: pods.statuses.Active, Devices: clients.devices, Claims: clients.claims,
		Placement: clients.placement, Metrics: a.metrics,
	})
	if err != nil {
		return clients, err
	}
	a.loop(clients.dns.CheckHost, clients.volumes.Run, clients.claims.Run, clients.devices.Run, clients.cpusets.Run)
	a.services = append(a.services, server.Serve)
	return clients, nil
}
