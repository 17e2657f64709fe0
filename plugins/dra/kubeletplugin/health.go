package kubeletplugin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1"

	drav1 "github.com/kernlet/kernlet/proto/kernlet/dra/v1"
)

const (
	defaultHealthTimeout = 30 * time.Second
	maxHealthTimeout     = 365 * 24 * time.Hour
	healthRetry          = 5 * time.Second
	// maxHealthEntries bounds the table of a driver that keeps naming new devices.
	maxHealthEntries = 16384
)

// watchHealth follows the driver's health reports, in whichever version it has, if any. Both have the same messages.
func (e *endpoint) watchHealth(ctx context.Context) {
	for _, service := range []string{"/v1.DRAResourceHealth/", "/v1alpha1.DRAResourceHealth/"} {
		for status.Code(e.streamHealth(ctx, service)) != codes.Unimplemented {
			select {
			case <-ctx.Done():
				return
			case <-time.After(healthRetry):
			}
		}
	}
}

func (e *endpoint) streamHealth(ctx context.Context, service string) error {
	defer e.health.forget()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := e.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, service+"NodeWatchResources",
		grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	// If sending fails, receiving gives the reason.
	_ = stream.SendMsg(&healthapi.NodeWatchResourcesRequest{})
	for {
		var report healthapi.NodeWatchResourcesResponse
		if err := stream.RecvMsg(&report); err != nil {
			return err
		}
		e.health.merge(report.GetDevices())
	}
}

// healthTable holds the last report on each of a driver's devices, until it has gone stale.
type healthTable struct {
	changed func()

	mu      sync.Mutex
	entries map[deviceName]healthEntry
	timer   *time.Timer
}

type deviceName struct{ pool, device string }

type healthEntry struct {
	health  *drav1.DeviceHealth
	expires time.Time
}

func newHealthEntry(device *healthapi.DeviceHealth) healthEntry {
	health := &drav1.DeviceHealth{
		Pool: device.GetDevice().GetPoolName(), Device: device.GetDevice().GetDeviceName(), Message: device.GetMessage(),
	}
	switch device.GetHealth() {
	case healthapi.HealthStatus_HEALTHY:
		health.Health = drav1.Health_HEALTH_HEALTHY
	case healthapi.HealthStatus_UNHEALTHY:
		health.Health = drav1.Health_HEALTH_UNHEALTHY
	default:
	}
	timeout := defaultHealthTimeout
	if seconds := device.GetHealthCheckTimeoutSeconds(); seconds > 0 {
		timeout = time.Duration(min(seconds, int64(maxHealthTimeout/time.Second))) * time.Second
	}
	return healthEntry{health: health, expires: time.Now().Add(timeout)}
}

// merge keeps the devices that a report leaves out, since a driver may send one report for each source of health.
func (t *healthTable) merge(report []*healthapi.DeviceHealth) {
	t.mu.Lock()
	if t.entries == nil {
		t.entries = map[deviceName]healthEntry{}
	}
	for _, device := range report {
		name := deviceName{device.GetDevice().GetPoolName(), device.GetDevice().GetDeviceName()}
		if _, known := t.entries[name]; known || len(t.entries) < maxHealthEntries {
			t.entries[name] = newHealthEntry(device)
		}
	}
	t.mu.Unlock()
	t.expire()
}

func (t *healthTable) forget() {
	t.mu.Lock()
	t.entries = nil
	t.mu.Unlock()
	t.expire()
}

// expire drops stale entries, and runs again when the next one is due.
func (t *healthTable) expire() {
	defer t.changed()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil {
		t.timer.Stop()
	}
	maps.DeleteFunc(t.entries, func(_ deviceName, entry healthEntry) bool { return !entry.expires.After(time.Now()) })
	if len(t.entries) > 0 {
		next := maxHealthTimeout
		for _, entry := range t.entries {
			next = min(next, time.Until(entry.expires))
		}
		t.timer = time.AfterFunc(next, t.expire)
	}
}

func (t *healthTable) current() []*drav1.DeviceHealth {
	t.mu.Lock()
	defer t.mu.Unlock()
	var health []*drav1.DeviceHealth
	for _, entry := range t.entries {
		health = append(health, entry.health)
	}
	slices.SortFunc(health, func(a, b *drav1.DeviceHealth) int {
		return cmp.Or(cmp.Compare(a.GetPool(), b.GetPool()), cmp.Compare(a.GetDevice(), b.GetDevice()))
	})
	return health
}
