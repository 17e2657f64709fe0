package volumes

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kernlet/kernlet/core/internal/sys/histogram"
	volumev1 "github.com/kernlet/kernlet/proto/kernlet/volume/v1"
)

// kind is what the kubelet's metrics tell volumes apart by.
type kind struct {
	plugin          string
	block, migrated bool
}

// kindOf needs the populator's lock. It names only a CSI driver that is on the node, so that pods cannot add
// series by making up names.
func (p *populator) kindOf(spec *volumev1.Volume) kind {
	name := cmp.Or(map[string]string{
		"emptyDir": "empty-dir", "configMap": "configmap", "downwardAPI": "downward-api", "hostPath": "host-path",
		"local": "local-volume", "gitRepo": "git-repo",
	}[spec.GetType()], spec.GetType())
	var source struct {
		Driver string `json:"driver"`
	}
	registered := func(driver *volumev1.Driver) bool { return driver.GetName() == source.Driver }
	if name == "csi" && json.Unmarshal(spec.GetSource(), &source) == nil &&
		slices.ContainsFunc(p.publication.GetDrivers(), registered) {
		name += ":" + source.Driver
	}
	return kind{"kubernetes.io/" + name, spec.GetClaim().GetBlock(), spec.GetMigration() != nil}
}

// kind needs the pod's lock, and a volume that has been asked for.
func (v *volume) kind() kind {
	v.populator.mu.Lock()
	defer v.populator.mu.Unlock()
	return v.populator.kindOf(v.spec)
}

// operations times the populators' work.
type operations struct{ durations *prometheus.HistogramVec }

func newOperations(registry prometheus.Registerer) operations {
	return operations{promauto.With(registry).NewHistogramVec(histogram.WithNative(prometheus.HistogramOpts{
		Name: "storage_operation_duration_seconds", Help: "How long it took to set up or tear down a volume, or to fail.",
		Buckets: []float64{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 25, 50, 120, 300, 600},
	}), []string{"volume_plugin", "operation_name", "status", "migrated"})}
}

func (o operations) setUp(k kind, began time.Time, succeeded bool) {
	name := "volume_mount"
	if k.block {
		name = "map_volume"
	}
	o.observe(k, name, began, succeeded)
}

func (o operations) tornDown(k kind, began time.Time, succeeded bool) {
	name := "volume_unmount"
	if k.block {
		name = "unmap_volume"
	}
	o.observe(k, name, began, succeeded)
}

func (o operations) observe(k kind, name string, began time.Time, succeeded bool) {
	status := "fail-unknown"
	if succeeded {
		status = "success"
	}
	o.durations.WithLabelValues(k.plugin, name, status, strconv.FormatBool(k.migrated)).
		Observe(time.Since(began).Seconds())
}

// timeSetUp takes a report on the current request. A populator tries again by itself, so a failure begins the next try.
func (v *volume) timeSetUp(progress *volumev1.Progress) {
	ready := progress.GetMount() != nil
	if v.asked.IsZero() || !ready && !progress.GetFailed() {
		return
	}
	v.owner.populators.operations.setUp(v.kind(), v.asked, ready)
	if v.asked = time.Now(); ready {
		v.asked = time.Time{}
	}
}
