package agent

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/internal/cluster/events"
	"github.com/kernlet/kernlet/core/internal/pod/admit"
	"github.com/kernlet/kernlet/core/internal/runtime/images"
	"github.com/kernlet/kernlet/core/internal/sys/cgroup"
	"github.com/kernlet/kernlet/core/internal/sys/kubeletstate"
	"github.com/kernlet/kernlet/core/internal/upkeep/eviction"
	"github.com/kernlet/kernlet/core/internal/upkeep/imagegc"
	"github.com/kernlet/kernlet/core/internal/upkeep/logrotate"
	"github.com/kernlet/kernlet/core/internal/upkeep/shutdown"
	"github.com/kernlet/kernlet/core/internal/upkeep/stats"
	"github.com/kernlet/kernlet/core/worker"
)

// upkeepParts is what starting a pod needs from the upkeep.
type upkeepParts struct {
	pulls  *images.Records
	checks []admit.Check
}

// newUpkeep connects stats, and what looks after the node's memory, disks and shutdown.
func (a *agent) newUpkeep(front frontend, cgroups *cgroup.Tree) (upkeepParts, error) {
	cluster, pods, clients := front.cluster, front.pods, front.clients
	c, logDir := a.config, podDirs(a.config).LogDir
	meter := stats.New(stats.Options{
		RootDir: c.Node.RootDir, Node: cluster.node.Node, Pods: pods.statuses.Active,
		LogDir: logDir, VolumeUsage: clients.volumes.Usage,
		PodCgroup: cgroups.PodPath, AllPodsCgroup: cgroups.AllPodsPath(), CFSPeriod: cgroups.CFSPeriod,
		AgentCgroup: c.Node.AgentCgroup, RuntimeCgroup: c.Node.RuntimeCgroup,
		Runtime: a.runtime.Runtime, Images: a.runtime.Images, Log: a.log.Named("stats"),
	})
	front.server.Handle("/stats/summary", http.HandlerFunc(meter.ServeSummary))
	front.server.Handle("/metrics/resource", http.HandlerFunc(meter.ServeResource))
	front.server.Handle("/metrics/cadvisor", http.HandlerFunc(meter.ServeCadvisor))
	a.metrics.MustRegister(meter.ClaimMetrics())

	pulls, err := images.OpenRecords(images.RecordsDir(c.Node.RootDir), a.log.Named("images"))
	if err == nil {
		err = pulls.Inherit(kubeletstate.Root(c.Node.RootDir))
	}
	if err != nil {
		return upkeepParts{}, err
	}
	collector := imagegc.New(imagegc.Options{
		HighPercent: c.Eviction.ImageGCHighPercent, LowPercent: c.Eviction.ImageGCLowPercent,
		MinAge: c.Eviction.ImageMinAge, MaxAge: c.Eviction.ImageMaxAge,
		Runtime: a.runtime.Runtime, Images: a.runtime.Images,
		Disk: meter.ImageFS, Pods: meter.Active, Removed: cluster.node.ImagesChanged, Remaining: pulls.Prune,
		Node: events.Node(c.Node.Name), Events: cluster.events, Log: a.log.Named("imagegc"), Metrics: a.metrics,
	})
	evictor := eviction.New(eviction.Options{
		Thresholds: thresholds(c), MaxGrace: c.Eviction.MaxPodGracePeriod, Transition: c.Eviction.PressureTransitionPeriod,
		StorageLimits: c.Eviction.LocalStorageIsolation, Meter: meter, SourcesReady: pods.pool.SourcesReady,
		Reclaim: collector.Reclaim, SetPressure: cluster.node.SetPressure,
		Evict: func(ctx context.Context, uid types.UID, message string, grace time.Duration, disruption bool) error {
			return pods.pool.Evict(ctx, uid, worker.Termination{
				Reason: eviction.Reason, Message: message, Grace: &grace, Disruption: disruption,
			})
		},
		HasVolumes: func(uid types.UID) bool { return slices.Contains(clients.volumes.Pods(), uid) },
		Node:       events.Node(c.Node.Name), Events: cluster.events, Log: a.log.Named("eviction"), Metrics: a.metrics,
	})
	rotation := logrotate.Options{
		MaxSize: c.ContainerLogs.MaxSize.Value(), MaxFiles: c.ContainerLogs.MaxFiles,
		Interval: c.ContainerLogs.MonitorInterval, Pods: pods.statuses.Active, LogDir: logDir, Log: a.log.Named("logrotate"),
		Reopen: func(ctx context.Context, id string) error {
			_, err := a.runtime.Runtime.ReopenContainerLog(ctx, &runtimeapi.ReopenContainerLogRequest{ContainerId: id})
			return err
		},
	}
	stopper, err := shutdown.New(shutdown.Options{
		Periods: shutdown.NewPeriods(c.Shutdown.ByPriority, c.Shutdown.GracePeriod, c.Shutdown.CriticalGracePeriod),
		Pods:    pods.statuses.Active, Reported: pods.statuses.Written,
		Announce: cluster.node.SetShuttingDown, Delay: a.options.DelayShutdown, Log: a.log.Named("shutdown"),
		Stop: func(ctx context.Context, pod *v1.Pod, grace time.Duration) error {
			return pods.pool.Evict(ctx, pod.UID, worker.Termination{
				Reason: worker.ReasonNodeShutdown, Message: shutdown.StopMessage, Grace: &grace, Disruption: true,
			})
		},
	})
	if err != nil {
		return upkeepParts{}, err
	}
	a.loop(collector.Run, evictor.Run, stopper.Run, func(ctx context.Context) { logrotate.Run(ctx, rotation) })
	return upkeepParts{pulls, []admit.Check{
		{Reason: admit.ReasonUnsupported, Admit: clients.volumes.Supports},
		{Reason: eviction.Reason, Admit: evictor.Admit},
		{Reason: shutdown.RefuseReason, Admit: func(*v1.Pod) error { return stopper.Admit() }},
	}}, nil
}

func thresholds(c *config.Config) (all []eviction.Threshold) {
	add := func(levels map[string]config.Threshold, soft bool, graces map[string]time.Duration) {
		for _, signal := range slices.Sorted(maps.Keys(levels)) {
			if !levels[signal].Off() {
				all = append(all, eviction.Threshold{
					Signal: eviction.Signal(signal), Level: levels[signal].Of, Soft: soft, Grace: graces[signal],
					Reclaim: c.Eviction.MinimumReclaim[signal].Of,
				})
			}
		}
	}
	add(c.Eviction.Hard, false, nil)
	add(c.Eviction.Soft, true, c.Eviction.SoftGracePeriod)
	if c.Node.EnforceAllocatable {
		return eviction.WithPodsMemory(all)
	}
	return all
}
