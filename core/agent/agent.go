// Package agent builds the core's rooms from the config, and starts and stops them. It decides nothing about a pod.
package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"

	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/control"
	"github.com/kernlet/kernlet/core/internal/cluster/node"
	"github.com/kernlet/kernlet/core/internal/plugin/pluginhost"
	"github.com/kernlet/kernlet/core/internal/runtime/cri"
	"github.com/kernlet/kernlet/core/internal/sys/endpoint"
)

// Options is what the command gives the agent.
type Options struct {
	Config *config.Config
	// PluginDir is the folder plugins.d, which need not exist.
	PluginDir string
	// Reloads carries each config that is read after the first.
	Reloads <-chan *config.Config
	// Configz returns the body of /configz.
	Configz func() json.RawMessage
	// Flags has those of the command line, for /flagz.
	Flags map[string]string
	// Release is kernlet's own version.
	Release string
	Log     hclog.Logger
	// RecentLog is for support bundles.
	RecentLog *control.LogRing
	// DelayShutdown is set in a Windows service. It has a shutdown wait up to limit for stopPods.
	DelayShutdown func(limit time.Duration, stopPods func()) error
}

// KubeletVersion is that of a release before it knows its control plane. kubeadm refuses a node that is newer than
// the control plane or more than three versions older than kubeadm, so only the oldest level suits them all.
func KubeletVersion(release string) string { return node.OldestLevel.Version(release) }

type service = func(context.Context) error

// agent is what every part is built from. Each of its constructors takes the other parts that it needs.
type agent struct {
	options Options
	config  *config.Config
	log     hclog.Logger
	metrics *prometheus.Registry
	runtime *cri.Client
	plugins *pluginhost.Host
	startup *control.Startup
	// start runs a service at once, for those that must work while the runtime is away. One that fails ends the agent.
	start func(service)
	// services start once every part is built.
	services []service
}

// Run runs the node until ctx ends, which stops no pod.
func Run(ctx context.Context, options Options) error {
	return withLock(ctx, options.Config.Node, options.Log, func(ctx context.Context) error { return run(ctx, options) })
}

func run(ctx context.Context, options Options) error {
	c := options.Config
	if conn, err := endpoint.Dial(ctx, control.Endpoint(c.Node.RootDir)); err == nil {
		_ = conn.Close()
		return fmt.Errorf("another kernlet is running with the root folder %s", c.Node.RootDir)
	}
	if err := prepareHost(c.Node, options.Log); err != nil {
		return err
	}
	if err := os.MkdirAll(c.Node.RootDir, 0o750); err != nil {
		return fmt.Errorf("node.root_dir: %w", err)
	}
	runtime, err := cri.Dial(c.Runtime.Endpoint, c.Runtime.ImageEndpoint, c.Runtime.Timeout, options.Log)
	if err != nil {
		return err
	}
	defer runtime.Close()
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	runtime.RegisterMetrics(metrics)
	plugins := pluginhost.New(pluginOptions(c, options.Log, metrics))
	defer plugins.Stop()

	group, life := errgroup.WithContext(ctx)
	a := &agent{
		options: options, config: c, log: options.Log, metrics: metrics, runtime: runtime, plugins: plugins,
		startup: control.NewStartup(), start: func(run service) { group.Go(func() error { return run(life) }) },
	}
	a.start(a.build)
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// endless makes a service of a loop that runs until the agent ends, and cannot fail.
func endless(loop func(context.Context)) service {
	return func(ctx context.Context) error { loop(ctx); return nil }
}

func (a *agent) loop(loops ...func(context.Context)) {
	for _, loop := range loops {
		a.services = append(a.services, endless(loop))
	}
}
