package agent

import (
	"runtime"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/internal/cluster/certs"
	"github.com/kernlet/kernlet/core/internal/cluster/events"
	"github.com/kernlet/kernlet/core/internal/cluster/kube"
	"github.com/kernlet/kernlet/core/internal/cluster/node"
	"github.com/kernlet/kernlet/core/internal/cluster/objects"
	"github.com/kernlet/kernlet/core/internal/plugin/nodeip"
	"github.com/kernlet/kernlet/core/internal/pod/support"
)

type clusterParts struct {
	// client is nil on a standalone node.
	client  *kube.Client
	objects *objects.Cache
	events  *events.Sink
	node    *node.Manager
}

func (a *agent) newCluster() (cluster clusterParts, err error) {
	c := a.config
	if c.Cluster.Kubeconfig != "" {
		identity, err := certs.NewClient(certs.ClientOptions{
			Node: c.Node.Name, Dir: c.Certificates.Dir,
			Kubeconfig: c.Cluster.Kubeconfig, Bootstrap: c.Cluster.BootstrapKubeconfig,
			Rotate: c.Certificates.RotateClient, Log: a.log.Named("certs"), Metrics: a.metrics,
		})
		if err != nil {
			return cluster, err
		}
		cluster.client, err = kube.NewForAgent(identity.Config(), kube.Options{
			Version: KubeletVersion(a.options.Release),
			QPS:     float32(c.Cluster.APIQPS), Burst: c.Cluster.APIBurst, Metrics: a.metrics,
		})
		if err != nil {
			return cluster, err
		}
		a.start(endless(identity.Run))
	}
	cluster.objects = objects.New(cluster.client)
	cluster.events = events.NewSink(events.Options{
		Client: cluster.client, Node: c.Node.Name, QPS: c.Cluster.EventQPS,
		Burst: c.Cluster.EventBurst, Log: a.log.Named("events"), Metrics: a.metrics,
		NodeUID: func() types.UID { return cluster.node.Node().UID },
	})
	addresses := nodeip.New(a.plugins)
	cluster.node, err = node.New(node.Options{
		Identity: node.Identity{
			Name: c.Node.Name, Release: a.options.Release, Labels: c.Node.Labels,
			Level: node.ParseLevel(c.Cluster.KubernetesLevel), DeclaredFeatures: support.DeclaredFeatures(runtime.GOOS),
			Annotations: c.Node.Annotations, Taints: c.Node.Taints,
			ProviderID: c.Node.ProviderID,
			PodCIDRs:   strings.Fields(strings.ReplaceAll(c.Node.PodCIDR, ",", " ")), Port: int32(c.Server.Port),
		},
		Resources: node.Resources{
			MaxPods: c.Node.MaxPods, PodsPerCore: c.Node.PodsPerCore, LocalStorage: c.Eviction.LocalStorageIsolation,
			Reserved: []v1.ResourceList{c.Node.SystemReserved, c.Node.KubeReserved},
			EvictionMargin: map[v1.ResourceName]func(int64) int64{
				v1.ResourceMemory:           c.Eviction.Hard["memory.available"].Of,
				v1.ResourceEphemeralStorage: c.Eviction.Hard["nodefs.available"].Of,
			},
		},
		RootDir: c.Node.RootDir, Client: cluster.client, Register: c.Cluster.Register,
		LeaseDuration: c.Cluster.LeaseDuration,
		ReportPeriod:  c.Cluster.StatusReportPeriod, MaxImages: c.Cluster.StatusMaxImages,
		Runtime: a.runtime.Runtime, Images: a.runtime.Images, Events: cluster.events, Log: a.log.Named("node"),
		Addresses: addresses.Resolve, AddressesDue: &addresses.Started, Metrics: a.metrics,
	})
	if err == nil && cluster.client != nil {
		a.start(endless(cluster.node.Sync))
	}
	return cluster, err
}
