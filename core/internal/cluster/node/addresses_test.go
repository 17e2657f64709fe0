package node

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/internal/cluster/events"
	"github.com/kernlet/kernlet/core/internal/cluster/kube/kubetest"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
)

func TestAddressesOfTheLastBootAreNotPassedOn(t *testing.T) {
	for name, c := range map[string]struct {
		stored string
		// The address source takes a second.
		nodeComes time.Duration
		failure   error
		want      string
	}{
		"the Node comes first":     {stored: "10.0.0.9", want: "[10.0.0.1]"},
		"the answer comes first":   {stored: "10.0.0.9", nodeComes: 2 * time.Second, want: "[10.0.0.1]"},
		"the address is the same":  {stored: "10.0.0.1", want: "[10.0.0.1]"},
		"the address source fails": {stored: "10.0.0.9", failure: errors.New("no"), want: "[10.0.0.9]"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api, cri, log := &fakeAPI{}, &fakeRuntime{}, hclog.NewNullLogger()
				_, stop := start(t, api, cri)
				stop()
				api.node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: c.stored}}
				api.writes, api.renewals = 0, 0
				m, err := New(Options{
					Identity: Identity{Name: "n"}, RootDir: t.TempDir(), Client: kubetest.Server(api.serve).Client(t),
					LeaseDuration: time.Minute, ReportPeriod: time.Hour,
					Runtime: cri, Images: cri, Events: events.NewSink(events.Options{Log: log}), Log: log,
					Addresses: func(ctx context.Context, _ []v1.NodeAddress) (Addressing, error) {
						notify.Sleep(ctx, time.Second)
						return Addressing{Addresses: own}, c.failure
					},
				})
				if err != nil {
					t.Fatal(err)
				}
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				var running sync.WaitGroup
				running.Go(func() { m.Sync(ctx) })
				if arrive := func() { m.store(api.node.DeepCopy(), true) }; c.nodeComes == 0 {
					arrive()
				} else {
					time.AfterFunc(c.nodeComes, arrive)
				}
				running.Go(func() { m.Run(ctx) })
				var seen []string
				m.WatchResolved(ctx, func(node *v1.Node) { seen = append(seen, hostIPs(node.Status.Addresses)...) })
				running.Wait()
				expect(t, "for the certificate", c.want, slices.Compact(seen))
				expect(t, "in the Node", c.want, hostIPs(api.node.Status.Addresses))
				expect(t, "writes, and requests for the lease", "1 2", api.writes, api.renewals)
			})
		})
	}
}
