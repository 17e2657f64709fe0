package agent

import (
	"context"
	"sync"

	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/control"
	"github.com/kernlet/kernlet/core/internal/pod/runner"
	"github.com/kernlet/kernlet/core/internal/serve/server"
	"github.com/kernlet/kernlet/core/internal/source"
	"github.com/kernlet/kernlet/core/internal/sys/systemd"
)

// frontend holds the parts that work without the runtime, so that an operator can ask what the agent waits for.
type frontend struct {
	cluster clusterParts
	pods    podParts
	clients pluginClients
	server  *server.Server
}

func (a *agent) build(ctx context.Context) error {
	// The runners need the pool. It needs them only once a source has reported, and the sources are services.
	var runners *runner.Factory
	front, err := a.newFrontend(ctx, func() *runner.Factory { return runners })
	if err != nil {
		return err
	}
	// Unless the runtime is away, this waits for the end, so that an agent which fails has not made its node look alive.
	announce := sync.OnceFunc(func() { a.announce(front.cluster, front.pods) })
	awaitRuntime := func(ctx context.Context) error {
		return a.runtime.Await(ctx, a.config.Runtime.Endpoint, a.log, func(cause string) {
			a.startup.Failed(cause)
			announce()
		})
	}
	if err := awaitRuntime(ctx); err != nil {
		return err
	}
	cgroups, err := a.newCgroups(ctx, front.cluster, front.clients)
	if err != nil {
		return err
	}
	upkeep, err := a.newUpkeep(front, cgroups)
	if err != nil {
		return err
	}
	if runners, err = a.newRunners(ctx, front, cgroups, upkeep); err != nil {
		return err
	}
	if err := a.findPods(ctx, front, awaitRuntime); err != nil {
		return err
	}
	facts := a.runtime.Facts()
	a.log.Info("running", "node", a.config.Node.Name, "version", a.options.Release,
		"runtime", facts.Name+" "+facts.Version)
	a.startup.End()
	announce()
	for _, run := range a.services {
		a.start(run)
	}
	return nil
}

func (a *agent) newFrontend(ctx context.Context, runners func() *runner.Factory) (frontend, error) {
	cluster, err := a.newCluster()
	if err != nil {
		return frontend{}, err
	}
	pods, err := a.newPods(ctx, cluster, runners)
	if err != nil {
		return frontend{}, err
	}
	clients, err := a.newPluginClients(ctx, cluster, pods)
	if err != nil {
		return frontend{}, err
	}
	secrets, err := a.startPlugins(ctx, cluster, pods, clients)
	if err != nil {
		return frontend{}, err
	}
	server, err := a.newServer(ctx, cluster, pods)
	if err != nil {
		return frontend{}, err
	}
	return frontend{cluster, pods, clients, server}, a.serveControl(ctx, cluster, pods, secrets)
}

// announce starts what tells the cluster and systemd of the agent.
func (a *agent) announce(cluster clusterParts, pods podParts) {
	a.start(endless(cluster.events.Run))
	a.start(endless(cluster.node.Run))
	a.start(endless(func(ctx context.Context) {
		// Each of these takes a lock that all pods need.
		systemd.Run(ctx, func() { _, _, _ = pods.pool.Size(), pods.statuses.Active(), cluster.node.NetworkError() }, a.log)
	}))
}

func (a *agent) serveControl(
	ctx context.Context, cluster clusterParts, pods podParts, secrets *config.PluginSecrets,
) error {
	answers := control.Agent{
		Views: pods.pool.Views, Statuses: pods.statuses.List, Plugins: a.plugins.Statuses, Events: cluster.events.Recent,
		Problems: func() []source.Problem { return nil }, Startup: a.startup, Support: a.support(cluster, secrets),
	}
	if pods.manifests != nil {
		answers.Problems = pods.manifests.Problems
	}
	serve, err := control.Listen(ctx, control.Endpoint(a.config.Node.RootDir), answers)
	if err == nil {
		a.start(serve)
	}
	return err
}
