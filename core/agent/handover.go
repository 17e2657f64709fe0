package agent

import (
	"context"

	"github.com/kernlet/kernlet/core/handover"
	"github.com/kernlet/kernlet/core/internal/cluster/status"
	"github.com/kernlet/kernlet/core/internal/plugin/pluginhost"
)

func (a *agent) handover() handover.Node {
	return handover.Node{RootDir: a.config.Node.RootDir, Log: a.log.Named("handover")}
}

func (a *agent) takeRecords() error {
	var volumePlugins []string
	for _, plugin := range a.config.Plugins {
		if plugin.Kind == pluginhost.Volume && plugin.Enabled {
			volumePlugins = append(volumePlugins, plugin.Name)
		}
	}
	return a.handover().TakeRecords(volumePlugins)
}

func (a *agent) takePods(ctx context.Context, cluster clusterParts, pods podParts, awaitRuntime service) error {
	live, err := a.runtime.FirstSurvey(ctx, awaitRuntime)
	if err != nil {
		return err
	}
	var mirrors handover.MirrorReader
	if cluster.client != nil {
		mirrors = status.Cluster{Client: cluster.client}.Get
	}
	if inheritance := a.handover().TakePods(ctx, live, mirrors); pods.manifests != nil {
		pods.manifests.Inheritance = inheritance
	}
	return nil
}
