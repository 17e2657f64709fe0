package agent

import (
	"cmp"
	"context"
	"path/filepath"
	"runtime"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/internal/plugin/devices"
	"github.com/kernlet/kernlet/core/internal/plugin/pluginhost"
	"github.com/kernlet/kernlet/core/internal/sys/oom"
)

func pluginOptions(c *config.Config, log hclog.Logger, metrics prometheus.Registerer) pluginhost.Options {
	return pluginhost.Options{
		NodeName: c.Node.Name, RootDir: c.Node.RootDir, Standalone: c.Cluster.Kubeconfig == "",
		Log: log.Named("plugin"), Metrics: metrics,
	}
}

func pluginSpecs(blocks []config.Plugin) []pluginhost.Spec {
	var specs []pluginhost.Spec
	for _, block := range blocks {
		specs = append(specs, pluginhost.Spec{
			Kind: block.Kind, Name: block.Name, Use: block.Use, Path: block.Path, SHA256: block.SHA256, Enabled: block.Enabled,
			Attach: block.Attach, DefRange: block.DefRange, Config: block.Config, ConfigStart: block.ConfigRange.Start,
		})
	}
	return specs
}

func pluginFolder(dir string, secrets *config.PluginSecrets) pluginhost.Folder {
	return pluginhost.Folder{Dir: dir, Parse: func(path string, text []byte) ([]pluginhost.Spec, error) {
		blocks, err := config.ParsePlugins(path, text)
		secrets.Remember(blocks)
		return pluginSpecs(blocks), err
	}}
}

func (a *agent) startPlugins(
	ctx context.Context, cluster clusterParts, pods podParts, clients pluginClients,
) (*config.PluginSecrets, error) {
	secrets := &config.PluginSecrets{}
	secrets.Remember(a.config.Plugins)
	specs := func(c *config.Config) []pluginhost.Spec { return pluginSpecs(c.Plugins) }
	if runtime.GOOS == "linux" && a.config.Node.RootDir != config.DefaultRootDir {
		withSocketDir := devices.ServeIn(devices.SocketDir, a.log.Named("devices"))
		specs = func(c *config.Config) []pluginhost.Spec { return withSocketDir(pluginSpecs(c.Plugins)) }
	}
	dir := cmp.Or(a.options.PluginDir, filepath.Join(a.config.Node.RootDir, "plugins.d"))
	folder := a.plugins.Watch(pluginFolder(dir, secrets))
	a.loop(func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case c := <-a.options.Reloads:
				secrets.Remember(c.Plugins)
				a.reload(ctx, c, specs(c))
				folder.Reload()
			}
		}
	})
	// The plugins inherit the score.
	if err := oom.SetOwnScore(a.config.Node.OOMScoreAdj); err != nil {
		a.log.Info("node.oom_score_adj is not in force", "cause", err)
	}
	a.plugins.RecordEvents(pluginhost.EventSink{
		Recorder: cluster.events, Pods: pods.statuses.List, Holders: clients.claims.Holders,
	})
	if err := a.plugins.Start(ctx, specs(a.config)); err != nil {
		return nil, err
	}
	a.start(endless(folder.Run))
	return secrets, folder.Await(ctx)
}

func (a *agent) reload(ctx context.Context, c *config.Config, specs []pluginhost.Spec) {
	if err := a.plugins.Reload(ctx, specs); err != nil {
		a.log.Error("the new config is refused, and nothing has changed", "error", err)
		return
	}
	a.log.Info("plugins reloaded")
	if a.config.NeedsRestart(c) {
		a.log.Warn("settings outside plugin blocks have changed; they take effect when the agent restarts")
	}
}

// PluginBundle returns the path of the program that holds the bundled plugins.
func PluginBundle() (string, error) { return pluginhost.Bundle() }
