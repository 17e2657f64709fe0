package agent

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/internal/cluster/status"
	"github.com/kernlet/kernlet/core/internal/pod/runner"
	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/internal/source"
	"github.com/kernlet/kernlet/core/internal/source/mirror"
	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

// drainTimeout is how long runtime calls that start containers may take to finish when the agent ends.
const drainTimeout = 20 * time.Second

type podParts struct {
	statuses *status.Manager
	pool     *worker.Pool
	// manifests is nil without static pods.
	manifests *source.Folder
}

// newPods connects the sources to the workers, and the workers to the API server.
func (a *agent) newPods(
	ctx context.Context, cluster clusterParts, runners func() *runner.Factory,
) (pods podParts, _ error) {
	c := a.config
	statusOptions := status.Options{HostIPs: cluster.node.HostIPs, Log: a.log.Named("status")}
	mirrorOptions := mirror.Options{Node: cluster.node.Node, Log: a.log.Named("mirror")}
	var sources []podspec.Source
	if cluster.client != nil {
		api := status.Cluster{Client: cluster.client}
		statusOptions.HoldEvents = cluster.events.Hold
		statusOptions.API, mirrorOptions.API, sources = api, api, append(sources, podspec.API)
	}
	hasStaticPods := c.StaticPods.Path != "" || c.StaticPods.URL != ""
	if hasStaticPods {
		sources = append(sources, podspec.File)
	}
	pods.statuses = status.New(ctx, statusOptions)
	mirrorOptions.Mirrored = pods.statuses.Observe
	mirrors := mirror.New(ctx, mirrorOptions)
	pods.pool = worker.NewPool(ctx, worker.Options{
		Settings: worker.Settings{
			MaxCrashBackOff: c.Pods.MaxRestartBackoff,
			Hooks:           func(pod *v1.Pod) []worker.Hook { return runners().Hooks.Actions(pod) },
		},
		Open: func(ctx context.Context, pod *v1.Pod, retry func()) worker.Runner {
			return runners().Open(ctx, pod, retry)
		},
		Sources: sources, Reporter: mirror.Reporter{Reporter: pods.statuses, Keeper: mirrors}, Log: a.log.Named("pods"),
	})
	a.loop(func(ctx context.Context) { cluster.node.WatchHostIPs(ctx, pods.statuses.Refresh) })
	pods.statuses.RegisterMetrics(a.metrics)
	a.measureTable("workers", pods.pool.Size)
	a.measureTable("statuses", pods.statuses.Len)
	a.measureTable("mirrors", mirrors.Len)

	if cluster.client != nil {
		api := &source.API{Workers: pods.pool, Statuses: pods.statuses, Mirrors: mirrors, Log: a.log.Named("pods")}
		if c.Cluster.RecallPods {
			api.Recall = func() { pods.pool.Recall(c.Node.Name) }
		}
		a.loop(func(ctx context.Context) { api.Follow(ctx, cluster.client, c.Node.Name) })
	}
	if hasStaticPods {
		path, remote, err := staticPodSources(c.StaticPods)
		if err != nil {
			return pods, err
		}
		pods.manifests = &source.Folder{
			Path: path, Remote: remote, Node: c.Node.Name,
			Checkpoint: filepath.Join(c.Node.RootDir, "kernlet", "static-pods.json"),
			Workers:    pods.pool, Read: mirrors.ManifestsRead, Log: a.log.Named("manifests"),
		}
		a.loop(pods.manifests.Run)
	}
	a.loop(func(ctx context.Context) {
		<-ctx.Done()
		// Closing the connection ends the calls that a frozen runtime would hold for minutes.
		defer time.AfterFunc(drainTimeout, func() { _ = a.runtime.Close() }).Stop()
		pods.pool.Wait()
		pods.statuses.Wait()
		mirrors.Wait()
	})
	return pods, nil
}

func staticPodSources(c config.StaticPods) (path string, remote *source.Remote, err error) {
	if c.URL != "" {
		remote = &source.Remote{Period: c.URLCheckPeriod}
		remote.URL, _ = url.Parse(string(c.URL)) // the config has checked it
		for _, header := range c.URLHeaders {
			remote.Headers = append(remote.Headers, string(header))
		}
	}
	if c.Path != "" {
		path, err = filepath.Abs(c.Path)
	}
	return path, remote, err
}

func (a *agent) measureTable(name string, size func() int) {
	a.metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "kernlet_pod_table_entries", ConstLabels: prometheus.Labels{"table": name},
		Help: "Entries in the core's per-pod tables. All are zero on a node without pods.",
	}, func() float64 { return float64(size()) }))
}

// findPods tells the pool of all that is on the node, before any source reports.
func (a *agent) findPods(ctx context.Context, front frontend, awaitRuntime service) error {
	pods, clients := front.pods, front.clients
	for _, uid := range slices.Concat(clients.claims.Pods(), clients.devices.Pods(), clients.placement.Pods()) {
		pods.pool.Found(worker.FoundPod{UID: uid})
	}
	watcher := cri.NewWatcher(a.runtime, pods.pool, a.log.Named("runtime"))
	if err := watcher.FirstList(ctx, awaitRuntime); err != nil {
		return err
	}
	a.loop(watcher.Run)
	if err := a.takePods(ctx, front.cluster, pods, awaitRuntime); err != nil {
		return err
	}
	withFolders, err := podDirs(a.config).List()
	if err != nil {
		return fmt.Errorf("reading the pods' folders: %w", err)
	}
	for _, found := range withFolders {
		pods.pool.Found(found)
	}
	return nil
}
