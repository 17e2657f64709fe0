package volumes

import (
	"encoding/json"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	volumev1 "github.com/kernlet/kernlet/proto/kernlet/volume/v1"
)

// migratedPrefix and a type make the name that a plugin provides if it can serve that type through CSI.
// A plugin that provides the type itself comes first.
const migratedPrefix = "csi.migrated."

// route returns the populator for a volume, or nil. It rewrites the spec of one that is served through CSI.
func (r *registry) route(spec *volumev1.Volume, source *v1.Volume, bound *boundClaim) (_ *populator, err error) {
	if server := r.serving(spec.GetType()); server != nil {
		return server, nil
	}
	server := r.serving(migratedPrefix + spec.GetType())
	if server == nil {
		return nil, nil
	}
	spec.Type, spec.Migration = "csi", &volumev1.Migration{}
	if bound != nil {
		spec.Migration.PersistentVolume, err = json.Marshal(bound.volume)
	} else {
		spec.Migration.InlineVolume, err = json.Marshal(source)
	}
	return server, err
}

// Served says which of the plugins' volume types a node can use. The migrated ones need a cluster.
func Served(provided []string, standalone bool) func(volumeType string) bool {
	return func(volumeType string) bool {
		return slices.Contains(provided, volumeType) && (!standalone || !strings.HasPrefix(volumeType, migratedPrefix))
	}
}

func canGrow(spec *v1.PersistentVolumeSpec) bool { return spec.CSI != nil || isMigrated(spec) }

func isMigrated(spec *v1.PersistentVolumeSpec) bool {
	return spec.AWSElasticBlockStore != nil || spec.GCEPersistentDisk != nil || spec.Cinder != nil ||
		spec.AzureDisk != nil || spec.AzureFile != nil || spec.VsphereVolume != nil || spec.PortworxVolume != nil
}
