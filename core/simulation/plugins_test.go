package simulation

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kernlet/kernlet/core/internal/plugin/claims"
	"github.com/kernlet/kernlet/core/internal/plugin/pluginhost"
	"github.com/kernlet/kernlet/core/internal/plugin/volumes"
	drav1 "github.com/kernlet/kernlet/proto/kernlet/dra/v1"
)

// plugin is the base of those behind the real managers. A call that the core does not make would panic.
type plugin struct {
	grpc.ClientConnInterface
	*agent
}

func (plugin) Name() string { return "fake" }

func (a *agent) buildManagers() {
	log, host := hclog.NewNullLogger(), machine{a}
	a.volumeManager = volumes.NewFor(&volumes.Options{
		RootDir: a.dir, Client: a.api, Node: host.Node, Events: host, Log: log,
		Jitter: func(pause time.Duration, _ float64) time.Duration { return pause },
	}, func() []volumes.Plugin { return []volumes.Plugin{populator{plugin{agent: a}}} })
	var err error
	if a.claimManager, err = claims.New(claims.Options{
		Dir: a.claimsDir(), Disk: a.onDisk, Plugins: pluginhost.New(pluginhost.Options{}), Client: a.api, Node: host.Node,
		Changed: func(uid types.UID) { a.pool.Retry(uid) }, Log: log,
	}); err != nil {
		panic(err)
	}
}

// hostPlugins starts their process again whenever it has died.
func (a *agent) hostPlugins(life context.Context) {
	for life.Err() == nil {
		if a.call(life, &a.pluginHost, "launch plugins", noEffect) != nil {
			_ = a.wait(life, time.Second)
			continue
		}
		ctx, crash := context.WithCancel(life)
		a.locked(func() { a.crashPlugins = crash })
		volumePlugin := populator{plugin{agent: a}}
		_ = a.volumeManager.Connect(ctx, volumePlugin, volumePlugin)
		report := a.claimManager.Connect(a.paced(ctx, "replay"), driver{plugin{agent: a}})
		a.turn("drivers come")
		report(&drav1.WatchResponse{Drivers: []*drav1.Driver{{Name: "fake"}}})
		<-ctx.Done()
		a.turn("drivers go")
		report(nil)
	}
}

// abandonVolumes ends the goroutines that would have died with the agent's process. No plugin hears of it.
func (a *agent) abandonVolumes(ended context.Context) {
	for uid := range a.opened {
		_ = a.volumeManager.TearDown(ended, &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid}})
	}
}

// plugins stands in for the dns and device plugins, and for their clients.
type plugins struct{ *agent }

func (p plugins) ForPod(ctx context.Context, pod *v1.Pod) (*runtimeapi.DNSConfig, error) {
	return &runtimeapi.DNSConfig{}, p.call(ctx, &p.pluginHost, "dns "+string(pod.UID), noEffect)
}

func (plugins) Apply(context.Context, *v1.Pod, *v1.Container, *runtimeapi.ContainerConfig) error {
	return nil
}
func (plugins) Health(*v1.Pod, *v1.Container) []v1.ResourceStatus { return nil }
func (plugins) Admit(context.Context, *v1.Pod) error              { return nil }
func (plugins) Release(types.UID) error                           { return nil }
